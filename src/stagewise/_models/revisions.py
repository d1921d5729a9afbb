"""List the revisions of a hub model that are checkpoints of its training."""

import re
from collections import defaultdict
from fnmatch import fnmatchcase
from typing import NamedTuple

from stagewise._errors import InputError
from stagewise._models.hub import NETWORK_ADVICE, first_line
from stagewise._models.step_names import before_step, labelled_step
from stagewise._phrasing import quote_first_few

_STAGE = re.compile(r"stage[-_]?(?P<number>\d+)", re.IGNORECASE)
_PATTERN_CHARACTERS = frozenset("*?[")


class HubRevision(NamedTuple):
    """A branch or a tag whose name, `ref`, gives a step, and the `commit` that it stands at."""

    step: int
    ref: str
    commit: str


def is_one_revision(wanted: str) -> bool:
    """Return whether `--revision` names a single revision, and is neither a list nor a pattern."""
    return "," not in wanted and _PATTERN_CHARACTERS.isdisjoint(wanted)


def revisions_with_steps(name: str, wanted: str | None) -> list[HubRevision]:
    """Return a hub model's revisions that name a step, with their steps counted on through the stages of training.

    `wanted` holds names or patterns, between commas. Without it, every revision is wanted.
    """
    patterns = [part.strip() for part in (wanted or "*").split(",")]
    commits = _commits_by_ref(name)
    # Revisions whose names are alike up to the step make one series.
    series_by_prefix = defaultdict(list)
    for ref, commit in commits.items():
        step = labelled_step(ref)
        if step is not None and any(fnmatchcase(ref, pattern) for pattern in patterns):
            series_by_prefix[before_step(ref)].append(HubRevision(step, ref, commit))
    if wanted and not series_by_prefix:
        raise InputError(
            f"No revision of {name} fits --revision {wanted} and names a step. It has {quote_first_few(list(commits))}."
        )
    return _end_to_end(_ordered_series(name, series_by_prefix))


def _commits_by_ref(name: str) -> dict[str, str]:
    """Return the commit of each branch and tag of a hub model."""
    from huggingface_hub import list_repo_refs

    try:
        refs = list_repo_refs(name)
    except Exception as error:  # Its HTTP client's own errors pass through.
        raise InputError(
            f"{name} is no folder, and its revisions cannot be listed. {NETWORK_ADVICE}. ({first_line(error)})"
        ) from None
    return {ref.name: ref.target_commit for ref in (*refs.branches, *refs.tags)}


def _ordered_series(name: str, series_by_prefix: dict[str, list[HubRevision]]) -> list[list[HubRevision]]:
    """Return the series in the order of their stages. If there are several, each must be a stage of its own."""
    if len(series_by_prefix) <= 1:
        return list(series_by_prefix.values())
    series_by_stage = {}
    for prefix, series in series_by_prefix.items():
        match = _STAGE.match(prefix)
        if match:
            series_by_stage[int(match["number"])] = series
    if len(series_by_stage) < len(series_by_prefix):
        raise InputError(
            f"The revisions of {name} lie in several series, which start with "
            f"{quote_first_few(sorted(series_by_prefix))}. "
            f"Choose among them, as in --revision '{max(series_by_prefix)}step*'."
        )
    return [series_by_stage[stage] for stage in sorted(series_by_stage)]


def _end_to_end(stages: list[list[HubRevision]]) -> list[HubRevision]:
    """Return the revisions of all stages, on one count of steps.

    OLMo counts its steps anew in each stage, so such a stage goes on from the end of the one before.
    """
    revisions: list[HubRevision] = []
    for stage in stages:
        steps_before = max((revision.step for revision in revisions), default=0)
        counts_anew = min(revision.step for revision in stage) <= steps_before
        offset = steps_before if counts_anew else 0
        revisions += [revision._replace(step=revision.step + offset) for revision in stage]
    return revisions
