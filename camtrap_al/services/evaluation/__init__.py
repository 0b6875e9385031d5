"""Evaluate the model on the holdout."""
