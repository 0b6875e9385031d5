"""Sequential tests that certify the precision of predictions from a random audit sample."""
