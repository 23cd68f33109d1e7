"""What a model's calls cost: prices, tokens before a call is made, and the forecast of a dry run."""
