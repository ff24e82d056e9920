"""Pretrained networks as ONNX graphs: fetching, translating, pooling and running them."""
