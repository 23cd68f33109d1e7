"""VERITE's own table (Papadopoulos et al., 2024), which has no ids.

Article N has `true_N.jpg` for its true and its miscaptioned row, and `false_N.jpg` for its out-of-context row.
"""

import re
from collections.abc import Iterable, Mapping
from dataclasses import replace
from pathlib import PureWindowsPath
from typing import Any

from driftbench_core.data.rows import Row
from driftbench_core.inputs.labels import LabelNames
from driftbench_core.text import plain_name

_KINDS = {"true": "true", "miscaptioned": "miscaptioned", "outofcontext": "out-of-context"}
_IMAGE_NAME = re.compile(r"(?:true|false)_(\d+)")


def is_verite(labels: Iterable[Any], names: LabelNames) -> bool:
    """Whether the labels are VERITE's. With only its fake kinds beside it, `true` must mean real."""
    kinds = {plain_name(str(label)) for label in labels if label is not None}
    if not {"true"} < kinds <= _KINDS.keys():
        return False
    if meant := names.get("true"):
        # Without miscaptioned rows an article is one caption, so such a file keeps the ids of any pairs file.
        return meant == "real" and "miscaptioned" in kinds
    return True


def with_article_id(row: Row, fields: Mapping[str, Any]) -> Row:
    """Take the article's number from the image's name, if it has one, and put the row's kind in its provenance."""
    name = PureWindowsPath(str(fields.get("image", ""))).stem  # this class splits at both kinds of slash
    if not (numbered := _IMAGE_NAME.fullmatch(name)):
        return row
    kind = _KINDS[plain_name(str(fields["label"]))]
    made_by = {"text": f"VERITE, {kind}", "image": row.provenance["image"] and "VERITE"}
    image_id = row.image_id if "image_id" in fields else name
    return replace(row, article_id=numbered[1], image_id=image_id, provenance=row.provenance | made_by)
