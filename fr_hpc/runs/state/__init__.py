"""A run's folder, which is its only state."""
