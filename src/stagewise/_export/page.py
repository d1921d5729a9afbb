"""Put into words which step between models lost which facts, and why."""

from collections.abc import Sequence
from dataclasses import replace
from typing import NamedTuple

from stagewise._export import analysis
from stagewise._export.analysis import Cause, Step
from stagewise._phrasing import count, percent, prompt_and_lead
from stagewise._report.choice import EITHER
from stagewise._report.comparison import MAX_ROWS
from stagewise._report.glance import Table
from stagewise._report.page import Page, Section


class _Wording(NamedTuple):
    """The words for a cause: a clause that says what was found, and a sentence that says what to do."""

    finding: str
    remedy: str


# `before` and `after` are the two models, and `was` and `now` are what each has where they differ.
_WORDINGS = {
    analysis.NOT_MERGED: _Wording(
        "the adapter was not merged: {after} has {kept} of the change that tuning made to the weights",
        "Make {after} again from a merged model. In peft, save what merge_and_unload() returns.",
    ),
    analysis.PARTLY_MERGED: _Wording(
        "the merge is incomplete: {after} has {kept} of the change that tuning made to the weights",
        "Check that {after} is from the right checkpoint and lora_alpha. Merge in 16 or 32 bits, and not in 4.",
    ),
    analysis.TEMPLATE: _Wording(
        "the chat template or the tokenizer differs: {before} reads {was} where {after} reads {now}",
        "Give {after} the tokenizer and the chat template of {before}.",
    ),
    analysis.END_TOKEN: _Wording(
        "the end token differs: {before} ends a reply with {was}, and {after} only stops at {now}",
        "Set the end token of {after} to {was}.",
    ),
    analysis.QUANTIZED: _Wording(
        "quantising ({was} to {now}) moved the weights by {moved} of their size",
        "If those facts matter, make {after} with more bits, or train until they are recalled with a wider margin.",
    ),
    analysis.QUANTIZED_OR_UNTUNED: _Wording(
        "the weights moved by {moved} of their size, which may be quantising ({was} to {now}) alone, or may hide that "
        "{after} was made from the untuned model",
        "To tell whether {after} has the tuning, give the model before tuning as --base. If the tuning is too slight "
        "for that, check what {after} was made from, and then make it with more bits.",
    ),
    analysis.ROUNDED: _Wording(
        "rounding ({was} to {now}) moved the weights by {moved} of their size",
        "If those facts matter, save {after} in float32, or train until they are recalled with a wider margin.",
    ),
    analysis.OTHER_WEIGHTS: _Wording(
        "the weights differ by more than rounding explains",
        "If {after} should be a copy of {before}, check what it was made from. --base shows whether it has the tuning.",
    ),
    analysis.SERVER: _Wording(
        "a server's weights and settings cannot be seen from here",
        "To find the cause, put the file that the server loads just before it in this comparison. If that file has "
        "the facts, check the server's template, system prompt and repetition penalty.",
    ),
    analysis.UNEXPLAINED: _Wording(
        "no difference was found in the prompts, the end tokens or the blocks' matrices",
        "Compare the embeddings, config.json and generation_config.json of {before} and {after}.",
    ),
}
# These say only why the cause could not be found.
_UNKNOWN_CAUSES = (analysis.SERVER, analysis.UNEXPLAINED, analysis.QUANTIZED_OR_UNTUNED)


def with_steps(page: Page, steps: Sequence[Step], last: Page) -> Page:
    """Return a comparison's page, with its steps, their remedies and the facts that each lost.

    Args:
        page: The comparison's page.
        steps: The steps from each model to the next.
        last: The page of the last model's own report.
    """
    if len(steps) < 2 and not any(step.causes for step in steps):
        return page
    step_sentences = {f"Step {number}": _step_sentence(step) for number, step in enumerate(steps, start=1)}
    worst_first = sorted(steps, key=lambda step: len(step.lost), reverse=True)
    remedies = [_wording(step, cause).remedy for step in worst_first for cause in step.causes]
    advice = page.advice
    if any(_is_at_fault(step) for step in steps):
        # Then the models are not alike, and more training is not the remedy.
        misleading = (EITHER, *last.advice)
        advice = [line for line in advice if line not in misleading]
    return replace(
        page,
        answer=page.answer | step_sentences,
        advice=[*remedies, *advice],
        reasons=[*(_step_sentence(step) for step in steps if step.causes), *page.reasons],
        sections=[*_lost_facts_sections(steps), *page.sections],
    )


def _is_at_fault(step: Step) -> bool:
    """Return whether a step of the export lost facts, for a cause other than being another model altogether."""
    return any(cause.wordings > 0 and cause.name != analysis.OTHER_WEIGHTS for cause in step.causes)


def _step_sentence(step: Step) -> str:
    """Return what a step lost and gained, followed by a sentence for each of its causes."""
    sentences = [
        f"From {step.before} to {step.after}, the right answer was lost for {len(step.lost):,} of "
        f"{count(step.asked, 'prompt')}, and gained for {len(step.gained):,}."
    ]
    for cause in step.causes:
        sentences.append(f"{_opening(step, cause)} {_wording(step, cause).finding}.")
    return " ".join(sentences)


def _opening(step: Step, cause: Cause) -> str:
    """Return the start of a cause's sentence, which says how much of the step's loss it explains."""
    if cause.name in _UNKNOWN_CAUSES:
        return "The cause is not known, since"
    if cause.wordings == 0:
        return "Note that"
    if cause.wordings == len(step.lost):
        return "The cause is that"
    return f"The cause of {cause.wordings:,} is that"


def _wording(step: Step, cause: Cause) -> _Wording:
    """Return the words for a cause, with the step's names and figures filled in."""
    kept = max(step.kept or 0, 0)
    moved = step.moved or 0
    values = {
        "before": step.before,
        "after": step.after,
        "was": cause.before,
        "now": cause.after,
        "kept": percent(round(kept, 2)),
        "moved": f"{moved:.1%}" if moved > 0.001 else "under 0.1%",
    }
    template = _WORDINGS[cause.name]
    return _Wording(template.finding.format(**values), template.remedy.format(**values))


def _lost_facts_sections(steps: Sequence[Step]) -> list[Section]:
    """Return a section with the facts that each step lost, if any did.

    There is none for a single step, since the page of two models lists their lost facts already.
    """
    if len(steps) < 2:
        return []
    rows_per_step = MAX_ROWS // len(steps)
    rows = []
    for step in steps:
        for change in step.lost[:rows_per_step]:
            prompt = prompt_and_lead(change.prompt, change.lead)
            rows.append([step.after, prompt, " or ".join(change.answers), change.before, change.after])
    if not rows:
        return []
    table = Table(["lost in", "prompt", "answer", "the model before said", "it said"], rows)
    return [Section("Facts lost at each step", tables=[table])]
