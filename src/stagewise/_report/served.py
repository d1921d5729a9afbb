"""The page of a served model."""

from stagewise._analysis.means import IS_RECALLED
from stagewise._analysis.served import NO_SPLIT, Recall, ServedAnalysis
from stagewise._report.means import noun_of
from stagewise._report.page import Page, Section, Table
from stagewise._words import count, percent

MAX_ROWS = 2000


def recall_sentence(groups: dict[str, Recall]) -> str:
    shares = (f"{percent(recall.recalled)} of {count(recall.items, noun_of(name))}" for name, recall in groups.items())
    return f"The served model recalls {', '.join(shares)}"


def served_page(run: ServedAnalysis) -> Page:
    settings, missed = run.history.manifest.settings, run.last.filter(~IS_RECALLED).head(MAX_ROWS)
    rows = [[p, " or ".join(a), g, r] for p, a, g, r in missed.select("prompt", "answers", "group", "reply").rows()]
    sections = [Section("Facts that are not recalled", tables=[Table(["prompt", "answer", "group", "reply"], rows)])]
    about = f"{settings['model']} at {settings['endpoint']}"
    return Page(about, recall_sentence(run.result.groups), [NO_SPLIT], sections if rows else [])
