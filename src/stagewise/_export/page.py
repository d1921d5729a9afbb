"""Which step between models lost which facts, and why, in words."""

from collections.abc import Sequence
from dataclasses import replace

from stagewise._export import analysis as e
from stagewise._phrasing import count, percent, prompt_and_lead
from stagewise._report.comparison import EITHER, MAX_ROWS
from stagewise._report.page import Page, Section, Table

# What was found, and what to do.
_CAUSES = {
    e.NOT_MERGED: (
        "the adapter was not merged: {after} has {kept} of the change that tuning made to the weights",
        "Make {after} again from a merged model. In peft, save what merge_and_unload() returns.",
    ),
    e.PARTLY_MERGED: (
        "the merge is incomplete: {after} has {kept} of the change that tuning made to the weights",
        "Check that {after} is from the right checkpoint and lora_alpha. Merge in 16 or 32 bits, and not in 4.",
    ),
    e.TEMPLATE: (
        "the chat template or the tokenizer differs: {before} reads {was} where {after} reads {now}",
        "Give {after} the tokenizer and the chat template of {before}.",
    ),
    e.END_TOKEN: (
        "the end token differs: {before} ends a reply with {was}, and {after} only stops at {now}",
        "Set the end token of {after} to {was}.",
    ),
    e.QUANTIZED: (
        "quantising ({was} to {now}) moved the weights by {moved} of their size",
        "If those facts matter, make {after} with more bits, or train until they are recalled with a wider margin.",
    ),
    e.QUANTIZED_OR_UNTUNED: (
        "the weights moved by {moved} of their size, which may be quantising ({was} to {now}) alone, or may hide that "
        "{after} was made from the untuned model",
        "To tell whether {after} has the tuning, give the model before tuning as --base. If the tuning is too slight "
        "for that, check what {after} was made from, and then make it with more bits.",
    ),
    e.ROUNDED: (
        "rounding ({was} to {now}) moved the weights by {moved} of their size",
        "If those facts matter, save {after} in float32, or train until they are recalled with a wider margin.",
    ),
    e.OTHER_WEIGHTS: (
        "the weights differ by more than rounding explains",
        "If {after} should be a copy of {before}, check what it was made from. --base shows whether it has the tuning.",
    ),
    e.SERVER: (
        "a server's weights and settings cannot be seen from here",
        "To find the cause, put the file that the server loads just before it in this comparison. If that file has "
        "the facts, check the server's template, system prompt and repetition penalty.",
    ),
    e.UNEXPLAINED: (
        "no difference was found in the prompts, the end tokens or the blocks' matrices",
        "Compare the embeddings, config.json and generation_config.json of {before} and {after}.",
    ),
}


def _words(step: e.Step, cause: e.Cause) -> tuple[str, str]:
    names = {"before": step.before, "after": step.after, "was": cause.before, "now": cause.after}
    moved = f"{step.moved or 0:.1%}" if (step.moved or 0) > 0.001 else "under 0.1%"
    found, remedy = (
        text.format(**names, kept=percent(round(max(step.kept or 0, 0), 2)), moved=moved)
        for text in _CAUSES[cause.name]
    )
    return found, remedy


def step_sentence(step: e.Step) -> str:
    said = (
        f"From {step.before} to {step.after}, the right answer was lost for {len(step.lost):,} of "
        f"{count(step.asked, 'prompt')}, and gained for {len(step.gained):,}."
    )
    for cause in step.causes:
        if cause.name in (e.SERVER, e.UNEXPLAINED, e.QUANTIZED_OR_UNTUNED):
            opening = "The cause is not known, since"
        else:
            share = "" if cause.wordings == len(step.lost) else f" of {cause.wordings:,}"
            opening = f"The cause{share} is that" if cause.wordings else "Note that"
        said += f" {opening} {_words(step, cause)[0]}."
    return said


def with_steps(page: Page, steps: Sequence[e.Step], last: Page) -> Page:
    """Add the steps to a comparison's page. That of two models lists their lost facts already."""
    if not any(step.causes for step in steps) and len(steps) < 2:
        return page
    rows = [
        [step.after, prompt_and_lead(c.prompt, c.lead), " or ".join(c.answers), c.before, c.after]
        for step in steps
        for c in step.lost[: MAX_ROWS // len(steps)]
    ]
    table = Table(["lost in", "prompt", "answer", "the model before said", "it said"], rows)
    sections = [Section("Facts lost at each step", tables=[table])] if rows and len(steps) > 1 else []
    # If a step of the export is at fault, the models are not alike, and more training is not the remedy.
    at_fault = any(cause.wordings and cause.name != e.OTHER_WEIGHTS for step in steps for cause in step.causes)
    advice = [line for line in page.advice if not (at_fault and line in (EITHER, *last.advice))]
    return replace(
        page,
        answer=page.answer | {f"Step {n}": step_sentence(step) for n, step in enumerate(steps, start=1)},
        advice=[*(_words(step, cause)[1] for step in steps for cause in step.causes), *advice],
        sections=[*sections, *page.sections],
    )
