"""Named methods, and the trained model with its file."""
