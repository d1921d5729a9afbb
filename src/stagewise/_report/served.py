"""The page of a served model."""

from stagewise._analysis.decision import Fitness, fitness_of
from stagewise._analysis.means import IS_RECALLED
from stagewise._analysis.recall import known_shares
from stagewise._analysis.served import NO_SPLIT, ServedAnalysis
from stagewise._data.corpus import TRAINED
from stagewise._report.figures import Figures, made_up_figures, recall_figures
from stagewise._report.figures_chart import shares_chart
from stagewise._report.fitness import FOR_FACTS, MAKES_UP, Ruling
from stagewise._report.glance import Table
from stagewise._report.page import Page, Section
from stagewise._report.replies import (
    MAX_ROWS,
    graded_sentences,
    makes_much_up,
    outside_sections,
    recall_phrases,
    regrading_sentence,
)


def served_page(run: ServedAnalysis) -> Page:
    """Return the page of a model that was asked through a server, and so has replies and no losses."""
    settings = run.history.manifest.settings
    about = f"{settings['model']} at {settings['endpoint']}"
    headline = f"The served model recalls {recall_phrases(run.result, run.history.folder.items())}"
    summary = [*graded_sentences(run.result), regrading_sentence(run.history), NO_SPLIT]
    sections = [_replies_section(run), *outside_sections(run.result)]
    shares = list(recall_figures(run.result).values())
    fitness = _fitness(run)
    ruled = FOR_FACTS.get(fitness, Ruling(headline))
    if makes_much_up(run.result) and fitness != "unfit":
        ruled = ruled.adding(MAKES_UP)
    return Page(
        about,
        headline,
        summary,
        sections,
        next_step="Read the replies that are not right, under “What the model said”.",
        fitness=fitness,
        conclusion=ruled.conclusion,
        reasons=ruled.reasons,
        figures=Figures([*shares, *made_up_figures(run.result)]),
        main_chart=shares_chart(Figures(shares)),
    )


def _fitness(run: ServedAnalysis) -> Fitness:
    """Return whether the model is fit to use. That is known only if the server answered every trained prompt."""
    recall = run.result.recall
    is_whole = TRAINED in recall and len(run.replies) == sum(run.questions.values())
    return fitness_of(known_shares({}, recall), trusted=is_whole, guessing=False)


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
