"""Simulate labelling campaigns against known labels, to compare query policies."""
