"""The default task: fact-check each record."""
