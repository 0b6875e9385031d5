"""Camtrap DP 1.0.2 packages, built from the labels and the user's survey sheets."""
