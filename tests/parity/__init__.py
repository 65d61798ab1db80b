"""Compares the engine's results with PyTorch's, through the command line."""
