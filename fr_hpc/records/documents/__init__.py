"""A reader for each kind of file that is one document. Each has `read(file) -> Page`."""
