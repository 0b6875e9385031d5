"""Compute frame and crop embeddings."""
