"""Pretrained encoders: finding their files, static token embeddings, and ONNX transformers."""
