"""The page on which one rater judges original-and-variant pairs."""

from dataclasses import replace

from driftbench_core import images
from driftbench_core.data.dataset import Dataset
from driftbench_core.data.rows import CONTROLLED, category_of, seed_of
from driftbench_core.errors import DriftBenchError
from driftbench_core.files import digest
from driftbench_core.pages import render_page


def review_page(dataset: Dataset, per_category: int) -> str:
    """Render the page. Every rater gets the same pairs, in one shuffled order, with no label or category in sight."""
    variants = sorted((row_id for row_id in dataset.articles if seed_of(row_id) in dataset.articles), key=digest)
    chosen = {
        row_id for name in CONTROLLED for row_id in [v for v in variants if category_of(v) == name][:per_category]
    }
    if not chosen:
        raise DriftBenchError(f"{dataset.manifest.name} has no controlled variants with their originals to review.")
    rows = {
        row.id: replace(row, image=row.image and images.thumbnail(row.image, 512))
        for row in dataset.rows(chosen | set(map(seed_of, chosen)))
    }
    order = sorted(chosen, key=lambda row_id: digest("order", row_id))
    return render_page(
        __package__,
        "sheet.html.jinja",
        name=dataset.manifest.name,
        sheet=digest(dataset.manifest.fingerprint, order)[:16],
        pairs=[(rows[seed_of(row_id)], rows[row_id]) for row_id in order],
    )
