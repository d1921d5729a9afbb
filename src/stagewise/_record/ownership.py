"""Which of the files in a run folder are the run's own. A user may keep others there, and those are never touched."""

import shutil
from pathlib import Path

from stagewise._files import RECEIPT, add_to_receipt, check_folder_is_ours, is_our_report, is_ours
from stagewise._record.folder import FINISHED, LOGS, REPORT, RunFolder

# Earlier releases kept no receipts. They started a run, and saved a model, in files of these names.
_START_FILES = (
    "run.json",
    "items.parquet",
    "texts.parquet",
    "pairs.parquet",
    "kinds.json",
    "text.json",
    "general_loss.json",
    "own_text_loss.json",
)
_MODEL_FILES = (
    "config.json",
    "generation_config.json",
    "model.safetensors",
    "model-?????-of-?????.safetensors",
    "model.safetensors.index.json",
    "adapter_config.json",
    "adapter_model.safetensors",
    "adapter/README.md",
    "tokenizer.json",
    "tokenizer.model",
    "tokenizer_config.json",
    "special_tokens_map.json",
    "added_tokens.json",
    "chat_template.jinja",
    "vocab.json",
    "vocab.txt",
    "merges.txt",
    "configuration_*.py",
    "modeling_*.py",
    "tokenization_*.py",
)
# A model's files are saved within this many seconds of its weights. One that is newer was edited afterwards.
_SAVING_SECONDS = 60


def check_saved_models(folder: RunFolder) -> None:
    """Refuse to train on in a run folder, if saving the model at the end would replace a file of the user's."""
    names = ["model"]
    if folder.manifest.settings.get("lora"):
        names.append("adapter")
    has_saved = any(event["event"] == FINISHED for event in folder.events)
    for name in names:
        saved = folder.path / name
        if has_saved and saved.is_dir() and not (saved / RECEIPT).exists():
            add_to_receipt(saved, _saved_without_receipt(saved))
        check_folder_is_ours(saved)


def _saved_without_receipt(model: Path) -> list[Path]:
    """Return the files that an earlier release saved in a model's folder."""
    files = [path for path in model.iterdir() if _is_model_file(path)]
    weights = [path for path in files if path.suffix == ".safetensors"]
    if not weights:  # The user has deleted them, to free space.
        return files
    weights_saved_at = max(path.stat().st_mtime for path in weights)
    return [path for path in files if path.stat().st_mtime <= weights_saved_at + _SAVING_SECONDS]


def _is_model_file(path: Path) -> bool:
    return path.is_file() and any(path.match(pattern) for pattern in _MODEL_FILES)


def move_run_aside(folder: RunFolder) -> Path:
    """Move a monitor's run to a new folder beside its own, and return that. The user's files stay where they are."""
    new_folder = _free_folder_beside(folder.path)
    for path in _files_of_run(folder):
        target = new_folder / path.relative_to(folder.path)
        target.parent.mkdir(parents=True, exist_ok=True)
        shutil.move(path, target)
    for name in folder.table_names():
        _remove_if_empty(folder.path / name)
    return new_folder


def _free_folder_beside(path: Path) -> Path:
    """Return the first of PATH-earlier-1, PATH-earlier-2 and so on that does not exist."""
    number = 1
    while True:
        candidate = Path(f"{path.resolve()}-earlier-{number}")
        if not candidate.exists():
            return candidate
        number += 1


def _remove_if_empty(folder: Path) -> None:
    if folder.is_dir() and not folder.is_symlink() and not any(folder.iterdir()):
        folder.rmdir()


def _files_of_run(folder: RunFolder) -> list[Path]:
    """Return the files that the run itself wrote: those that it started with, its logs, its tables and its report."""
    if (folder.path / RECEIPT).exists():
        files = {path for path in folder.path.iterdir() if path.is_file() and is_ours(path)}
    else:
        files = {folder.path / name for name in _START_FILES}
    files.update(folder.path / name for name in ("run.json", *LOGS))
    files.update(folder.table_files())
    report = folder.path / REPORT
    if is_our_report(report):
        files.add(report)
    return sorted(path for path in files if path.exists())
