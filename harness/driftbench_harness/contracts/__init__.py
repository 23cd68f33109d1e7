"""What the parts hand each other: a post, a verdict and a sample."""
