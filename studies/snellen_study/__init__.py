"""Measures what resolution, compression and distance cost a detector."""
