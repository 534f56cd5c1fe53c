"""Fine-tunes a chat model from a local folder, and generates with the result."""
