"""Any number of runs side by side: paired tests, a table, a figure, and the posts on which they disagree."""
