"""Find and load local weights, and identify their exact revision."""

import hashlib
import sys
import threading
from collections.abc import Callable
from contextlib import suppress
from pathlib import Path
from typing import Any
from weakref import WeakValueDictionary

from ...errors import DriftBenchError
from ...files import digest
from ...terminal import warn
from . import memory

_LOADED: WeakValueDictionary[str, Any] = WeakValueDictionary()
_LOADING = threading.Lock()
_ANNOUNCED: set[str] = set()


def revision_of(name: str, revision: str | None = None, config: str = "config.json") -> str:
    """The commit of a Hub model, or a digest of a folder's content. Downloads only `config`."""
    folder = Path(name).expanduser()
    if folder.is_dir():
        if not (folder / config).is_file():
            raise DriftBenchError(f"{name} holds no model: it has no {config}.")
        files = sorted(path for path in folder.rglob("[!.]*") if path.is_file() and ".git" not in path.parts)
        return digest([[path.relative_to(folder).as_posix(), _file_digest(path)] for path in files])

    import httpx2
    from huggingface_hub import hf_hub_download

    try:
        return Path(hf_hub_download(name, config, revision=revision)).parent.name
    except (OSError, ValueError, httpx2.HTTPError) as error:
        raise DriftBenchError(
            f"Cannot get the model '{name}'. Check the name; for a gated model, accept its licence on "
            f"huggingface.co and run `hf auth login`. {str(error).strip().splitlines()[0]}"
        ) from None


def check_reachable(name: str, revision: str, file: str) -> None:
    """Raise if a Hub model's file is not downloaded and the Hub cannot be asked for it. The model may lack the file."""
    from huggingface_hub import hf_hub_download
    from huggingface_hub.errors import LocalEntryNotFoundError, RemoteEntryNotFoundError

    if Path(name).expanduser().is_dir():
        return
    try:
        with suppress(RemoteEntryNotFoundError):
            hf_hub_download(name, file, revision=revision)
    except LocalEntryNotFoundError:
        raise DriftBenchError(
            f"{file} of '{name}' is not downloaded, and could not be fetched. Run once with access to the Hub, "
            "or name a folder that holds the model."
        ) from None


def load(kind: Any, name: str, revision: str, **options: Any) -> Any:
    return load_with(kind.from_pretrained, name, revision, **options)


def load_shared(kind: Any, name: str, revision: str, **options: Any) -> Any:
    """Load weights once for all who use them at one time, whatever their other settings."""
    with _LOADING:
        key = digest(name, revision, options)
        if (model := _LOADED.get(key)) is None:
            _LOADED[key] = model = load(kind, name, revision, **options)
        return model


def load_with(
    loader: Callable[..., Any], name: str, revision: str, remedy: str = memory.DEFAULT_REMEDY, **options: Any
) -> Any:
    """Call a loader on a folder, or on a Hub model at its recorded revision. `remedy` is for too little memory."""
    if name not in _ANNOUNCED:
        _ANNOUNCED.add(name)
        warn(f"Loading {name}.")
    import transformers

    transformers.logging.set_verbosity_error()
    if not sys.stderr.isatty():
        transformers.logging.disable_progress_bar()
    folder = Path(name).expanduser()
    try:
        with memory.explained(name, remedy):
            return loader(str(folder), **options) if folder.is_dir() else loader(name, revision=revision, **options)
    except (OSError, ValueError, ImportError, RuntimeError) as error:
        raise DriftBenchError(f"Cannot load '{name}': {error}") from None


def best_device(named: str | None = None) -> str:
    import torch

    accelerator = torch.accelerator.current_accelerator(check_available=True)
    available = accelerator.type if accelerator else "cpu"
    if named and named.partition(":")[0] not in ("cpu", available):
        raise DriftBenchError(f"There is no device '{named}' here. torch finds: {available}.")
    return named or available


def best_dtype(device: str) -> str:
    """Choose bfloat16 where the hardware has it. Emulated, it is several times slower than float32."""
    import torch

    if device == "cpu":
        features = torch.cpu.get_capabilities()
        native = any(features.get(name) for name in ("avx512_bf16", "amx_bf16", "bf16"))
    else:
        native = device == "mps" or torch.cuda.is_bf16_supported(including_emulation=False)
    return "bfloat16" if native else "float32"


def _file_digest(path: Path) -> str:
    with path.open("rb") as file:
        return hashlib.file_digest(file, "sha256").hexdigest()
