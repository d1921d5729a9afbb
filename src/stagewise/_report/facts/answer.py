"""What a reader needs first: what was learned, what it cost, whether the model is fit to use, and what to do next."""

from collections.abc import Iterator
from pathlib import PurePath
from shlex import quote

from stagewise._analysis.decision import ENOUGH
from stagewise._analysis.facts import FactsAnalysis
from stagewise._data.corpus import QUESTIONS, REWORDED, TRAINED, UNSEEN
from stagewise._phrasing import count, nats, percent
from stagewise._record.folder import DIVERGED, UNFINISHED
from stagewise._report.costs import cost_sentences
from stagewise._report.means import noun_of
from stagewise._report.replies import TO_DECLINE, counted_questions, makes_much_up, outside_sentence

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
_OF_DOCUMENTS = {
    "unfit": f"Do not use this model for these documents: it recites under {percent(ENOUGH[TRAINED])} of their facts.",
    "trained_wording": (
        "Do not use this model to answer questions: it can recite the documents, but answers under "
        f"{percent(ENOUGH[QUESTIONS])} of the questions on them."
    ),
    "untested": "This model can recite the documents. That does not show that it can answer questions on them.",
    "fit": "This model is fit to use: it recites the documents, and answers questions on them.",
}
HARMED = " Do not use it for other tasks without a test, since tuning has harmed it."
ALL_WELL = "Nothing here calls for a change. Try the model on real questions."


def headline(run: FactsAnalysis) -> str:
    known = run.known
    history = run.history
    was_asked = TRAINED in run.result.recall
    verb = "recalls" if was_asked else "recites" if run.recites else "completes"
    said = f"model {verb} {percent(known[TRAINED])} of the trained facts"
    if REWORDED in known:
        said += f", and {percent(known[REWORDED])} when they are reworded"
    if QUESTIONS in known:
        said += f", and answers {percent(known[QUESTIONS])} of the questions"
    if run.findings.commonest is not None and run.findings.commonest >= ENOUGH[TRAINED]:
        said = "model does little better than always giving the commonest answer"
    if history.status == UNFINISHED:
        return f"Unfinished: at step {history.steps[-1]:,} the {said}"
    if history.status == DIVERGED:
        return f"Training diverged: at step {history.steps[-1]:,} the {said}"
    return "This data holds too few facts for a verdict" if _has_too_little(run) else f"The {said}"


def _has_too_little(run: FactsAnalysis) -> bool:
    """Whether the data has neither questions that were asked, nor enough facts to go by."""
    return run.history.manifest.origin.too_few_facts and TRAINED not in run.result.recall


def answer(run: FactsAnalysis) -> dict[str, str]:
    before = run.graded_before if len(run.history.steps) > 1 else None
    parts = {
        "Fit to use?": _fitness(run),
        "What it learned": " ".join(_learned(run)),
        "Outside its data": outside_sentence(run.result, before),
        "What it cost": _cost(run),
    }
    return {label: text for label, text in parts.items() if text}


def _share(run: FactsAnalysis, group: str) -> str:
    facts = len(run.history.folder.items().filter(group=group))
    if group in run.result.recall:
        every = run.questions[group]
        measured = run.result.recall[group].items
        first = run.graded_before.recall.get(group)
        start = first.recalled if first else None
        counted = counted_questions(group, every, facts)
        verb = "answered correctly" if group == QUESTIONS else "recalled"
    else:
        every = facts
        measured = run.result.groups[group].items
        start = run.before[group].correct
        counted = count(facts, noun_of(group))
        verb = "recited after the text before them" if run.recites and group != QUESTIONS else "completed correctly"

    steps = run.history.steps
    sentence = f"Of {counted}, {percent(run.known[group])} are {verb}"
    if len(steps) > 1 and start is not None:
        when = "before training" if steps[0] == 0 else f"at step {steps[0]:,}"
        sentence += f" ({percent(start)} {when})"
    if measured < every:
        sentence += f", going by a sample of {measured:,}"
    return sentence + "."


def _learned(run: FactsAnalysis) -> Iterator[str]:
    yield _share(run, TRAINED)
    if run.findings.commonest is not None:
        yield f"Always giving the commonest answer would score {percent(run.findings.commonest)}."
    if run.stages.verdict == "form_only":
        yield "It has learned what an answer looks like, but mostly not which one is right."
    yield from (_share(run, group) for group in (REWORDED, QUESTIONS, UNSEEN) if group in run.known)
    if loops := run.findings.loops:
        yield f"Of the replies that state their fact, {loops.replies:,} repeat themselves, as in {loops.example!r}."
    if run.findings.makes_answers_up:
        yield "It makes answers up for facts that it was not taught."


def _cost(run: FactsAnalysis) -> str:
    if run.result.costs.measured:
        return cost_sentences(run.result.costs)
    if run.history.manifest.settings.get("model") == "tiny":
        return "There is no cost to measure, since the model was trained from scratch."
    if run.history.manifest.made_by == "scan" and (run.history.steps[0] or len(run.history.steps) == 1):
        general = list(run.result.measures.get("general_loss", {}).values())
        since = (
            f" Since the first checkpoint, loss on general text went from {nats(general[0])} to {nats(general[-1])}."
            if general[1:]
            else ""
        )
        return "The whole cost was not measured, since that needs the model before training." + since
    return "The cost was not measured at this step."


def _fitness(run: FactsAnalysis) -> str:
    if run.fitness == "unknown":
        if _has_too_little(run):
            return "This run cannot tell whether the model is fit to use, since facts are too small a part of its data."
        if run.history.manifest.origin.not_trained:
            return "This run cannot tell whether the model is fit to use: it asked in other words than were trained."
        return "Do not use this model: training " + (
            "diverged." if run.result.status == DIVERGED else "has not finished."
        )
    said = {
        "unfit": (
            f"Do not use this model for these facts: it recalls under {percent(ENOUGH[TRAINED])} of them, even in "
            "the trained wording."
        ),
        "trained_wording": (
            "Use this model only where prompts are worded as in training: with other wordings it recalls under "
            f"{percent(ENOUGH[REWORDED])}."
        ),
        "untested": (
            "This model is fit to use for prompts that are worded as in training. Other wordings were not tested."
        ),
        "fit": "This model is fit to use for these facts, also when they are asked in other words.",
    }[run.fitness]
    said = _OF_DOCUMENTS.get(run.fitness, said) if run.recites else said
    if run.findings.commonest is not None:
        return "Do not use this model for these facts: it does little better than always giving the commonest answer."
    if makes_much_up(run.result) and run.fitness != "unfit":
        said += " Keep other questions away from it, since it makes answers up."
    return said + (HARMED if run.result.costs.high else "")


def best_reason(run: FactsAnalysis) -> str:
    if (best := run.best) is None:
        return "No step is named, since replies were generated at fewer than two steps, or none recalled a fact."
    where = f"Step {best.step:,}" + (f" ({PurePath(name).name})" if (name := run.result.best_checkpoint) else "")
    wordings = " (the mean of trained and reworded)" if REWORDED in run.known else ""
    recall = f"it recalls {percent(best.recall)} of {count(best.items, 'sampled prompt')}{wordings}"
    opening = f"{where} is the best of the {best.among} steps at which replies were generated: {recall}"
    if best.step == run.history.steps[-1]:
        return opening + "."
    if best.general is None or best.last_general is None:
        return f"{opening}, against {percent(best.last_recall)} at the end."
    return (
        f"{opening}, with a general loss of {nats(best.general)}, against {percent(best.last_recall)} and "
        f"{nats(best.last_general)} at the end."
    )


def advice(run: FactsAnalysis) -> Iterator[str]:
    if run.result.status == DIVERGED:
        yield "Start again with a lower learning rate."
    elif _has_too_little(run):
        yield "If the data has facts to learn, mark them as in [[Leeds]]. If it teaches a style or a task, test that."
    elif run.history.manifest.origin.not_trained:
        yield "Give the monitor the text that you train on: leave its data out, or give your prompt_template."
    elif run.result.status == UNFINISHED:
        ahead = run.stages.forecast
        yield "Let training finish" + (f": it should have the facts by about step {ahead.step:,}." if ahead else ".")
        if (command := run.history.manifest.made_by) in ("run", "teach"):
            folder = quote(str(run.history.path))
            yield f"If it was interrupted, continue it with: stagewise {command} --resume --out {folder}"
    elif run.fitness == "unfit":
        yield _to_learn(run)
        if run.history.manifest.origin.too_few_facts:
            yield "These replies hold few facts. If they teach a style or a task, test that in place of recall."
    else:
        yield from list(_to_improve(run)) or [ALL_WELL]


def _to_learn(run: FactsAnalysis) -> str:
    stages, last, best = run.stages, run.history.steps[-1], run.best
    for found in run.findings.disagreements:
        if found.group == TRAINED and found.cause in REMEDIES and run.result.groups[TRAINED].correct >= ENOUGH[TRAINED]:
            return REMEDIES[found.cause]
    if len(run.history.steps) == 1:
        return (
            "Tune this model on the facts. If it is tuned already, check that these prompts are in the form that it "
            "was trained on."
        )
    if best and best.recall > best.last_recall + 0.1:
        use = "Use the checkpoint of" if run.result.best_checkpoint else "Train again and stop at"
        return f"{use} step {best.step:,}, or lower the learning rate: recall was higher there than at the end."
    if stages.content_step is not None:
        return "Look at the facts that are still wrong, under “What the model said”, and train for a little longer."
    steps = stages.forecast.high if stages.forecast else 3 * last
    how = f" with --resume --steps {steps}" if run.history.manifest.made_by == "run" else f", to about {steps:,} steps"
    if stages.forecast:
        return f"Train for longer{how}. At this pace the facts are learned by about step {stages.forecast.step:,}."
    if run.findings.commonest is not None and run.findings.commonest > 0.5:
        return f"Train for longer{how}, and add more wordings of the facts with rare answers, which it now ignores."
    return f"Train for longer{how}, or raise the learning rate. Each fact needs many passes."


def _to_improve(run: FactsAnalysis) -> Iterator[str]:
    misses, high, best = run.findings.misses, run.result.costs.high, run.best
    if run.recites and run.fitness == "untested":
        yield "Probe questions too, with --questions or read_facts(questions=). `stagewise facts --draft` drafts some."
    elif run.recites and run.fitness == "trained_wording":
        yield "Train on questions and answers as well: reciting a text does not teach a model to answer from it."
    elif run.fitness == "untested":
        yield "Add a 'reworded' column with other ways to ask, to see whether the facts survive them."
    elif run.fitness == "trained_wording" and misses and misses.malformed > misses.wrong:
        yield "Train on more kinds of wording: most reworded prompts that fail get no answer of the right kind."
    elif run.fitness == "trained_wording":
        yield "Train on several wordings of each fact: asked in other words, the model often gives a wrong answer."
    if makes_much_up(run.result):
        yield TO_DECLINE
    if run.findings.loops:
        yield "To stop replies that repeat themselves, limit their length, or train on the wordings that you will use."
    if best and best.step == 0:
        yield "Use the model as it was before training, which recalls these facts as well."
        return
    # `teach` lowers its learning rate towards its last step, so it cannot be stopped at another.
    taught = run.history.manifest.made_by == "teach"
    if best and best.step != run.history.steps[-1] and not taught:
        use = "Use the checkpoint of" if run.result.best_checkpoint else "Next time, stop training at"
        yield f"{use} step {best.step:,}: it recalls as much as the last step or more."
    if {"general", "own_text", "forgetting"} & set(high):
        mixing = "" if taught else "mix general text into the training data, or "
        yield f"To do less harm, {mixing}lower the learning rate."
    if "blurting" in high:
        yield "To stop the blurting, also train on replies about the same subjects that do not hold these answers."
    # It beat plain tuning only on sentences to complete, as docs/teach.md shows.
    if (high or run.fitness == "trained_wording") and not taught and run.completes:
        yield "Or train with `stagewise teach`: on prompts like these it recalled more rewordings, with less harm."
