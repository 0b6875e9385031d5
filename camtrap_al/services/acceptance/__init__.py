"""Audit the model's predictions, and accept those that meet the precision guarantee."""
