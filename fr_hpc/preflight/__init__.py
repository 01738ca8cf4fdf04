"""What comes before a run: `init`, `stage` and `check`."""
