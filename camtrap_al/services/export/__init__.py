"""Exports, deployments and the statistics of the survey report."""
