"""Reads a Caffe network as an ONNX graph. Caffe has no maintained Python package, so protobuf parses it."""
