"""The deployments table: the active periods and location of each camera."""
