"""The process that works through a run's slices."""
