"""Choose rows of a dataset: those without a shortcut, or the parts of a split. The builder writes them."""
