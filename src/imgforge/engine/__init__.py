"""The only code that talks to the container engine."""
