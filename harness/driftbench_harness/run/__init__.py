"""One run: plan the posts, show them, record the samples, score them."""
