"""Find the scanned checkpoints that are not what their steps say: copies of others, or out of order."""

from typing import Literal, NamedTuple

import numpy as np

from stagewise._models.checkpoints import EQUALS_BASE
from stagewise._record.folder import Line

# Training moves away from where it began. A checkpoint this much further from there than the next is out of order.
RETREAT = 1.15
# Every distance is raised by this, so that one can be divided by another.
_LEAST_DISTANCE = 1e-30


class LeftOut(NamedTuple):
    """A checkpoint that is left out of the analysis. A duplicate's `twin` is the checkpoint that it equals."""

    checkpoint: str
    reason: Literal["equals_base", "duplicate", "out_of_order", "early_duplicate"]
    twin: str | None = None


def trusted_probes(probes: list[Line]) -> tuple[list[Line], list[LeftOut]]:
    """Return the probes that can date the stages, and the checkpoints of the others.

    Only a scan records digests of the weights. Without them every probe is kept, and with them at least the first.
    """
    if not all("digest" in probe for probe in probes):
        return probes, []
    kept, copies = _without_copies(probes)
    kept, out_of_order = _without_out_of_order(kept)
    kept, early_duplicates = _without_early_duplicates(kept)
    if not kept:
        kept = probes[:1]
    return kept, [*copies, *out_of_order, *early_duplicates]


def _without_copies(probes: list[Line]) -> tuple[list[Line], list[LeftOut]]:
    """Leave out each checkpoint that equals the base model, or the checkpoint before it."""
    kept: list[Line] = []
    left_out = []
    for probe in probes:
        if _equals_base(probe, kept):
            left_out.append(LeftOut(probe["checkpoint"], "equals_base"))
        elif kept and probe["digest"] == kept[-1]["digest"]:
            left_out.append(LeftOut(probe["checkpoint"], "duplicate", twin=kept[-1]["checkpoint"]))
        else:
            kept.append(probe)
    return kept, left_out


def _equals_base(probe: Line, earlier_probes: list[Line]) -> bool:
    """Return whether a checkpoint is marked as equal to the base model, or has the weights of step 0."""
    if probe["digest"] == EQUALS_BASE:
        return True
    if not earlier_probes:
        return False
    first = earlier_probes[0]
    return first["step"] == 0 and probe["digest"] == first["digest"]


def _without_out_of_order(probes: list[Line]) -> tuple[list[Line], list[LeftOut]]:
    """Leave out the checkpoint that fits worst between its neighbours, until all that remain fit."""
    kept = list(probes)
    left_out: list[LeftOut] = []
    while True:
        index = _most_out_of_order(kept)
        if index is None:
            return kept, left_out
        misfit = kept.pop(index)
        left_out.append(LeftOut(misfit["checkpoint"], "out_of_order"))


def _without_early_duplicates(probes: list[Line]) -> tuple[list[Line], list[LeftOut]]:
    """Of the checkpoints that have the same weights, leave out all but the latest."""
    latest_by_digest = {probe["digest"]: probe for probe in probes}
    kept = []
    left_out = []
    for probe in probes:
        latest = latest_by_digest[probe["digest"]]
        if latest is probe:
            kept.append(probe)
        else:
            left_out.append(LeftOut(probe["checkpoint"], "early_duplicate", twin=latest["checkpoint"]))
    return kept, left_out


def _most_out_of_order(probes: list[Line]) -> int | None:
    """Return the index of the checkpoint that fits worst between its neighbours, or None if all fit."""
    if len(probes) < 3:
        return None
    distances = _distances_between(probes)
    if distances is None:
        return None

    from_first = distances[0]
    # Step 0 is taken on trust. Another first checkpoint is misplaced if it lies nearer to the last than to the second.
    if probes[0]["step"] > 0 and from_first[1] > RETREAT * from_first[-1]:
        return 0
    retreats = from_first[1:-1] / from_first[2:]
    if retreats.max() <= RETREAT:
        return None
    return _blame_for_retreat(distances, earlier=int(retreats.argmax()) + 1)


def _distances_between(probes: list[Line]) -> np.ndarray | None:
    """Return the distance between every two checkpoints, as measured on the sketches of their weights.

    It is None if adapters are mixed with whole models, apart from a base model that comes first.
    """
    sketches = np.array([probe["sketch"] for probe in probes])
    is_adapter = [probe.get("adapter", False) for probe in probes]
    if any(is_adapter):
        if not all(is_adapter[1:]):
            return None
        if not is_adapter[0]:
            sketches[0] = 0  # The base is the adapter of zeros.
    distances = np.array([np.linalg.norm(sketches - sketch, axis=1) for sketch in sketches])
    return distances + _LEAST_DISTANCE


def _blame_for_retreat(distances: np.ndarray, earlier: int) -> int:
    """Return which is out of order of two neighbours, of which the later is much nearer to the start.

    It is the one without which the path is shorter. If the later is the last, it is blamed unless it lies further
    from the start than the checkpoint before both.
    """
    before = earlier - 1
    later = earlier + 1
    after = earlier + 2
    if after == len(distances):
        later_moves_on = distances[0, later] > distances[0, before]
        return earlier if later_moves_on else later
    path_without_earlier = distances[before, later] + distances[later, after]
    path_without_later = distances[before, earlier] + distances[earlier, after]
    return earlier if path_without_earlier < path_without_later else later
