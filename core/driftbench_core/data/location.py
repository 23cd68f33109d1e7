"""Find the folder of a dataset that a user names, and download it if it is on the Hub."""

import re
from pathlib import Path

from ..defaults import DEFAULT_FOLDER, SAMPLE_FOLDER
from ..errors import DriftBenchError
from .manifest import MANIFEST, read_manifest

HUB_ID = re.compile(r"(?P<repo>\w[\w.-]*/\w[\w.-]*)(?:@(?P<revision>.+))?")


def locate(where: str | Path | None) -> tuple[Path, str]:
    """The local folder, and a name that opens the same dataset again."""
    if where is None:
        where = DEFAULT_FOLDER if DEFAULT_FOLDER.exists() else SAMPLE_FOLDER
    folder = Path(where).expanduser()
    if (folder / MANIFEST).is_file():
        return folder, str(folder.resolve())
    hub_id = HUB_ID.fullmatch(where) if isinstance(where, str) else None
    if hub_id and not folder.exists():
        return _download(hub_id["repo"], hub_id["revision"])
    raise DriftBenchError(
        f"No dataset at {where}: there is no {MANIFEST}. "
        "Make one with `driftbench build sample`, `build release` or `build pairs FILE`."
    )


def _download(repo: str, revision: str | None) -> tuple[Path, str]:
    import httpx2
    from huggingface_hub import hf_hub_download, snapshot_download

    try:
        folder = Path(hf_hub_download(repo, MANIFEST, repo_type="dataset", revision=revision)).parent
        paths = [shard.path for shard in read_manifest(folder).shards]
        snapshot_download(repo, repo_type="dataset", revision=folder.name, allow_patterns=paths)
    except (OSError, ValueError, httpx2.HTTPError) as error:
        raise DriftBenchError(
            f"{repo} is not a folder here, nor a DriftBench dataset that the Hub will serve "
            f"(for a private or gated one, run `hf auth login`): {error}"
        ) from None
    return folder, f"{repo}@{folder.name}"
