"""Persistence for a project: the SQLite database, embedding files, cache and backups."""
