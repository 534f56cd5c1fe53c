"""The gate, and the push behind it."""
