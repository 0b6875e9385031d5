"""Types and helpers shared by the readers and writers of several formats."""
