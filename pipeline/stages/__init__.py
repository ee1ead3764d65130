"""The feature stages: what each needs, what is missing, and computing it."""
