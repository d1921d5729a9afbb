"""Gather the evidence for `--require` from a run, a comparison or a score."""

import shlex
from collections.abc import Mapping
from dataclasses import replace
from pathlib import Path

from stagewise._analysis.comparison import ComparisonAnalysis
from stagewise._analysis.evidence import Evidence
from stagewise._analysis.facts import FactsAnalysis
from stagewise._analysis.means import Means
from stagewise._analysis.recall import Graded
from stagewise._analysis.results import Analysis, History
from stagewise._analysis.served import ServedAnalysis
from stagewise._data.corpus import TRAINED, UNSEEN
from stagewise._grading.grades import WORD_MATCHING
from stagewise._record.folder import DIVERGED, UNFINISHED

RECITED = "recited"
_ASK_AGAIN = "Ask the model again."


def evidence_of_replies(model: str, graded: Graded, questions: Mapping[str, int], remedy: str = _ASK_AGAIN) -> Evidence:
    """Return the evidence in one model's graded replies.

    Args:
        model: The name of the model that replied.
        graded: The figures of its replies.
        questions: By group, how many questions should have been asked.
        remedy: How to get the replies that are missing.
    """
    values = {group: recall.recalled for group, recall in graded.recall.items()}
    gaps = _gaps_in_recall(graded, questions, remedy)

    if graded.declined and graded.judge != WORD_MATCHING:
        values["declined"] = graded.declined.value
        answerable_gaps = [gap for group, gap in gaps.items() if group != UNSEEN]
        if graded.unanswered and graded.unanswered.count:
            answerable_gaps.append(f"Replies that never came to an answer: {graded.unanswered.count:,}. {remedy}")
        if answerable_gaps:
            gaps["declined"] = answerable_gaps[0]

    made_up = graded.made_up
    if made_up:
        values["made_up"] = made_up.value
        empty_replies = len(made_up.replies) - made_up.items
        if empty_replies:
            gaps["made_up"] = (
                f"Of {len(made_up.replies):,} questions outside the data, {empty_replies:,} got an empty reply, "
                "which neither answers nor declines. Check that the model is asked as it was trained."
            )
    return Evidence(model, values=values, gaps=gaps)


def _gaps_in_recall(graded: Graded, questions: Mapping[str, int], remedy: str) -> dict[str, str]:
    """Return a message for each group that has fewer replies than questions."""
    gaps = {}
    for group, prompts in questions.items():
        replies = graded.recall[group].items if group in graded.recall else 0
        if replies < prompts:
            gaps[group] = f"Of {prompts:,} prompts, {prompts - replies:,} were not asked or not answered. {remedy}"
    return gaps


def with_recited(evidence: Evidence, trained: Means | None, facts: int, remedy: str = _ASK_AGAIN) -> Evidence:
    """Return the evidence, with the share of the trained facts that are correct.

    Args:
        evidence: What is known of the model so far.
        trained: The means over the trained facts that were scored, or None if there are none.
        facts: How many trained facts should have been scored.
        remedy: How to get the scores that are missing.
    """
    if trained is None:
        return evidence
    gaps = dict(evidence.gaps)
    if trained.items < facts:
        gaps[RECITED] = f"Of {facts:,} facts, {facts - trained.items:,} were not scored. {remedy}"
    return replace(evidence, values=evidence.values | {RECITED: trained.correct}, gaps=gaps)


def evidence_of_run(run: Analysis) -> Evidence:
    """Return the evidence on the model that a run ended with."""
    history = run.history
    model, step = _last_model(history)
    if isinstance(run, FactsAnalysis):
        evidence = _evidence_of_facts(model, run)
    elif isinstance(run, ServedAnalysis):
        evidence = evidence_of_replies(model, run.result, run.questions)
    else:
        evidence = Evidence(model)
    version = history.ending.get("version_to_ship")
    return replace(evidence, step=step, flaw=_flaw(history), path=_path_of_last_model(history), version=version)


def _evidence_of_facts(model: str, run: FactsAnalysis) -> Evidence:
    """Return the evidence in the last probe of a run on facts: its replies, its scored facts and its costs."""
    remedy = _how_to_measure_whole(run.history)
    evidence = evidence_of_replies(model, run.result, run.questions, remedy)
    trained_facts = run.history.folder.items().filter(group=TRAINED)
    evidence = with_recited(evidence, run.result.groups[TRAINED], len(trained_facts), remedy)
    return replace(evidence, values=evidence.values | run.result.costs.measured)


def evidence_of_comparison(comparison: ComparisonAnalysis) -> tuple[Evidence, ...]:
    """Return the evidence on every seed, or else on the last run.

    A last run with no costs of its own has those against the first run.
    """
    runs = list(comparison.runs.values())
    if comparison.seeds:
        return tuple(evidence_of_run(run) for run in runs)

    last_run = runs[-1]
    last = evidence_of_run(last_run)
    if isinstance(last_run, FactsAnalysis) and last_run.result.costs.measured:
        return (last,)

    costs = comparison.costs.measured
    first = evidence_of_run(runs[0])
    if first.flaw:
        gap = f"Costs count from {first.name}, which was not measured. {first.flaw}"
        return (replace(last, gaps=last.gaps | dict.fromkeys(costs, gap)),)
    return (replace(last, values=last.values | costs),)


def _last_model(history: History) -> tuple[str, int | None]:
    """Return the name of the model that a run ended with, and its step if the name does not tell it."""
    settings = history.manifest.settings
    if history.manifest.source == "served":
        return f"{settings['model']} at {settings['endpoint']}", None
    if "model_to_ship" in history.ending:
        return history.ending["model_to_ship"], None
    if history.manifest.made_by == "scan":  # It is unfinished, or an earlier release made it.
        return f"the last checkpoint of {settings['model']}", None

    step = max(history.steps[-1], history.ending.get("step", 0))
    if history.manifest.made_by == "monitor":
        return f"the model that {history.path} watched", step
    return str(_path_of_last_model(history)), step


def _path_of_last_model(history: History) -> Path | None:
    """Return where the model that a run ended with lies, or None if the run does not know."""
    if "path_to_ship" in history.ending:
        return Path(history.ending["path_to_ship"])
    if history.manifest.made_by in ("scan", "monitor"):
        return None
    # The probes scored the adapter on its base. Merging it into model/ can change the rounding.
    if history.manifest.settings.get("lora"):
        return history.path / "adapter"
    return history.path / "model"


def _flaw(history: History) -> str | None:
    """Return why the last trusted probe is not of the model that the run ended with, or None if it is."""
    last_probe = history.probes[-1]
    if history.status == DIVERGED:
        return f"Training diverged at step {history.diverged_at:,}. Start a new run with a lower --lr."
    if history.status == UNFINISHED:
        return f"The run is unfinished, and its last probe is at step {last_probe['step']:,}. {_how_to_finish(history)}"

    if history.missed_model and history.manifest.made_by == "scan":
        return (
            f"The scan left it out, and its figures are those of {last_probe.get('checkpoint')}. "
            "Check that it is whole, and measure it with `stagewise report BASE MODEL --data DATA`."
        )
    if history.missed_model:
        return f"The trainer loaded it in place of the last step's model. {_how_to_score(history)}"
    if last_probe["step"] != history.ending["step"]:
        return f"The last probe is at step {last_probe['step']:,}. {_how_to_score(history)}"
    return None


def _quoted_folder(history: History) -> str:
    return shlex.quote(str(history.path))


def _how_to_finish(history: History) -> str:
    made_by = history.manifest.made_by
    if made_by in ("run", "teach"):
        return f"Finish it with `stagewise {made_by} --resume --out {_quoted_folder(history)}`."
    if made_by == "monitor":
        return f"Training is going on, or it ended without a last probe. {_how_to_score(history)}"
    return "Repeat the command that started it."


def _how_to_score(history: History) -> str:
    return f"Measure the saved model with `stagewise report BASE MODEL --data {_quoted_folder(history)}`."


def _how_to_measure_whole(history: History) -> str:
    if history.manifest.made_by == "monitor" and history.manifest.settings.get("budget") is not None:
        return f"{_how_to_score(history)} Or give the monitor budget=None, so that its last probe covers every fact."
    return _how_to_score(history)
