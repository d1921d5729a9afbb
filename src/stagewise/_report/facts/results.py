"""From a run folder on facts to its page and its result."""

from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any

from stagewise._analysis.facts import gather
from stagewise._analysis.means import Means
from stagewise._analysis.results import Drawn, Result, common
from stagewise._data.facts import GROUPS, TRAINED
from stagewise._record.folder import RunFolder
from stagewise._record.pairs import PairMeans
from stagewise._report.facts.page import facts_page
from stagewise._report.pairs import Pairs
from stagewise._report.reproduction import Kept, reproduction
from stagewise._stages.finder import Stages
from stagewise._words import percent


@dataclass(frozen=True)
class FactsResult(Result):
    """The last probe's means by `groups`, its shares of minimal `pairs` by field, and steering's `decisions`."""

    groups: dict[str, Means]
    pairs: dict[str, PairMeans]
    decisions: tuple[dict[str, Any], ...]


@dataclass(frozen=True)
class ReproductionResult(FactsResult):
    """The answers with each band `kept`, and the stages of the run that reads `from_pad`, if there is one."""

    kept: tuple[Kept, ...]
    from_pad: Stages | None


def draw_facts(folder: RunFolder, report: Path) -> Drawn:
    run = gather(folder)
    pairs = Pairs(folder, run.probes) if "pairs" in run.manifest else None
    page, after = facts_page(run, folder, pairs), run.after
    added = reproduction(folder, run) if "experiment" in run.manifest else None
    if added:
        stages, *rest = page.sections
        page = replace(page, summary=[*page.summary, *added.summary], sections=[stages, *added.sections, *rest])
    fields = common(folder, report, page, run.stages, run.manifest["data"]["notes"])
    fields |= {"groups": after, "pairs": pairs.last if pairs else {}, "decisions": tuple(run.decisions)}
    return Drawn(
        page,
        ReproductionResult(**fields, kept=added.kept, from_pad=added.from_pad) if added else FactsResult(**fields),
        run.curves("group", group=TRAINED),
        {f"{group} correct": percent(after[group].correct) for group in GROUPS if group in after},
        frozenset(run.sample.filter(group=TRAINED)["prompt"]),
        run.last,
        run.flags,
    )
