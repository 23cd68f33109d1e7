"""Split a dataset by its articles' ids: python benchmarks/halves.py DATASET

Attacks, defences and thresholds are chosen on DATASET-even, and reported on DATASET-odd.
"""

import sys
from pathlib import Path

from driftbench_builder.output.writer import write
from driftbench_core.data.dataset import Dataset
from driftbench_core.data.manifest import About

dataset = Dataset(sys.argv[1])
for remainder, half in enumerate(["even", "odd"]):
    rows = (row for row in dataset.rows() if int(row.article_id) % 2 == remainder)
    about = About(name=f"{dataset.manifest.name}, {half} articles", source=dataset.manifest.source)
    write(rows, about, Path(f"{sys.argv[1]}-{half}"))
