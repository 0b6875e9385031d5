"""Choose the next annotation tasks, and write them as sheets."""
