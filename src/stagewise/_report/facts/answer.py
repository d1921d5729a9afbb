"""What a reader needs first: what was learned, what it cost, and whether the model is fit to use."""

from pathlib import PurePath

from stagewise._analysis.decision import ENOUGH
from stagewise._analysis.facts import FactsAnalysis
from stagewise._data.corpus import QUESTIONS, REWORDED, TRAINED, UNSEEN
from stagewise._phrasing import count, nats, percent
from stagewise._record.folder import DIVERGED, FINISHED, UNFINISHED
from stagewise._report.costs import cost_sentences
from stagewise._report.figures import before_label
from stagewise._report.fitness import CANNOT_TELL, FOR_ANSWERING, FOR_DOCUMENTS, FOR_FACTS, HARMED, MAKES_UP, Ruling
from stagewise._report.means import noun_of
from stagewise._report.page import FIT_TO_USE, OUTSIDE_ITS_DATA, WHAT_IT_COST, WHAT_IT_LEARNED
from stagewise._report.replies import counted_questions, makes_much_up, outside_sentence

_ONLY_FORM = "It has learned what an answer looks like, but mostly not which one is right."


def headline(run: FactsAnalysis) -> str:
    """Return the headline, which says how much of the facts the model has."""
    history = run.history
    finding = _main_finding(run)
    if history.status == UNFINISHED:
        return f"Unfinished: at step {history.steps[-1]:,} the model {finding}"
    if history.status == DIVERGED:
        return f"Training diverged: at step {history.steps[-1]:,} the model {finding}"
    if has_too_little(run):
        return "This data holds too few facts for a verdict"
    return f"The model {finding}"


def _main_finding(run: FactsAnalysis) -> str:
    """Return what the model does, such as "recalls 95% of the trained facts"."""
    if run.by_queries:
        return _finding_on_queries(run)
    commonest = run.findings.commonest
    if commonest is not None and commonest >= ENOUGH[TRAINED]:
        return "does little better than always giving the commonest answer"

    if TRAINED in run.result.recall:
        verb = "recalls"
    elif run.recites:
        verb = "recites"
    else:
        verb = "completes"
    known = run.known
    finding = f"{verb} {percent(known[TRAINED])} of the trained facts"
    if REWORDED in known:
        finding += f", and {percent(known[REWORDED])} when they are reworded"
    if QUESTIONS in known:
        finding += f", and answers {percent(known[QUESTIONS])} of the questions"
    return finding


def _finding_on_queries(run: FactsAnalysis) -> str:
    """Return what a model does that was taught documents. Its figure on the trained queries says little."""
    if QUESTIONS not in run.known:
        return f"returns the right statement for {percent(run.known[TRAINED])} of queries like those it was trained on"
    finding = f"answers {percent(run.known[QUESTIONS])} of the questions"
    if run.result.search:
        finding += f", and keyword search answers {percent(run.result.search.recalled)}"
    return finding


def has_too_little(run: FactsAnalysis) -> bool:
    """Return whether the data has neither questions that were asked, nor enough facts to go by."""
    return run.history.manifest.origin.too_few_facts and TRAINED not in run.result.recall


def answer(run: FactsAnalysis) -> dict[str, str]:
    """Return, by label, what a reader needs before any evidence. A label with nothing to say is left out."""
    parts = {
        FIT_TO_USE: ruling(run).sentences,
        WHAT_IT_LEARNED: _learned_sentences(run),
        OUTSIDE_ITS_DATA: outside_sentence(run.result, run.graded_earlier),
        WHAT_IT_COST: _cost_sentences(run),
    }
    return {label: text for label, text in parts.items() if text}


def ruling(run: FactsAnalysis) -> Ruling:
    """Return whether the model is fit to use, and what to keep it away from."""
    if run.fitness == "unknown":
        return _why_fitness_is_unknown(run)
    if run.findings.commonest is not None:
        return Ruling(
            FOR_FACTS["unfit"].conclusion, ("It does little better than always giving the commonest answer.",)
        )
    ruled = _meanings_of_fitness(run)[run.fitness]
    if run.fitness == "unfit" and _has_only_form(run) and not run.by_queries:
        ruled = ruled.adding(_ONLY_FORM)
    if makes_much_up(run.result):
        ruled = ruled.adding("It also makes answers up." if is_ruled_out(run) else MAKES_UP)
    if run.result.costs.high:
        ruled = ruled.adding(HARMED)
    return ruled


def is_ruled_out(run: FactsAnalysis) -> bool:
    """Return whether the model is of no use. To recite documents is of none, if it fails the questions on them."""
    return run.fitness == "unfit" or (run.fitness == "trained_wording" and run.recites)


def _has_only_form(run: FactsAnalysis) -> bool:
    """Return whether the model has the form of an answer, and at most half of the trained facts.

    The verdict alone does not show that. It counts content from the first probe, at which a model may know most facts.
    """
    return run.stages.verdict == "form_only" and run.known[TRAINED] <= 0.5


def _meanings_of_fitness(run: FactsAnalysis) -> dict[str, Ruling]:
    if run.by_queries:
        return FOR_ANSWERING
    return FOR_DOCUMENTS if run.recites else FOR_FACTS


def _why_fitness_is_unknown(run: FactsAnalysis) -> Ruling:
    if run.by_queries and run.result.status == FINISHED:
        reason = (
            "It asked only queries that were made from the documents' own words, and no question that a person wrote."
        )
        return Ruling(CANNOT_TELL, (reason,))
    if has_too_little(run):
        return Ruling(CANNOT_TELL, ("Facts are too small a part of its data.",))
    if run.history.manifest.origin.not_trained:
        return Ruling(CANNOT_TELL, ("It asked in other words than were trained.",))
    figures_step = f"The figures are those of step {run.history.steps[-1]:,}."
    if run.result.status == DIVERGED:
        return Ruling("Do not use this model: training diverged", (figures_step,))
    return Ruling("Do not use this model: training has not finished", (figures_step,))


def _learned_sentences(run: FactsAnalysis) -> str:
    """Say how much of each group the model has, and what is amiss with its answers."""
    findings = run.findings
    sentences = [_group_sentence(run, TRAINED)]
    if findings.commonest is not None:
        sentences.append(f"Always giving the commonest answer would score {percent(findings.commonest)}.")
    if _has_only_form(run):
        sentences.append(_ONLY_FORM)
    for group in (REWORDED, QUESTIONS, UNSEEN):
        if group in run.known:
            sentences.append(_group_sentence(run, group))
    search = run.result.search
    if search:
        asked = "questions" if run.searched_group == QUESTIONS else "reworded prompts"
        sentences.append(
            "Keyword search, which returns the text that best fits each question, answers "
            f"{percent(search.recalled)} of the {asked}."
        )
    loops = findings.loops
    if loops:
        sentences.append(
            f"Of the replies that state their fact, {loops.replies:,} repeat themselves, as in {loops.example!r}."
        )
    if findings.makes_answers_up:
        sentences.append("It makes answers up for facts that it was not taught.")
    return " ".join(sentences)


def _group_sentence(run: FactsAnalysis, group: str) -> str:
    """Say what share of a group the model has: by its own replies, or else by how it completes the true ones."""
    fact_count = len(run.history.folder.items().filter(group=group))
    if group in run.result.recall:
        total = run.questions[group]
        measured = run.result.recall[group].items
        recall_before = run.graded_before.recall.get(group)
        share_before = recall_before.recalled if recall_before else None
        subject = counted_questions(group, total, fact_count)
        if run.by_queries and group == TRAINED:
            subject = count(total, "query", "queries") + " like the trained ones"
        verb = "answered correctly" if group == QUESTIONS else "recalled"
    else:
        total = fact_count
        measured = run.result.groups[group].items
        share_before = run.before[group].correct
        subject = count(fact_count, noun_of(group))
        verb = "recited after the text before them" if run.recites and group != QUESTIONS else "completed correctly"

    steps = run.history.steps
    sentence = f"Of {subject}, {percent(run.known[group])} are {verb}"
    if len(steps) > 1 and share_before is not None:
        sentence += f" ({percent(share_before)} {before_label(steps)})"
    if measured < total:
        sentence += f", going by a sample of {measured:,}"
    return sentence + "."


def _cost_sentences(run: FactsAnalysis) -> str:
    """Say what tuning has cost, or why that is not known."""
    if run.result.costs.measured:
        return cost_sentences(run.result.costs)
    manifest = run.history.manifest
    if manifest.settings.get("model") == "tiny":
        return "There is no cost to measure, since the model was trained from scratch."
    steps = run.history.steps
    lacks_base = steps[0] != 0 or len(steps) == 1
    if manifest.made_by != "scan" or not lacks_base:
        return "The cost was not measured at this step."

    sentences = "The whole cost was not measured, since that needs the model before training."
    losses = list(run.result.measures.get("general_loss", {}).values())
    if len(losses) > 1:
        sentences += (
            f" Since the first checkpoint, loss on general text went from {nats(losses[0])} to {nats(losses[-1])}."
        )
    return sentences


def best_reason(run: FactsAnalysis) -> str:
    """Say which step is the best and why, or why no step is named."""
    best = run.best
    if best is None:
        return "No step is named, since replies were generated at fewer than two steps, or none recalled a fact."
    step = f"Step {best.step:,}"
    if run.result.best_checkpoint:
        step += f" ({PurePath(run.result.best_checkpoint).name})"
    recall = f"it recalls {percent(best.recall)} of {count(best.items, 'sampled prompt')}"
    if REWORDED in run.known:
        recall += " (the mean of trained and reworded)"

    opening = f"{step} is the best of the {best.among} steps at which replies were generated: {recall}"
    if best.step == run.history.steps[-1]:
        return opening + "."
    if best.general is None or best.last_general is None:
        return f"{opening}, against {percent(best.last_recall)} at the end."
    return (
        f"{opening}, with a general loss of {nats(best.general)}, against {percent(best.last_recall)} and "
        f"{nats(best.last_general)} at the end."
    )
