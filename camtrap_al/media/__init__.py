"""Read camera files, and infer their cameras, capture times and bursts."""
