"""A judge fitted to labels: `frhpc calibrate`."""
