"""The learner: species probabilities and queries from frozen embeddings and labels."""
