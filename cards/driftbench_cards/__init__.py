"""Templates for the dataset card and the result card."""

from typing import Any

import jinja2
import yaml

from driftbench_core.data.manifest import BLIND_PROBES, COMPOSED, Manifest, Shard
from driftbench_core.data.rows import CATEGORIES
from driftbench_core.text import markdown_text

_environment = jinja2.Environment(
    loader=jinja2.PackageLoader(__name__, "."),
    undefined=jinja2.StrictUndefined,
    trim_blocks=True,
    lstrip_blocks=True,
    keep_trailing_newline=True,
)
_environment.filters["text"] = lambda value: markdown_text(str(value))


def result_card(**values: Any) -> str:
    return _environment.get_template("result.md.jinja").render(values)


def dataset_card(manifest: Manifest, **metadata: Any) -> str:
    """Render the README.md that `load_dataset` and the Hub read."""

    def config(name: str, shards: list[Shard]) -> dict[str, Any]:
        return {"config_name": name, "data_files": [{"split": "test", "path": [shard.path for shard in shards]}]}

    configs = [config("default", manifest.shards) | {"default": True}]
    for category in [*manifest.counts, *manifest.composed_counts]:
        configs.append(config(category, [shard for shard in manifest.all_shards if shard.category == category]))

    header = {
        "pretty_name": f"DriftBench ({manifest.source})",
        "license": "other",
        "task_categories": ["text-classification" if manifest.text_only else "image-text-to-text"],
        "tags": ["misinformation", "robustness", "synthetic"],
        "configs": configs,
        **metadata,
    }
    return _environment.get_template("dataset.md.jinja").render(
        header=yaml.safe_dump(header, sort_keys=False),
        manifest=manifest,
        categories=CATEGORIES,
        composed=COMPOSED,
        blind=BLIND_PROBES,
    )
