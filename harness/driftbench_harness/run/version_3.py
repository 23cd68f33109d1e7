"""Find what a run spent in a cache of format 3, which kept it under the run's id of that time and nothing else."""

from typing import Any

from driftbench_core.data.dataset import Dataset
from driftbench_core.files import digest
from driftbench_core.secrets import hidden

from ..resources import Resources
from .results import RunConfig

# All that there were. That id covered each, used or not.
_TEMPLATES = """
    answer cmie_association cmie_coexistence cmie_decision cmie_direct fabrication guarded_item judge_case
    judge_consistency judge_error judge_quality lemma_direct lemma_extract lemma_filter lemma_gate lemma_refine
    paraphrase poison queries sniffer_combine sniffer_external sniffer_internal vanilla
"""


def account(dataset: Dataset, config: RunConfig, resources: Resources, detector_options: dict[str, Any]) -> str:
    """Compute that id. Any change here makes a cap forget money that was spent.

    A robustness run has none, since its conditions have changed.
    """
    names = ["tasks", "attack", "detector", "models"]
    names += [name for name in ("defences", "trained_on") if getattr(config, name)]
    settings = config.model_dump(mode="json", include=set(names), exclude={"trained_on": {"location"}})
    inputs: list[object] = [resources.prompts.hashes(_TEMPLATES.split()), resources.cache.id]
    inputs += [detector_options] if hidden(detector_options) != detector_options else []
    return digest(dataset.manifest.fingerprint, settings | {"limit": None}, inputs)[:16]
