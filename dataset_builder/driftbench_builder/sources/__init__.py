"""Where rows come from: the release, a pairs file, NewsCLIPpings."""
