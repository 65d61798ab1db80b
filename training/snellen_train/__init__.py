"""Training code for snellen's networks."""
