"""A text's structure: blocks, sentences, terms and spans."""
