"""Build GPU training images from a matrix, test them without a GPU, push what passed."""
