"""Accuracy against gold labels: `frhpc eval`."""
