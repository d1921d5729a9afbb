"""Find the judge that `--judge` names, and see that it can be had before any work is spent."""

from pathlib import Path

from stagewise._errors import InputError
from stagewise._grading.grades import DEFAULT_JUDGE, NO_MODEL
from stagewise._models.hub import first_line, is_gguf, read_json
from stagewise._paths import PathLike, is_address

_FILES = [f"*.{ending}" for ending in ("json", "safetensors", "jinja", "txt", "model")]


def judge_name(judge: PathLike | None) -> str:
    """Return the judge as a run folder records it. A folder has its whole path, so that it is found from anywhere."""
    name = "default" if judge is None else str(judge).strip()
    if name.lower() == "default":
        return DEFAULT_JUDGE
    if name.lower() == NO_MODEL:
        return NO_MODEL
    if not name:
        raise InputError("--judge is empty. Give a model's name or folder, or a server's address.")
    return str(Path(name).resolve()) if not is_address(name) and Path(name).exists() else name


def fetch_judge(name: str) -> str:
    """Return the folder of a judge's files. One that is in the hub's cache needs no network."""
    if Path(name).exists():
        if not (is_gguf(name) or _has_weights(name)):
            raise InputError(
                f"--judge {name} holds no model. Give a folder with a config.json and safetensors weights."
            )
        return name
    from huggingface_hub import errors, snapshot_download

    cause = "it has no safetensors weights"
    for local_files_only in (True, False):
        try:
            place = snapshot_download(
                name, allow_patterns=_FILES, ignore_patterns=["*/*"], local_files_only=local_files_only
            )
        except (OSError, ValueError, errors.HfHubHTTPError) as error:
            cause = first_line(error)
            continue
        if _has_weights(place):
            return place
    raise InputError(
        f"The judge {name}, which grades the replies, cannot be downloaded. Check the name, and that the hub can be "
        f"reached. With no network, run `hf download {name} --local-dir judge` on another machine, copy that folder "
        f"here, and give --judge judge. Or give --judge {NO_MODEL}, which fails right replies that are in other "
        f"words. `stagewise run --model tiny --judge {NO_MODEL}` needs no download at all. ({cause})"
    )


def _has_weights(place: str) -> bool:
    folder = Path(place)
    return any(folder.glob("*config.json")) and any(folder.glob("*.safetensors")) and any(folder.glob("tokenizer*"))


def classifier_labels(place: str) -> dict[int, str] | None:
    """Return the labels of a model that classifies texts, or None if it is a model of another sort."""
    config = {} if is_gguf(place) else read_json(place, "config.json")
    if any(name.endswith("ForSequenceClassification") for name in config.get("architectures") or ()):
        return dict(config.get("id2label") or {})
    return None
