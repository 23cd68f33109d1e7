"""Models by detectors by defences, on one plan and under one cap."""
