"""Tell whether a model's files are still those that were measured. A model that has been moved away is not checked."""

from dataclasses import replace
from pathlib import Path

from stagewise._analysis.evidence import Evidence
from stagewise._files import foreign_files, is_listed
from stagewise._models.checkpoints import checkpoint_at

_MODEL_CARD = "README.md"


def flag_if_changed_on_disk(evidence: Evidence) -> Evidence:
    """Return the evidence, with a flaw if its model has changed since it was measured.

    This reads the weights, so only the gate calls it.
    """
    path = evidence.path
    if evidence.flaw or path is None or not path.exists():
        return evidence
    if evidence.version is not None:
        checkpoint_on_disk = checkpoint_at(str(path), 0)
        if checkpoint_on_disk.version == evidence.version:
            return evidence
        return replace(evidence, flaw="Its files have changed since the scan. Scan it again.")

    changed_files = _changed_since_saved(path)
    if not changed_files:
        return evidence
    flaw = (
        f"{changed_files[0].name} has changed since the run saved it. "
        "Measure the model as it is now with `stagewise report BASE MODEL --data DATA`."
    )
    return replace(evidence, flaw=flaw)


def _changed_since_saved(model: Path) -> list[Path]:
    """Return the files that we saved in a model's folder, that bear on its replies, and that have changed."""
    return [file for file in foreign_files(model) if is_listed(file) and file.name != _MODEL_CARD]
