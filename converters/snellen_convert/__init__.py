"""Converts PyTorch, ONNX, safetensors and Caffe files to snellen's GGUF models, without PyTorch."""
