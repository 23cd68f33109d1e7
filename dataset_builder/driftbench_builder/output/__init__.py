"""Where rows go: a dataset folder, and the Hub."""
