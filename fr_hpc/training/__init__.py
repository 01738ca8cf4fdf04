"""`frhpc train`: a task that teaches an embedded judge from what runs have kept."""
