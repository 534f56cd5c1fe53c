"""An image as one file, for a cluster that runs no container engine."""
