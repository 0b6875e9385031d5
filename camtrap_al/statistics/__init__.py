"""Estimators and tests that infer model quality and species counts from random samples."""
