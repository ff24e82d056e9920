"""Intel's person re-identification networks (Apache-2.0): where their files are, and fetching them once."""

import hashlib
import os
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from dataclasses import dataclass
from pathlib import Path
from tempfile import TemporaryDirectory

from crossview.runtime.caches import cache_root
from crossview.runtime.errors import InputError
from crossview.runtime.progress import Advance, task

FOLDER_VARIABLE = "CROSSVIEW_NETWORKS"
ADDRESS = "https://storage.openvinotoolkit.org/repositories/open_model_zoo/2023.0/models_bin/1/{network}/FP16/{file}"
_CHUNK_BYTES = 16_384
_TIMEOUT_SECONDS = 20


@dataclass(frozen=True)
class PinnedFile:
    """A published file, with its length in bytes and its checksum."""

    name: str
    size: int
    sha384: str

    @property
    def address(self) -> str:
        return ADDRESS.format(network=Path(self.name).stem, file=self.name)

    def is_in(self, folder: Path) -> bool:
        """Whether the folder holds this file, whole and unchanged."""
        path = folder / self.name
        if not path.is_file() or path.stat().st_size != self.size:
            return False
        return hashlib.sha384(path.read_bytes()).hexdigest() == self.sha384


#: By Intel's number for the network: its layers (.xml), then its weights (.bin).
PERSON_NETWORKS = {
    "0277": (
        PinnedFile(
            "person-reidentification-retail-0277.xml",
            616_140,
            "554b403108fea776cb54c971c4c8acfaaeaae3884b5945eefbcbad8b9ed3c84f0382cb72c666c02c07129826a668d79e",
        ),
        PinnedFile(
            "person-reidentification-retail-0277.bin",
            4_178_806,
            "0466aa71c44a14aa902a609c6500f4bc087cabbfa09c1e5bfb309f0a7e89fcdd9971e0359663e31803e3611bfa4d2353",
        ),
    ),
    "0287": (
        PinnedFile(
            "person-reidentification-retail-0287.xml",
            614_946,
            "922cc5560fa298a9f02cac5bad5cbeeaee2a913ec435ae6f446d0c783936598b333c017ce1a702b605c2fd7fa33a6ee7",
        ),
        PinnedFile(
            "person-reidentification-retail-0287.bin",
            1_181_124,
            "ad86ea0b8661e43b01482fef63b2fe423ec9df8e55f6283f28c01094223f7731e4d60de5700036e6a2df7ebae0f5012d",
        ),
    ),
}


def cache_folder() -> Path:
    """Where downloaded networks are kept. Clearing the feature cache leaves it alone."""
    return cache_root() / "crossview-networks"


def network_files(network: str) -> tuple[Path, Path]:
    """The checked `.xml` and `.bin` files of one of `PERSON_NETWORKS`.

    They are looked for in the folder that CROSSVIEW_NETWORKS names, then in the cache, and else downloaded to it.
    """
    if network not in PERSON_NETWORKS:
        raise InputError(f"Unknown person network {network!r}. Choose from {', '.join(PERSON_NETWORKS)}.")
    files = PERSON_NETWORKS[network]
    folder = _given_folder(files) or cache_folder()
    if not all(file.is_in(folder) for file in files):
        _download(files, folder)
    return folder / files[0].name, folder / files[1].name


def _given_folder(files: tuple[PinnedFile, ...]) -> Path | None:
    """The user's folder if it has the network. A damaged copy there is an error, and no reason to go online."""
    if not (setting := os.environ.get(FOLDER_VARIABLE)):
        return None
    folder = Path(setting).expanduser()
    if not any((folder / file.name).exists() for file in files):
        return None
    for file in files:
        if not file.is_in(folder):
            cause = "is not the published file: its checksum differs" if (folder / file.name).exists() else "is missing"
            raise InputError(f"{folder / file.name} {cause}. Get it from {file.address}, or unset {FOLDER_VARIABLE}.")
    return folder


class _Bar:
    """The part of tqdm's interface that pooch calls. It also stops a reply that is far longer than the file."""

    total = 0

    def __init__(self, advance: Advance, size: int) -> None:
        self.advance, self.size, self.received, self.finished = advance, size, 0, False

    def update(self, count: int) -> None:
        if self.finished:
            return
        self.advance((min(self.received + count, self.size) - min(self.received, self.size)) // 1024)
        self.received += count
        if self.received > 100 * max(self.size, _CHUNK_BYTES):  # pooch counts a short chunk as a whole one
            raise OSError("the server sent more than the published file")

    def reset(self) -> None:
        self.finished = True

    def close(self) -> None:
        self.finished = True


@contextmanager
def _staging(folder: Path) -> Iterator[Path]:
    """A temporary folder inside `folder`, which is itself removed if it ends up empty."""
    folder.mkdir(parents=True, exist_ok=True)
    try:
        with TemporaryDirectory(prefix=".download-", dir=folder) as staging:
            yield Path(staging)
    finally:
        with suppress(OSError):
            folder.rmdir()


def _download(files: tuple[PinnedFile, ...], folder: Path) -> None:
    """All of the files arrive in `folder`, or none."""
    from pooch import HTTPDownloader

    name, kilobytes = Path(files[0].name).stem, sum(file.size for file in files) // 1024
    try:
        with _staging(folder) as staging, task(f"Downloading {name} (kB)", kilobytes) as advance:
            for file in files:
                fetch = HTTPDownloader(_Bar(advance, file.size), _CHUNK_BYTES, timeout=_TIMEOUT_SECONDS)
                fetch(file.address, str(staging / file.name), None)
                if not file.is_in(staging):
                    raise OSError(f"what arrived as {file.name} does not have the published checksum")
            for file in files:
                (staging / file.name).replace(folder / file.name)
    except OSError as error:  # the errors of `requests` are among these
        addresses = "".join(f"\n  {file.address}" for file in files)
        raise InputError(
            f"Could not download the network {name}: {error}.\nTry again, or fetch these files yourself and put them "
            f"in {folder}, or in any folder that {FOLDER_VARIABLE} names:{addresses}"
        ) from error
