"""Batches from the store, training, and evaluation."""
