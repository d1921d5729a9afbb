"""The main figures of a run on facts."""

from stagewise._analysis.facts import FactsAnalysis
from stagewise._data.corpus import QUESTIONS, REWORDED, TRAINED
from stagewise._report.figures import (
    Figure,
    Figures,
    before_label,
    cost_figures,
    made_up_figures,
    recall_figures,
    recall_flag,
    share_figure,
)

# For a group that was not asked, and whose true text the model was started on.
_COMPLETION_LABELS = {
    TRAINED: "Facts completed, as trained",
    REWORDED: "Facts completed, in other words",
    QUESTIONS: "Answers completed",
}


def facts_figures(run: FactsAnalysis) -> Figures:
    """Return the right answers, the made-up ones and the costs."""
    made_up = made_up_figures(run.result, run.graded_earlier)
    figures = [*answer_figures(run), *made_up, *cost_figures(run.result.costs)]
    return Figures(figures, before_label(run.history.steps))


def answer_figures(run: FactsAnalysis) -> list[Figure]:
    """Return each group's share of right answers, and that of any keyword search."""
    by_group = recall_figures(run.result, run.graded_earlier)
    if run.by_queries and QUESTIONS in by_group:
        by_group.pop(TRAINED, None)  # Queries like the trained ones say little.

    figures = []
    for group in _COMPLETION_LABELS:
        if group in by_group:
            figures.append(by_group[group])
        elif group in run.result.groups and group not in run.result.recall:
            figures.append(_completion_figure(run, group))
    search = run.result.search
    if search:
        figures.append(share_figure("Right by keyword search alone", search.recalled, search.items, "prompt"))
    return figures


def _completion_figure(run: FactsAnalysis, group: str) -> Figure:
    means = run.result.groups[group]
    label = "Facts recited from the documents" if run.recites and group == TRAINED else _COMPLETION_LABELS[group]
    before = run.before[group].correct if len(run.history.steps) > 1 else None
    return share_figure(label, means.correct, means.items, "fact", before, recall_flag(group, means.correct))
