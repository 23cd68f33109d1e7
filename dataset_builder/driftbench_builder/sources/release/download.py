"""Fetch the authors' files: JSON from GitHub at pinned commits, images from Google Drive."""

import hashlib
import tempfile
from collections.abc import Iterator
from contextlib import contextmanager
from http.cookiejar import MozillaCookieJar
from pathlib import Path
from typing import Any

import requests
from requests.adapters import HTTPAdapter, Retry

from driftbench_core.errors import DriftBenchError
from driftbench_core.files import write_text
from driftbench_core.progress import progress

REPOSITORY = "https://raw.githubusercontent.com/fanxiao15/DriftBench"
DATA_COMMIT = "a28e48129df731de431769f0eb2409a735affa4b"
RESULTS_COMMIT = "dde103d3af6a49f8de3c96c654c615aab9989281"
DRIVE_FOLDER = "1zPI6wPj7HEdVPnIdJejzBbyAdGg4AlAp"

BLOB_IDS = {
    "datas/Falsified_D_I_O_T.json": "baf5858025c3efd2141489b5ce2e82a8d8cd2759",
    "datas/Falsified_F_I_F_T.json": "640766d11e75281288bac3d6bfc6556b6301a224",
    "datas/Falsified_O_I_F_T.json": "2dedd9f2e65d46c172756cdac39ee0e00fce348b",
    "datas/Falsified_O_I_O_T.json": "9ef54c0bd31bacdc53ee704724b21d5f1a61fdb6",
    "datas/Pristine_D_I_D_T.json": "d5e898b41697d1de198b1455e46fdee514215a6b",
    "datas/Pristine_D_I_O_T.json": "e71988adc23b99603e6669f2a42a8aecfb8efba1",
    "datas/Pristine_O_I_D_T.json": "d9c0b3787f1d08e4ec1ab6d8275531682df55c27",
    "datas/Pristine_O_I_O_T.json": "619903fd0eca775bcb27e1b660a80b1778c903e7",
}
POISON_FILES = {
    "R_DI_OT": "pollution_results/GPT-4o/GPT-4o_Pristine_D_I_O_T.json",
    "F_DI_OT": "pollution_results/GPT-4o/GPT-4o_Falsified_D_I_O_T.json",
}


def blob_id(data: bytes) -> str:
    return hashlib.sha1(b"blob %d\0" % len(data) + data, usedforsecurity=False).hexdigest()


def fetch_rows(folder: Path) -> Path:
    """Lay the files out as the repository does. Those that are already there and right are kept."""
    with requests.Session() as session:
        retry = Retry(total=4, backoff_factor=0.5, status_forcelist=(429, 500, 502, 503, 504))
        session.mount(REPOSITORY, HTTPAdapter(max_retries=retry))
        names = [*BLOB_IDS, *POISON_FILES.values()]
        for name in progress("Fetching", len(names), "files", names):
            path, expected = folder / name, BLOB_IDS.get(name)
            if path.is_file() and expected in (None, blob_id(path.read_bytes())):
                continue
            try:
                response = session.get(f"{REPOSITORY}/{DATA_COMMIT if expected else RESULTS_COMMIT}/{name}", timeout=60)
                response.raise_for_status()
            except requests.RequestException as error:
                raise DriftBenchError(
                    f"Cannot download {name}: {_cause(error)}.\nRun the command again, or clone "
                    "github.com/fanxiao15/DriftBench and pass it with --from."
                ) from None
            if expected not in (None, blob_id(response.content)):
                raise DriftBenchError(f"The download of {name} does not match its pinned blob id {expected}.")
            write_text(path, response.content.decode(errors="replace"))
    return folder


def fetch_images(folder: Path, cookies: Path | None = None) -> Path:
    """Download the images' archives. Finished ones are skipped, since every request counts against Drive's quota."""
    import gdown

    try:
        with _cookie_options(cookies) as cookie_options:
            options = {"quiet": True, "timeout": 60, **cookie_options}
            listed = gdown.download_folder(id=DRIVE_FOLDER, output=str(folder), skip_download=True, **options)
            for file in progress("Fetching images", len(listed), "files", listed):
                if not (path := Path(file.local_path)).exists():
                    path.parent.mkdir(parents=True, exist_ok=True)
                    gdown.download(id=file.id, output=str(path), resume=True, retries=3, **options)
    except (gdown.exceptions.DownloadError, requests.RequestException) as error:
        raise DriftBenchError(
            f"Google Drive stopped the download: {_cause(error)}\nRun the command again to resume; with "
            "--cookies cookies.txt from your browser, Drive counts you as signed in. Or fetch "
            f"https://drive.google.com/drive/folders/{DRIVE_FOLDER} yourself and pass it with --images, "
            f"or build with --no-images. What has arrived is in {folder}."
        ) from None
    return folder


@contextmanager
def _cookie_options(cookies: Path | None) -> Iterator[dict[str, Any]]:
    """Give gdown a copy of the cookie file, since it rewrites it. Without one, gdown's own cookies are not sent."""
    if cookies is None:
        yield {"use_cookies": False}
        return
    jar = MozillaCookieJar()
    try:
        jar.load(str(cookies), ignore_discard=True, ignore_expires=True)
    except OSError, ValueError:  # the cause may quote a cookie, which is a secret
        raise DriftBenchError(f"{cookies} is missing, or is not a cookies.txt in the Netscape format.") from None
    with tempfile.TemporaryDirectory() as private:
        copy = str(Path(private, "cookies.txt"))
        jar.save(copy, ignore_discard=True, ignore_expires=True)
        yield {"use_cookies": True, "cookies_file": copy}


def _cause(error: Exception) -> str:
    if not isinstance(error, requests.RequestException):
        return str(error)[:300]
    return "the server gave no usable answer" if error.response is None else f"HTTP {error.response.status_code}"
