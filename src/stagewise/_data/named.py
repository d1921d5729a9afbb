"""Public data sets by name, downloaded once from their publishers."""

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


class Published(NamedTuple):
    """Files under one address. `inside` is the folder that holds the data, if the one file is an archive."""

    address: str
    files: tuple[str, ...]
    inside: str = ""


_HOTPOT = "http://curtis.ml.cmu.edu/datasets/hotpot/"
NAMED = {
    "counterfact": Published("https://rome.baulab.info/data/dsets/", ("counterfact.json",)),
    "hotpotqa": Published(_HOTPOT, ("hotpot_dev_distractor_v1.json",)),
    "hotpotqa-train": Published(_HOTPOT, ("hotpot_train_v1.1.json",)),
    "bear": Published(
        "https://github.com/lm-pub-quiz/BEAR/archive/", ("725b4e3139d0a5fdf914b0419ba744273dddc689.zip",), "BEAR"
    ),
    "blimp": Published(
        "https://github.com/alexwarstadt/blimp/archive/", ("3e56b06fcabca9b30822fc66435fca6b1aa40bb1.zip",), "data"
    ),
    "flip": Published(
        "http://data.bioembeddings.com/public/FLIP/fasta/secondary_structure/",
        ("sequences.fasta", "sampled.fasta", "resolved.fasta"),
    ),
}


def locate(source: PathLike) -> Path:
    """The file or folder that a user means. One that is here wins over a data set of that name."""
    name = source.lower() if isinstance(source, str) else ""
    return Path(source) if name not in NAMED or Path(source).exists() else downloaded(name)


def downloaded(name: str) -> Path:
    published = NAMED[name]
    folder = Path(os.environ.get("STAGEWISE_DATA") or user_cache_path("stagewise") / "data", name)
    found = folder / (published.inside or (published.files[0] if len(published.files) == 1 else ""))
    missing = [file for file in published.files if not (folder / file).is_file()]
    if found.exists() and (published.inside or not missing):
        return found
    folder.mkdir(parents=True, exist_ok=True)
    with FileLock(folder / ".lock"):
        for file in missing:
            _download(published.address, file, folder)
        if not found.exists():
            _unpack(folder / published.files[0], found)
    return found


def _download(address: str, file: str, folder: Path) -> None:
    import pooch

    def fetch(url: str, scratch: str, cache: Any) -> None:
        pooch.HTTPDownloader(progressbar=sys.stderr.isatty(), chunk_size=2**16)(url, scratch, cache)
        # A server that announces no length can be cut off unnoticed, and a login page can stand in for any file.
        if not _looks_whole(Path(scratch), Path(file).suffix):
            raise ValueError("what came is cut short, or is not the file")

    try:
        pooch.Pooch(folder, address, {file: None}, retry_if_failed=RETRIES).fetch(file, downloader=fetch)
    except (OSError, ValueError) as error:
        raise InputError(
            f"{address}{file} could not be downloaded ({type(error).__name__}). Try again, or fetch it another way "
            f"and put it at {folder / file}"
        ) from None


def _looks_whole(path: Path, suffix: str) -> bool:
    if suffix == ".zip":
        return zipfile.is_zipfile(path)
    text = path.read_bytes()
    if suffix == ".fasta":
        return text.startswith(b">")  # the reader checks that the three files agree
    try:
        return isinstance(json.loads(text, object_hook=lambda _: None), list)
    except ValueError:
        return False


def _unpack(archive: Path, target: Path) -> None:
    with tempfile.TemporaryDirectory(".partial", dir=target.parent) as scratch:
        try:
            shutil.unpack_archive(archive, scratch)
            next(Path(scratch).glob(f"*/{target.name}")).rename(target)
        except (shutil.ReadError, zipfile.BadZipFile, StopIteration):
            raise InputError(
                f"{archive} is damaged, or has no {target.name} folder. Delete it, and try again."
            ) from None
