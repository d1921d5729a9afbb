"""The page of a served model."""

from stagewise._analysis.means import IS_RECALLED
from stagewise._analysis.served import NO_SPLIT, ServedAnalysis
from stagewise._report.page import Page, Section, Table
from stagewise._report.replies import MAX_ROWS, graded_sentences, outside_sections, recall_phrases, regrading_sentence


def served_page(run: ServedAnalysis) -> Page:
    """Return the page of a model that was asked through a server, and so has replies and no losses."""
    settings = run.history.manifest.settings
    about = f"{settings['model']} at {settings['endpoint']}"
    headline = f"The served model recalls {recall_phrases(run.result, run.history.folder.items())}"
    summary = [*graded_sentences(run.result), regrading_sentence(run.history), NO_SPLIT]
    sections = [_replies_section(run), *outside_sections(run.result)]
    return Page(about, headline, summary, sections)


def _replies_section(run: ServedAnalysis) -> Section:
    shown = run.replies.sort(IS_RECALLED, maintain_order=True).head(MAX_ROWS)
    rows = []
    for row in shown.iter_rows(named=True):
        answers = " or ".join(row["answers"])
        rows.append([row["prompt"], answers, row["group"], row["reply"], row["grade"], row["reason"]])
    text = ["The replies that are not right come first."]
    if len(shown) < len(run.replies):
        text.append(f"This shows {len(shown):,} of {len(run.replies):,}. The run folder holds them all.")
    table = Table(["prompt", "answer", "group", "reply", "grade", "reason"], rows)
    return Section("What the model said", text, tables=[table])
