"""Ingest media into a project, and track changes to their files."""
