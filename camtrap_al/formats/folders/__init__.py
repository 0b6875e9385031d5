"""The `folders` format: media sorted into one directory per species."""
