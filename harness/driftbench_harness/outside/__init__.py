"""Systems that run outside this harness: the posts that they get, and the predictions that they return."""
