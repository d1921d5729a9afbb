"""From a run folder on facts to its page and its result."""

from dataclasses import dataclass
from pathlib import Path

from stagewise._data.facts import GROUPS, TRAINED
from stagewise._record.folder import RunFolder
from stagewise._record.means import Means
from stagewise._record.stored_facts import stored_kinds
from stagewise._report.facts.findings import gather
from stagewise._report.facts.page import facts_page
from stagewise._report.results import Drawn, Result, common
from stagewise._words import percent


@dataclass(frozen=True)
class FactsResult(Result):
    """`groups` holds the last probe's means."""

    groups: dict[str, Means]


def draw_facts(folder: RunFolder, report: Path) -> Drawn:
    run = gather(folder)
    page, after = facts_page(run, stored_kinds(folder)), run.after
    return Drawn(
        page,
        FactsResult(**common(folder, report, page, run.stages, run.manifest["data"]["notes"]), groups=after),
        run.curves("group", group=TRAINED),
        {f"{group} correct": percent(after[group].correct) for group in GROUPS if group in after},
        frozenset(run.sample.filter(group=TRAINED)["prompt"]),
        run.last,
        run.flags,
    )
