"""The cluster half: run any task over records, in slices, and gather one result."""
