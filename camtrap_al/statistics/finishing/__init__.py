"""Burst predictions and the cost model of the planner, as pure functions of arrays."""
