"""Runs and groups side by side: `frhpc compare`, and the table that ends a sweep."""
