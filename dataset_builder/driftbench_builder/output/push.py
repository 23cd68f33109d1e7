"""`driftbench push`: publish a dataset on the Hugging Face Hub, in one commit."""

import re
from typing import Literal

import httpx2
from huggingface_hub import CommitOperationAdd, CommitOperationDelete, HfApi, get_token

from driftbench_cards import dataset_card
from driftbench_core.data.dataset import Dataset
from driftbench_core.data.manifest import MANIFEST
from driftbench_core.data.shard_reader import ShardReader
from driftbench_core.errors import DriftBenchError

from .shards import SHARD_NAME

RIGHTS_WARNING = (
    "Warning: this makes the dataset public. It holds fabricated news, and its photos, captions and evidence may "
    "belong to third parties. Publish only what you have the right to; the card lists the known terms."
)
_GATE = {
    "extra_gated_prompt": "This dataset holds fabricated news, generated images and third-party photos.",
    "extra_gated_fields": {"I will use it for research only, and will not present it as fact": "checkbox"},
}


def push(dataset: Dataset, repo: str, *, public: bool = False, gated: Literal["auto", "manual"] | None = None) -> str:
    """Upload the dataset and return the commit. The gate is set first, so the repository is never public without it."""
    if not re.fullmatch(r"[\w.-]+/[\w.-]+", repo):
        raise DriftBenchError(f"Name the repository as org/name, not '{repo}'.")
    if not get_token():
        raise DriftBenchError("Log in first: run `hf auth login`, or set HF_TOKEN to a token that may write.")
    for shard in dataset.manifest.composed_shards:
        ShardReader(dataset.folder, shard)  # raises if the file is missing or damaged; `Dataset` checks only the others
    api = HfApi()
    try:
        api.create_repo(repo, repo_type="dataset", private=True, exist_ok=True)
        info = api.dataset_info(repo)
        if not (info.private or public):
            raise DriftBenchError(f"{repo} is public already. Pass --public to publish there.")
        if gated:
            api.update_repo_settings(repo, repo_type="dataset", gated=gated)
        paths = [MANIFEST, *(shard.path for shard in dataset.manifest.all_shards)]
        card = dataset_card(dataset.manifest, **(_GATE if gated or info.gated else {}))
        remote = api.list_repo_files(repo, repo_type="dataset", revision=info.sha)
        commit = api.create_commit(
            repo,
            [
                CommitOperationAdd("README.md", card.encode()),
                *(CommitOperationAdd(path, dataset.folder / path) for path in paths),
                *(CommitOperationDelete(path) for path in remote if SHARD_NAME.fullmatch(path) and path not in paths),
            ],
            commit_message=f"Publish DriftBench dataset {dataset.manifest.fingerprint[:16]}",
            repo_type="dataset",
            parent_commit=info.sha,
        )
        if public and info.private:
            api.update_repo_settings(repo, repo_type="dataset", private=False)
    except (OSError, ValueError, RuntimeError, httpx2.HTTPError) as error:
        raise DriftBenchError(f"The push to {repo} failed; the same command is safe to repeat. {error}") from None
    return commit.oid
