"""What the documents say of a claim."""
