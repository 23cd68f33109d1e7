"""Studies: every combination of some models, detectors and defences, on one plan and under one cap."""
