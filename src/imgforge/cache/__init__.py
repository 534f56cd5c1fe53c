"""The content-addressed store, and the downloads that fill it."""
