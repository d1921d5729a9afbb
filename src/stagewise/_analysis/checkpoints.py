"""Which scanned checkpoints are not what their steps say: copies of others, or out of order."""

from typing import Literal, NamedTuple

import numpy as np

from stagewise._models.checkpoints import EQUALS_BASE
from stagewise._record.folder import Line

# Training moves away from where it began. A checkpoint this much further from there than the next is out of order.
RETREAT = 1.15


class LeftOut(NamedTuple):
    checkpoint: str
    reason: Literal["equals_base", "duplicate", "out_of_order", "early_duplicate"]
    twin: str | None = None


def _astray(probes: list[Line]) -> int | None:
    """The place of the checkpoint that least fits between its neighbours, if one does not."""
    if len(probes) < 3:
        return None
    points = np.array([probe["sketch"] for probe in probes])
    if any(probe.get("adapter") for probe in probes):
        if not all(probe.get("adapter") for probe in probes[1:]):
            return None
        points[0] *= probes[0].get("adapter", False)  # the base is the adapter of zeros
    apart = np.array([np.linalg.norm(points - point, axis=1) for point in points]) + 1e-30
    # Step 0 is taken on trust. Another first checkpoint is astray if it lies nearer to the last than to the second.
    if probes[0]["step"] > 0 and apart[0, 1] > RETREAT * apart[0, -1]:
        return 0
    retreats = apart[0, 1:-1] / apart[0, 2:]
    if retreats.max() <= RETREAT:
        return None
    # Of the two, blame the one without which the path is shorter.
    i = int(retreats.argmax()) + 1
    if i + 2 == len(probes):
        return i if apart[0, i + 1] > apart[0, i - 1] else i + 1
    return i if apart[i - 1, i + 1] + apart[i + 1, i + 2] < apart[i - 1, i] + apart[i, i + 2] else i + 1


def trusted(probes: list[Line]) -> tuple[list[Line], list[LeftOut]]:
    """The probes that can date the stages, and the others."""
    if not all("digest" in probe for probe in probes):
        return probes, []
    kept: list[Line] = []
    left_out = []
    for probe in probes:
        if probe["digest"] == EQUALS_BASE or (kept and kept[0]["step"] == 0 and probe["digest"] == kept[0]["digest"]):
            left_out.append(LeftOut(probe["checkpoint"], "equals_base"))
        elif kept and probe["digest"] == kept[-1]["digest"]:
            left_out.append(LeftOut(probe["checkpoint"], "duplicate", kept[-1]["checkpoint"]))
        else:
            kept.append(probe)
    while (place := _astray(kept)) is not None:
        left_out.append(LeftOut(kept.pop(place)["checkpoint"], "out_of_order"))
    latest = {probe["digest"]: probe for probe in kept}
    for probe in kept:
        if (twin := latest[probe["digest"]]) is not probe:
            left_out.append(LeftOut(probe["checkpoint"], "early_duplicate", twin["checkpoint"]))
    return [probe for probe in kept if latest[probe["digest"]] is probe] or probes[:1], left_out
