"""How far a dataset can be solved without detecting anything."""
