"""Published models that a job can name as its judge. Their prompts must match to the letter."""
