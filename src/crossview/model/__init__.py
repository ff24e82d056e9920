"""A model: branches of steps, its file, and its ONNX form."""
