"""Import, validate, record and correct human annotations."""
