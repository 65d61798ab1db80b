"""DFQA, the face quality network: labels, training and evaluation."""
