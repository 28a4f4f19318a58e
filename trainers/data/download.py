"""Fetching the public data sets from pinned commits. Every file is checked against a stored checksum."""

import hashlib
import logging
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass
from pathlib import Path, PurePosixPath
from typing import NamedTuple

import requests
from requests.adapters import HTTPAdapter
from rich.console import Console
from rich.progress import track
from urllib3 import BaseHTTPResponse, Retry

from warehouse.errors import ReplayError
from warehouse.storage.files import write_durably

logger = logging.getLogger(__name__)

_CONNECTIONS = 4
_TIMEOUT_SECONDS = 30
_CHECKSUMS = Path(__file__).parents[1] / "tasks"
_HOW_TO_GET_NEWS = """\
the transliteration data (NEWS 2015) needs a licence, so it cannot be downloaded.
Ask the organizers of the Named Entities Workshop (NEWS) shared task for the English to Bengali, Hebrew,
Hindi, Kannada and Tamil corpora. Name the files LANGUAGE.train.xml, LANGUAGE.dev.xml and LANGUAGE.test.xml,
put them in {folder}, and run: replay sweep transl --data {folder}
Other pairs work too, as LANGUAGE.train.tsv and so on: the foreign name, a tab, the English name."""


@dataclass(frozen=True)
class Upstream:
    url: str
    # In the format of sha256sum, with paths below `url`.
    checksums: Path
    keeps_folders: bool
    credit: str


UPSTREAMS = {
    "morph": Upstream(
        "https://raw.githubusercontent.com/sigmorphon/conll2018/490e2e0693241f708670d9d1c56803b754fab7cd/task1",
        _CHECKSUMS / "morph.sha256",
        keeps_folders=False,
        credit="CoNLL–SIGMORPHON 2018 (Cotterell et al. 2018), github.com/sigmorphon/conll2018",
    ),
    "norm": Upstream(
        "https://raw.githubusercontent.com/coastalcph/histnorm/"
        "0eac17927d3a3fa5cc4e2472d57f3acca41c6655/datasets/historical",
        _CHECKSUMS / "norm.sha256",
        keeps_folders=True,
        credit="Bollmann (2019) and the corpora it credits, each under its own terms, "
        "github.com/coastalcph/histnorm",
    ),
}


class _File(NamedTuple):
    url: str
    path: Path
    sha256: str

    def matches(self, content: bytes) -> bool:
        return hashlib.sha256(content).hexdigest() == self.sha256


class _AnnouncedRetry(Retry):
    def sleep(self, response: BaseHTTPResponse | None = None) -> None:
        if response and (seconds := self.get_retry_after(response)):
            logger.info("The server is busy, and asks us to wait %.0f seconds.", seconds)
        super().sleep(response)


# Without a Retry-After header, the waits are 0, 2, 4, 8 and 16 seconds. Being offline shows at once.
_RETRY = _AnnouncedRetry(
    total=5, connect=1, backoff_factor=1, status_forcelist=(429, 500, 502, 503, 504), raise_on_status=False
)


def download(task: str, folder: Path) -> tuple[int, int]:
    """Fetch the files that `folder` lacks. Returns how many were fetched, and how many the task has."""
    if task == "transl":
        raise ReplayError(_HOW_TO_GET_NEWS.format(folder=folder))
    if task not in UPSTREAMS:
        raise ReplayError(f"There is no data for {task!r}. Choose {' or '.join(UPSTREAMS)}.")
    files = _files(UPSTREAMS[task], folder)
    # These may be someone's work.
    changed = [file.path for file in files if file.path.exists() and not file.matches(file.path.read_bytes())]
    if changed:
        others = f" (so do {len(changed) - 1} more)" if len(changed) > 1 else ""
        raise ReplayError(
            f"{changed[0]} differs from the published file{others}. Nothing was changed. "
            "Move it away and run this again, or choose another folder."
        )
    missing = [file for file in files if not file.path.exists()]
    for parent in {file.path.parent for file in missing}:
        parent.mkdir(parents=True, exist_ok=True)
    console = Console(stderr=True)
    with ThreadPoolExecutor(_CONNECTIONS) as pool:
        try:
            fetches = pool.map(_fetch, missing)
            hidden = not console.is_terminal
            list(track(fetches, "Downloading", len(missing), console=console, transient=True, disable=hidden))
        finally:
            pool.shutdown(cancel_futures=True)
    logger.info("Source: %s.", UPSTREAMS[task].credit)
    return len(missing), len(files)


def _files(upstream: Upstream, folder: Path) -> list[_File]:
    files = []
    for line in upstream.checksums.read_text(encoding="utf-8").splitlines():
        sha256, name = line.split()
        local = name if upstream.keeps_folders else PurePosixPath(name).name
        files.append(_File(f"{upstream.url}/{name}", folder / local, sha256))
    return files


def _fetch(file: _File) -> None:
    again = "Run this again later: it keeps the files it has."
    try:
        with requests.Session() as session:
            session.mount(file.url, HTTPAdapter(max_retries=_RETRY))
            response = session.get(file.url, timeout=_TIMEOUT_SECONDS)
        response.raise_for_status()
    except requests.RequestException as error:
        raise ReplayError(f"Could not fetch {file.url}: {error}. {again}") from None
    if not file.matches(response.content):
        raise ReplayError(f"{file.url} arrived with the wrong checksum and was not kept. {again}")
    write_durably(file.path, response.content)
