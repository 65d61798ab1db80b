"""Recognises DFQA and YOLOv5 in an ONNX graph by topology, never by node names.

Convolutional layers are matched one at a time, from the heads back to the input. Exporters encode the
post-processing after the heads in different ways, so that subgraph is evaluated on synthetic feature maps,
and its outputs are compared with the expected function.
"""
