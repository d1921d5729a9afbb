"""Public data sets by name, downloaded once from their publishers."""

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


class Published(NamedTuple):
    """Files under one address. `inside` is the folder that holds the data, if the one file is an archive.

    `sha256` is that of the archive's files that fit the patterns in `pinned`, joined in the order of their names.
    """

    address: str
    files: tuple[str, ...]
    inside: str = ""
    pinned: tuple[str, ...] = ()
    sha256: str = ""

    def place(self, folder: Path) -> Path:
        return folder / (self.inside or (self.files[0] if len(self.files) == 1 else ""))

    def is_in(self, folder: Path) -> bool:
        return self.place(folder).exists() if self.inside else all((folder / file).is_file() for file in self.files)


_HOTPOT = "http://curtis.ml.cmu.edu/datasets/hotpot/"
# Each one's sources, which are tried in turn.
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
            "https://github.com/lm-pub-quiz/BEAR/archive/", ("725b4e3139d0a5fdf914b0419ba744273dddc689.zip",), "BEAR"
        )
    ],
    "blimp": [
        Published(
            "https://github.com/alexwarstadt/blimp/archive/",
            ("3e56b06fcabca9b30822fc66435fca6b1aa40bb1.zip",),
            "data",
            ("*.jsonl",),
            "93e7675caabd9d0d81e7145ab25f59ae8a2528fb69c5394e6e52707b427c3397",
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
            "splits",
            ("mask.fasta", "sampled.fasta", "sequences.fasta"),
            "e6f26fc02e1158c97429c44a629e5a66a9eef6d5326b178aa4850233fbc5376a",
        ),
    ],
}


def locate(source: PathLike) -> Path:
    """The file or folder that a user means. One that is here wins over a data set of that name."""
    name = source.lower() if isinstance(source, str) else ""
    return Path(source) if name not in NAMED or Path(source).exists() else downloaded(name)


def downloaded(name: str) -> Path:
    folder = Path(os.environ.get("STAGEWISE_DATA") or user_cache_path("stagewise") / "data", name)
    if found := next((source for source in NAMED[name] if source.is_in(folder)), None):
        return found.place(folder)
    folder.mkdir(parents=True, exist_ok=True)
    failures = []
    with FileLock(folder / ".lock"):
        # An archive that was put there by hand is unpacked without asking any host.
        for source in sorted(NAMED[name], key=lambda source: not (folder / source.files[0]).is_file()):
            try:
                for file in (file for file in source.files if not (folder / file).is_file()):
                    _download(source.address, file, folder)
                if not source.is_in(folder):
                    _unpack(source, folder)
                return source.place(folder)
            except InputError as error:
                failures.append(str(error))
    raise InputError(". The second source failed too: ".join(failures))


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
    if suffix == ".parquet":
        return text[:4] == text[-4:] == b"PAR1"
    if suffix == ".fasta":
        return text.startswith(b">")  # the reader checks that the three files agree
    try:
        return isinstance(json.loads(text, object_hook=lambda _: None), list)
    except ValueError:
        return False


def _unpack(source: Published, folder: Path) -> None:
    archive = folder / source.files[0]
    with tempfile.TemporaryDirectory(".partial", dir=folder) as scratch:
        try:
            shutil.unpack_archive(archive, scratch)
            inside = min(Path(scratch).glob(f"**/{source.inside}"), key=lambda p: ("__MACOSX" in p.parts, len(p.parts)))
        except (shutil.ReadError, zipfile.BadZipFile, ValueError):
            raise InputError(
                f"{archive} is damaged, or has no {source.inside} folder. Delete it, and try again."
            ) from None
        if source.sha256 and checksum(inside, source.pinned) != source.sha256:
            raise InputError(
                f"{archive} does not hold the published data, by its checksum. Delete it, and try again. "
                "To use it all the same, unpack it and give the folder."
            )
        inside.rename(source.place(folder))


def checksum(folder: Path, patterns: tuple[str, ...]) -> str:
    files = sorted(file for pattern in patterns for file in folder.glob(pattern))
    return hashlib.sha256(b"".join(file.read_bytes() for file in files)).hexdigest()
