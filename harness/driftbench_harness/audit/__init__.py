"""How far a dataset can be solved without detecting anything, and which rows to keep so that it cannot."""
