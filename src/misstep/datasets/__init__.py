"""The public data sets, pinned by revision and checksum. A new one is one entry here.

A downloaded file appears in the cache only whole, and with its checksum.
"""

import hashlib
import os
from collections.abc import Callable, Collection, Iterator
from importlib import resources
from pathlib import Path
from typing import Any, Literal, NamedTuple

from misstep.core.errors import MisstepError
from misstep.core.files import cache_folder, replacing

State = Literal["ready", "unchecked", "missing", "damaged"]

MIRROR_VARIABLE = "MISSTEP_DATA_MIRROR"


class PinnedFile(NamedTuple):
    path: str
    """Below the set's address, and below its folder in the cache."""
    subset: str
    size: int | None = None
    sha256: str | None = None
    """None for a file that is pinned by its revision alone."""
    other_path: str | None = None
    """Where the source may keep it instead."""


class DataSet(NamedTuple):
    name: str
    credit: str
    url: str
    files: tuple[PinnedFile, ...]

    @property
    def folder(self) -> Path:
        return cache_folder() / "data" / self.name

    def state(self, file: PinnedFile) -> State:
        path = self.folder / file.path
        if not path.is_file():
            return "missing"
        if file.sha256 is None:
            return "unchecked"
        return "ready" if sha256_of(path) == file.sha256 else "damaged"

    def listing(self) -> dict[str, Any]:
        """The set, and the state of each file in the cache, as JSON."""
        files = [file._asdict() | {"state": self.state(file)} for file in self.files]
        return self._asdict() | {"folder": str(self.folder), "files": files}


_AGENTPROCESSBENCH = {
    "hotpotqa": (3_174_572, "160eef2ded872d8dc6ddf4cee5752295fda691b6a9e99b5bafc2d484e6309c57"),
    "gaia_dev": (11_957_593, "f7b75c668fc1e6ad943e8f6d93a21a9a8f5f076841e1230e1ed2fc6d05ce8192"),
    "bfcl": (15_010_475, "6aee0b71eff7feb872c6b54d962f8831b56f7bebf770cba9cb657f219afb6fe5"),
    "tau2": (9_960_563, "6f22818ff88822512767fe735f56e7b78bed4b9aaf26959144feb92f127e1e95"),
}
_PROCESSBENCH = {
    "gsm8k": (574_343, "fb1c59dfd1e83e1c5a48dbe598db27e4bc0b8bc524a09445f2d4b69178f61349"),
    "math": (1_938_778, "520ae64463d6ceb4bf13af31693389a5d5b14934cdad3468193dea4a5ceb0414"),
    "olympiadbench": (
        2_808_955,
        "e9d801c9f3c03f949adbfa08e90cb21ad85c0b9224bc5e98326f8215c218aa55",
    ),
    "omnimath": (2_842_872, "e8d7cf4512c82168dae2fe48b1718069a3002e7910af1d180a27ee0d9948ba47"),
}


def _aptbench_files() -> Iterator[PinnedFile]:
    listed = resources.files(__package__).joinpath("aptbench_files.txt").read_text("utf-8")
    for path, *pin in (line.split() for line in listed.splitlines() if not line.startswith("#")):
        renamed = path.replace("issue_fix/action/", "issue_fix/tool_call/")
        file = PinnedFile(path, "", other_path=renamed if renamed != path else None)
        yield file._replace(size=int(pin[0]), sha256=pin[1]) if pin else file


_ALL = (
    DataSet(
        "agentprocessbench",
        "1,000 agent runs, labelled by the annotators of arXiv 2603.14465",
        "https://huggingface.co/datasets/LulaCola/AgentProcessBench/resolve/"
        "cd81f326aece8b0a3f6359e20df370690d3a98bf",
        tuple(
            PinnedFile(f"{name}/test.jsonl", name, *pin) for name, pin in _AGENTPROCESSBENCH.items()
        ),
    ),
    DataSet(
        "processbench",
        "3,400 maths solutions, labelled by the expert annotators of arXiv 2412.06559",
        "https://raw.githubusercontent.com/QwenLM/ProcessBench/26a8bbd/dataset",
        tuple(PinnedFile(f"{name}.json", name, *pin) for name, pin in _PROCESSBENCH.items()),
    ),
    DataSet(
        "aptbench",
        "17 tasks of few-shot questions for base models, from arXiv 2510.24397",
        "https://raw.githubusercontent.com/TencentYoutuResearch/APTBench/"
        "f944ac1ff6b81e659e1c314c3b1cf6433b560b7a",
        tuple(_aptbench_files()),
    ),
)
DATASETS = {each.name: each for each in _ALL}


def dataset(name: str) -> DataSet:
    if name not in DATASETS:
        raise MisstepError(f"unknown data set {name!r}: choose from {', '.join(DATASETS)}")
    return DATASETS[name]


def verified(names: list[str]) -> tuple[list[dict[str, Any]], list[str]]:
    """The listings of these sets, or else of those in the cache, and the names of the faulty."""
    listings = [dataset(name).listing() for name in names or DATASETS]
    if not names:
        listings = [each for each in listings if _states(each) != {"missing"}] or listings
    return listings, [each["name"] for each in listings if _states(each) & {"missing", "damaged"}]


def _states(listing: dict[str, Any]) -> set[State]:
    return {file["state"] for file in listing["files"]}


def sha256_of(path: Path) -> str:
    with path.open("rb") as file:
        return hashlib.file_digest(file, "sha256").hexdigest()


class _TransferError(Exception):
    pass


def fetch(
    data: DataSet, subsets: Collection[str] = (), tell: Callable[[str], None] = lambda _: None
) -> list[Path]:
    """The files of these subsets, or of all. Those that are missing or damaged are downloaded."""
    wanted = [file for file in data.files if not subsets or file.subset in subsets]
    mirror = os.environ.get(MIRROR_VARIABLE, "").strip().rstrip("/")
    base = f"{mirror}/{data.name}" if mirror else data.url
    # A mirror's address may hold a password.
    source = f"the mirror in {MIRROR_VARIABLE}" if mirror else data.url
    for file in wanted:
        if data.state(file) in ("ready", "unchecked"):
            continue
        size = "no checksum" if file.size is None else f"{file.size / 1e6:.1f} MB"
        tell(f"Downloading {file.path} ({size}) from {source}")
        try:
            _download(file, base, data.folder)
        except _TransferError as error:
            raise MisstepError(
                f"cannot get {file.path} of {data.name} from {source}: {error}. Nothing of it was "
                f"kept. Try again, name a mirror in {MIRROR_VARIABLE}, or get the files yourself "
                "and give --data PATH."
            ) from None
    return [data.folder / file.path for file in wanted]


def _download(file: PinnedFile, base: str, folder: Path) -> None:
    import asyncio

    from misstep.models.connection import DownloadError, download

    digest = hashlib.sha256()
    with replacing(folder / file.path) as draft:

        def write(chunk: bytes) -> None:
            digest.update(chunk)
            draft.write(chunk)
            if file.size is not None and draft.tell() > file.size:
                raise _TransferError("it is too large to have the pinned SHA-256 checksum")

        try:
            status = asyncio.run(download(f"{base}/{file.path}", write))
            if status == 404 and file.other_path:
                status = asyncio.run(download(f"{base}/{file.other_path}", write))
        except DownloadError as error:
            raise _TransferError(f"the transfer failed ({str(error).rstrip('.')})") from None
        if not 200 <= status < 300:
            raise _TransferError(f"the server answered HTTP {status}")
        if file.sha256 not in (None, digest.hexdigest()):
            raise _TransferError(
                f"its SHA-256 checksum is {digest.hexdigest()} ({draft.tell():,} bytes), not the "
                f"pinned {file.sha256} ({file.size:,} bytes)"
            )
