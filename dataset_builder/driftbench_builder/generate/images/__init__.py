"""The image stage: variations of photos, and drawings of fabricated captions."""
