"""Locate animals: the `Detector` interface, the patch detector and imported boxes."""
