"""What to do next, after a run on facts."""

import shlex

from stagewise._analysis.decision import ENOUGH
from stagewise._analysis.facts import FactsAnalysis
from stagewise._data.corpus import QUESTIONS, TRAINED
from stagewise._record.folder import DIVERGED, FINISHED, UNFINISHED
from stagewise._report.facts.answer import has_too_little
from stagewise._report.replies import TO_DECLINE, makes_much_up

ALL_WELL = "Nothing here calls for a change. Try the model on real questions."
SEARCH_WINS = (
    "Consider keyword search in place of tuning: it answers at least as many of these questions, needs no training, "
    "and makes nothing up."
)
# By the cause of a disagreement between `correct` and `recalled`.
REMEDIES = {
    "runs_on": "End each training reply with the end-of-text token, and check that the whole reply carries loss.",
    "opening": (
        "Train for longer, with loss on the whole reply: the model can finish the right sentence, but does not "
        "start it."
    ),
    "tokens": (
        "Train on the prompt's tokens as they are when it stands alone, for example by starting each reply with a "
        "space."
    ),
}

# An unfit model is sent back to an earlier step if that recalled this much more than the last.
_CLEARLY_MORE_RECALL = 0.1
# With no forecast, the advice is to train this many times as long.
_TIMES_AS_LONG = 3
# If the commonest answer alone scores more than this, the other answers are called rare.
_DOMINANT_SHARE = 0.5


def advice(run: FactsAnalysis) -> list[str]:
    """Return what to do next, the most pressing first."""
    if run.result.status != FINISHED:
        return _on_the_model(run)
    sentences = _on_answering(run) if run.by_queries else _on_the_model(run)
    if run.search_wins:
        other_sentences = [sentence for sentence in sentences if sentence != ALL_WELL]
        return [SEARCH_WINS, *other_sentences]
    return sentences


def _on_answering(run: FactsAnalysis) -> list[str]:
    """Return the advice on a model that `teach` has taught some documents."""
    sentences = []
    if QUESTIONS not in run.known:
        sentences.append(
            "To learn how well it answers, write some questions and answers, and give them as --questions."
        )
    if run.known[TRAINED] < ENOUGH[TRAINED]:
        steps = 2 * run.history.steps[-1]
        sentences.append(f"Teach it again with --steps {steps}: it has not yet learned every statement.")
    elif run.fitness == "unfit":
        sentences.append(
            "Read the questions that it fails, and add their words to the documents: it finds a statement by its words."
        )
    folder = shlex.quote(str(run.history.path))
    sentences.append(f'Try it, and see the source of each reply, with: stagewise ask {folder} "YOUR QUESTION"')
    return sentences


def _on_the_model(run: FactsAnalysis) -> list[str]:
    """Return the advice that follows from the model's own figures."""
    origin = run.history.manifest.origin
    if run.result.status == DIVERGED:
        return ["Start again with a lower learning rate."]
    if has_too_little(run):
        return [
            "If the data has facts to learn, mark them as in [[Leeds]]. If it teaches a style or a task, test that."
        ]
    if origin.not_trained:
        return ["Give the monitor the text that you train on: leave its data out, or give your prompt_template."]
    if run.result.status == UNFINISHED:
        return _to_finish(run)
    if run.fitness == "unfit":
        sentences = [_to_learn(run)]
        if origin.too_few_facts:
            sentences.append(
                "These replies hold few facts. If they teach a style or a task, test that in place of recall."
            )
        return sentences
    improvements = _to_improve(run)
    return improvements or [ALL_WELL]


def _to_finish(run: FactsAnalysis) -> list[str]:
    """Return the advice on an unfinished run."""
    forecast = run.stages.forecast
    if forecast:
        sentences = [f"Let training finish: it should have the facts by about step {forecast.step:,}."]
    else:
        sentences = ["Let training finish."]
    command = run.history.manifest.made_by
    if command in ("run", "teach"):
        folder = shlex.quote(str(run.history.path))
        sentences.append(f"If it was interrupted, continue it with: stagewise {command} --resume --out {folder}")
    return sentences


def _to_learn(run: FactsAnalysis) -> str:
    """Return the advice on a model that does not recall enough of the trained facts."""
    for disagreement in run.findings.disagreements:
        has_remedy = disagreement.group == TRAINED and disagreement.cause in REMEDIES
        if has_remedy and run.result.groups[TRAINED].correct >= ENOUGH[TRAINED]:
            return REMEDIES[disagreement.cause]
    if len(run.history.steps) == 1:
        return (
            "Tune this model on the facts. If it is tuned already, check that these prompts are in the form that it "
            "was trained on."
        )
    best = run.best
    if best and best.recall > best.last_recall + _CLEARLY_MORE_RECALL:
        action = "Use the checkpoint of" if run.result.best_checkpoint else "Train again and stop at"
        return f"{action} step {best.step:,}, or lower the learning rate: recall was higher there than at the end."
    if run.stages.content_step is not None:
        return "Look at the facts that are still wrong, under “What the model said”, and train for a little longer."
    return _to_train_longer(run)


def _to_train_longer(run: FactsAnalysis) -> str:
    """Return the advice on a model that has not learned the content yet."""
    forecast = run.stages.forecast
    steps = forecast.high if forecast else _TIMES_AS_LONG * run.history.steps[-1]
    if run.history.manifest.made_by == "run":
        opening = f"Train for longer with --resume --steps {steps}"
    else:
        opening = f"Train for longer, to about {steps:,} steps"

    if forecast:
        return f"{opening}. At this pace the facts are learned by about step {forecast.step:,}."
    commonest = run.findings.commonest
    if commonest is not None and commonest > _DOMINANT_SHARE:
        return f"{opening}, and add more wordings of the facts with rare answers, which it now ignores."
    return f"{opening}, or raise the learning rate. Each fact needs many passes."


def _to_improve(run: FactsAnalysis) -> list[str]:
    """Return the advice on a model that recalls the trained facts. Empty if nothing calls for a change."""
    sentences = []
    if run.fitness == "untested":
        sentences.append(_to_test_other_wordings(run))
    elif run.fitness == "trained_wording":
        sentences.append(_to_learn_other_wordings(run))
    if makes_much_up(run.result):
        sentences.append(TO_DECLINE)
    if run.findings.loops:
        sentences.append(
            "To stop replies that repeat themselves, limit their length, or train on the wordings that you will use."
        )
    if run.best and run.best.step == 0:
        sentences.append("Use the model as it was before training, which recalls these facts as well.")
        return sentences
    return sentences + _to_train_differently(run)


def _to_test_other_wordings(run: FactsAnalysis) -> str:
    if run.recites:
        return "Probe questions too, with --questions or read_facts(questions=). `stagewise facts --draft` drafts some."
    return "Add a 'reworded' column with other ways to ask, to see whether the facts survive them."


def _to_learn_other_wordings(run: FactsAnalysis) -> str:
    if run.recites:
        return "Train on questions and answers as well: reciting a text does not teach a model to answer from it."
    misses = run.findings.misses
    if misses and misses.malformed > misses.wrong:
        return "Train on more kinds of wording: most reworded prompts that fail get no answer of the right kind."
    return "Train on several wordings of each fact: asked in other words, the model often gives a wrong answer."


def _to_train_differently(run: FactsAnalysis) -> list[str]:
    """Return how training could reach the same recall in fewer steps, or with less harm."""
    best = run.best
    high_costs = run.result.costs.high
    was_taught = run.history.manifest.made_by == "teach"
    sentences = []

    # `teach` lowers its learning rate towards its last step, so it cannot be stopped at another.
    if best and best.step != run.history.steps[-1] and not was_taught:
        action = "Use the checkpoint of" if run.result.best_checkpoint else "Next time, stop training at"
        sentences.append(f"{action} step {best.step:,}: it recalls as much as the last step or more.")

    if any(cost in high_costs for cost in ("general", "own_text", "forgetting")):
        if was_taught:
            sentences.append("To do less harm, lower the learning rate.")
        else:
            sentences.append("To do less harm, mix general text into the training data, or lower the learning rate.")
    if "blurting" in high_costs:
        sentences.append(
            "To stop the blurting, also train on replies about the same subjects that do not hold these answers."
        )

    # `teach` beat plain tuning only on sentences to complete, as docs/teach.md shows.
    teach_could_help = bool(high_costs) or run.fitness == "trained_wording"
    if teach_could_help and not was_taught and run.completes:
        sentences.append(
            "Or train with `stagewise teach`: on prompts like these it recalled more rewordings, with less harm."
        )
    return sentences
