"""Readers and writers of tables, label files and export formats."""
