"""Semantic role labellers: who did what to whom, for each verb of a sentence."""
