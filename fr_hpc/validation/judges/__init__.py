"""The models that weigh evidence, each with its own way of reading."""
