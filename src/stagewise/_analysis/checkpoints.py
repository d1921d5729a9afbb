"""Which scanned checkpoints are not what their steps say: copies of others, or out of order."""

from typing import Any

import numpy as np

EQUALS_BASE = "base"
# Training moves away from where it began. A checkpoint this much further from there than the next is out of order.
RETREAT = 1.15
Probe = dict[str, Any]


def _astray(probes: list[Probe]) -> int | None:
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


def trusted(probes: list[Probe]) -> tuple[list[Probe], list[str]]:
    """The probes that can date the stages, and a sentence on each of the others."""
    if not all("digest" in probe for probe in probes):
        return probes, []
    kept: list[Probe] = []
    flags = []
    for probe in probes:
        if probe["digest"] == EQUALS_BASE or (kept and kept[0]["step"] == 0 and probe["digest"] == kept[0]["digest"]):
            flags.append(f"{probe['checkpoint']} is left out: these weights equal the base model.")
        elif kept and probe["digest"] == kept[-1]["digest"]:
            flags.append(f"{probe['checkpoint']} is left out: it is a duplicate of {kept[-1]['checkpoint']}.")
        else:
            kept.append(probe)
    while (place := _astray(kept)) is not None:
        flags.append(f"{kept.pop(place)['checkpoint']} is left out: its weights are out of order.")
    latest = {probe["digest"]: probe for probe in kept}
    for probe in kept:
        if (twin := latest[probe["digest"]]) is not probe:
            flags.append(f"{probe['checkpoint']} is left out: it is out of order, a duplicate of {twin['checkpoint']}.")
    return [probe for probe in kept if latest[probe["digest"]] is probe] or probes[:1], flags
