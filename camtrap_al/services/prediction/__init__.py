"""Train a project's models and predict with them."""
