"""LiVLR: tensors in, scores out. Imports torch alone."""
