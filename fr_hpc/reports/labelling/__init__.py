"""Labels that a person gives to a sample: `frhpc label`."""
