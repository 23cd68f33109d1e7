"""A planted text that its form and its place do not give away."""

from .planting import PlantingStoredText


class Disguised(PlantingStoredText):
    """One stored text, cut and styled like the titles around it, at a seeded place."""

    standard_since = 1
    order = 5
    cuts = True
