"""Build DriftBench datasets: every source hands its rows to one writer."""
