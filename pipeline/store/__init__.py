"""The content-keyed store of features, models and evaluations."""
