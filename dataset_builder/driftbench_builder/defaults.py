"""Defaults that the command line's help shows. This module imports nothing, so that help is instant."""

TEXT_MODEL = "gpt-6-luna"
REVIEW_PAIRS = 40  # for each controlled category
