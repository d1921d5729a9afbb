"""Find public data sets by name, and download each once from its publisher."""

import hashlib
import json
import os
import shutil
import sys
import tempfile
import zipfile
from pathlib import Path
from typing import Any, NamedTuple

from filelock import FileLock
from platformdirs import user_cache_path

from stagewise._errors import InputError
from stagewise._paths import PathLike

RETRIES = 2
_CHUNK_BYTES = 2**16
_PARQUET_MAGIC = b"PAR1"


class Published(NamedTuple):
    """One source of a data set: some files under one address.

    Attributes:
        address: What comes before each file's name in its URL.
        files: The names of the files to download.
        data_folder: The folder that holds the data, if the one file is an archive.
        checked_files: Patterns for the files in that folder that the checksum covers.
        sha256: The checksum of those files, joined in the order of their names. It is not that of the archive.
    """

    address: str
    files: tuple[str, ...]
    data_folder: str = ""
    checked_files: tuple[str, ...] = ()
    sha256: str = ""

    def data_path(self, folder: Path) -> Path:
        """Return the file or folder to read, once this source has been downloaded into `folder`."""
        if self.data_folder:
            return folder / self.data_folder
        if len(self.files) == 1:
            return folder / self.files[0]
        return folder

    def is_ready_in(self, folder: Path) -> bool:
        """Return whether this source has been downloaded into `folder`, and unpacked if it is an archive."""
        if self.data_folder:
            return self.data_path(folder).exists()
        return all((folder / file).is_file() for file in self.files)


_HOTPOT = "http://curtis.ml.cmu.edu/datasets/hotpot/"
# Each data set's sources, which are tried in turn.
NAMED = {
    "counterfact": [Published("https://rome.baulab.info/data/dsets/", ("counterfact.json",))],
    "hotpotqa": [
        Published(_HOTPOT, ("hotpot_dev_distractor_v1.json",)),
        Published(
            "https://huggingface.co/datasets/hotpotqa/hotpot_qa/resolve/main/distractor/",
            ("validation-00000-of-00001.parquet",),
        ),
    ],
    "hotpotqa-train": [Published(_HOTPOT, ("hotpot_train_v1.1.json",))],
    "bear": [
        Published(
            "https://github.com/lm-pub-quiz/BEAR/archive/",
            ("725b4e3139d0a5fdf914b0419ba744273dddc689.zip",),
            data_folder="BEAR",
        )
    ],
    "blimp": [
        Published(
            "https://github.com/alexwarstadt/blimp/archive/",
            ("3e56b06fcabca9b30822fc66435fca6b1aa40bb1.zip",),
            data_folder="data",
            checked_files=("*.jsonl",),
            sha256="93e7675caabd9d0d81e7145ab25f59ae8a2528fb69c5394e6e52707b427c3397",
        )
    ],
    "flip": [
        Published(
            "http://data.bioembeddings.com/public/FLIP/fasta/secondary_structure/",
            ("sequences.fasta", "sampled.fasta", "resolved.fasta"),
        ),
        Published(
            "https://github.com/J-SNACKKB/FLIP/raw/62cace8/splits/secondary_structure/",
            ("splits.zip",),
            data_folder="splits",
            checked_files=("mask.fasta", "sampled.fasta", "sequences.fasta"),
            sha256="e6f26fc02e1158c97429c44a629e5a66a9eef6d5326b178aa4850233fbc5376a",
        ),
    ],
}


def locate(source: PathLike) -> Path:
    """Return the file or folder that a user means. One that is here wins over a data set of that name."""
    if isinstance(source, str) and source.lower() in NAMED and not Path(source).exists():
        return fetch_dataset(source.lower())
    return Path(source)


def fetch_dataset(name: str) -> Path:
    """Return the file or folder of a named data set, and download it first if it is not in the cache."""
    cache = os.environ.get("STAGEWISE_DATA") or user_cache_path("stagewise") / "data"
    folder = Path(cache, name)
    for source in NAMED[name]:
        if source.is_ready_in(folder):
            return source.data_path(folder)

    folder.mkdir(parents=True, exist_ok=True)
    failures = []
    with FileLock(folder / ".lock"):
        # An archive that was put there by hand is unpacked without asking any host.
        local_first = sorted(NAMED[name], key=lambda source: not (folder / source.files[0]).is_file())
        for source in local_first:
            try:
                _install(source, folder)
                return source.data_path(folder)
            except InputError as error:
                failures.append(str(error))
    raise InputError(". The second source failed too: ".join(failures))


def _install(source: Published, folder: Path) -> None:
    """Download those of a source's files that the folder lacks, and unpack an archive."""
    for file in source.files:
        if not (folder / file).is_file():
            _download(source.address, file, folder)
    if not source.is_ready_in(folder):
        _unpack(source, folder)


def _download(address: str, file: str, folder: Path) -> None:
    """Download a file into a folder. One that arrives incomplete is tried again, and never kept."""
    import pooch

    def download_and_check(url: str, scratch: str, cache: Any) -> None:
        downloader = pooch.HTTPDownloader(progressbar=sys.stderr.isatty(), chunk_size=_CHUNK_BYTES)
        downloader(url, scratch, cache)
        # A server that announces no length can be cut off unnoticed, and a login page can stand in for any file.
        if not _looks_whole(Path(scratch), Path(file).suffix):
            raise ValueError("what came is cut short, or is not the file")

    try:
        cache = pooch.Pooch(folder, address, registry={file: None}, retry_if_failed=RETRIES)
        cache.fetch(file, downloader=download_and_check)
    except (OSError, ValueError) as error:
        raise InputError(
            f"{address}{file} could not be downloaded ({type(error).__name__}). Try again, or fetch it another way "
            f"and put it at {folder / file}"
        ) from None


def _looks_whole(path: Path, suffix: str) -> bool:
    """Return whether a file looks like a complete one of its format: ZIP, Parquet, FASTA, or else a JSON list."""
    if suffix == ".zip":
        return zipfile.is_zipfile(path)
    content = path.read_bytes()
    if suffix == ".parquet":
        return content.startswith(_PARQUET_MAGIC) and content.endswith(_PARQUET_MAGIC)
    if suffix == ".fasta":
        return content.startswith(b">")  # the reader checks that the three files agree
    try:
        document = json.loads(content, object_hook=lambda _: None)  # dropping the objects saves memory
    except ValueError:
        return False
    return isinstance(document, list)


def _unpack(source: Published, folder: Path) -> None:
    """Unpack a source's archive, and move its data into place if the checksum is right."""
    archive = folder / source.files[0]
    with tempfile.TemporaryDirectory(".partial", dir=folder) as scratch:
        try:
            shutil.unpack_archive(archive, scratch)
            unpacked_data = _find_folder(Path(scratch), source.data_folder)
        except (shutil.ReadError, zipfile.BadZipFile, ValueError):
            raise InputError(
                f"{archive} is damaged, or has no {source.data_folder} folder. Delete it, and try again."
            ) from None
        if source.sha256 and _checksum(unpacked_data, source.checked_files) != source.sha256:
            raise InputError(
                f"{archive} does not hold the published data, by its checksum. Delete it, and try again. "
                "To use it all the same, unpack it and give the folder."
            )
        unpacked_data.rename(source.data_path(folder))


def _find_folder(root: Path, name: str) -> Path:
    """Return the topmost folder of this name, preferring any to macOS's copies. Raise ValueError if there is none."""
    candidates = root.glob(f"**/{name}")
    return min(candidates, key=lambda path: ("__MACOSX" in path.parts, len(path.parts)))


def _checksum(folder: Path, patterns: tuple[str, ...]) -> str:
    """Return the SHA-256 of the files that fit these patterns, joined in the order of their names."""
    files = sorted(file for pattern in patterns for file in folder.glob(pattern))
    content = b"".join(file.read_bytes() for file in files)
    return hashlib.sha256(content).hexdigest()
