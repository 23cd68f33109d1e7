"""How a run was made, for reports and result cards."""

from collections.abc import Mapping

from driftbench_core.text import dollars, plural

from ..run.results import Run
from .sections.common import words

_OMITTED_USAGE = ("paid_", "reused_", "sent", "dollars")  # usage that depends on the cache, or that a note gives


def how_it_was_run(run: Run) -> list[tuple[str, str]]:
    def shown(value: object) -> str:
        if isinstance(value, dict):
            return listed(value)
        return " and ".join(map(shown, value)) if isinstance(value, list) else str(value)

    def listed(values: Mapping[str, object]) -> str:
        return ", ".join(f"{name} {shown(value)}" for name, value in values.items() if value not in (None, {}, []))

    dataset, config = run.dataset, run.settings
    facts = {
        "Dataset": f"{dataset.name}, {plural(dataset.rows, 'row')}, fingerprint {dataset.fingerprint}",
        "Tasks": ", ".join(config.tasks) + (f"; limit {config.limit}" if config.limit else ""),
        "Detector": listed(config.detector) if config.detector else "predictions made outside this harness",
    }
    if config.articles:
        facts["Articles"] = f"the first {config.articles:,} of the seeded order"
    if config.robust_only:
        facts["Skipped"] = "a post's other conditions, once it had failed one"
    if config.defences:
        facts["Defences"] = "; ".join(map(listed, config.defences))
    if config.trained_on:
        facts["Fitted on"] = f"{config.trained_on.name}, fingerprint {config.trained_on.fingerprint}"
    if config.standard_version:
        facts["Standard conditions"] = f"version {config.standard_version}"
    for role, model in config.models.items():
        facts[words(role)] = f"{model.get('name')}: " + listed(
            {key: model.get(key) for key in ("revision", "parameters")}
        )
        facts[f"{words(role)} usage"] = listed(
            {key: used for key, used in run.usage.get(role, {}).items() if not key.startswith(_OMITTED_USAGE)}
        )
    facts["Cost"] = "not known" if run.cost is None else dollars(run.cost)
    facts["Prompts"] = listed({name: digest[:12] for name, digest in run.prompts.items()}) or "none of ours"
    facts["Run"] = f"{run.run_id}, {run.created}, DriftBench {run.package_version}"
    return list(facts.items())
