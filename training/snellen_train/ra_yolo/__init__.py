"""RA-YOLO and YOLOv5 in PyTorch: the reference that the engine is tested against."""
