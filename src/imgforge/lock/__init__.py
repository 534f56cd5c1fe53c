"""One resolver per kind of input."""
