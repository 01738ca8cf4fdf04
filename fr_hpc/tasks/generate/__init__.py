"""The task that has a model write the answers."""
