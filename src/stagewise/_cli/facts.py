"""The command `facts`."""

from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any

from pydantic import Field

from stagewise._cli.commands import Command
from stagewise._cli.output import MOST_KINDS, say, say_table
from stagewise._data.options import Reading, Selection
from stagewise._errors import InputError
from stagewise._models.options import Loading
from stagewise._options.base import Flag
from stagewise._phrasing import count, quote

if TYPE_CHECKING:
    from stagewise._data.corpus import Corpus

LEAD_CHARACTERS_SHOWN = 30


class FactsOptions(Reading, Loading, Selection):
    """The options of `facts`."""

    data: str = Field(default="builtin", kw_only=False)
    """A table of facts or chats, a document or a folder of them, a run folder, or a name such as builtin."""

    out: Annotated[Path | None, Flag("FILE")] = None
    """Write the facts to this new .csv or .tsv file, to edit."""

    draft: Annotated[str | None, Flag("MODEL")] = None
    """Have this model, or the server at this address, write questions on the documents' facts, into --out."""


def facts(options: FactsOptions) -> object:
    """Show how a file of facts is understood, and write it as a plain table."""
    from stagewise._data.fact_table.writer import write_fact_table
    from stagewise._data.formats.spreadsheet import check_target
    from stagewise._data.overview import overview
    from stagewise._data.selection import select
    from stagewise._runs.data import read_data_as_facts

    if options.draft and not options.out:
        raise InputError("--draft needs --out, the table to write the questions to.")
    if options.out:
        check_target(options.out)
    corpus = read_data_as_facts(options.data, options)
    if corpus.facts:
        corpus = select(corpus, options.limit, options.hold_out, options.seed)

    summary = overview(corpus)
    if options.draft and options.out:
        summary["drafted"], note = _draft(corpus, options.draft, options.out, options.part(Loading))
        summary["notes"].append(note)
    elif options.out:
        write_fact_table(corpus, options.out)
    _say_overview(summary)
    if options.out:
        say(f"Table: {options.out}", wrap=False)
    return summary


def _draft(corpus: "Corpus", model: str, out: Path, loading: Loading) -> tuple[int, str]:
    """Have the model write questions into `out`. Return how many there are, and a note on how to use them."""
    from stagewise._teaching.draft import draft_questions, write_drafts

    questions, facts_asked = draft_questions(corpus, model, loading, progress=True)
    if not questions:
        raise InputError(
            f"{model} wrote no usable question for {count(facts_asked, 'fact')}. Try a larger instruct model."
        )
    write_drafts(questions, out)
    note = (
        f"{model} wrote questions for {count(facts_asked, 'fact')}, and {len(questions):,} are kept. A question may be "
        f"unclear or ask for something else, so read and edit them. Then probe them with --questions {out}."
    )
    return len(questions), note


def _say_overview(summary: dict[str, Any]) -> None:
    """Print how many facts there are, a row for each kind, and the notes on how they were read."""
    groups = summary["groups"]
    kinds = summary["kinds"]
    say(
        f"{count(summary['items'], 'fact')} of {count(len(kinds), 'kind')}: {groups['trained']:,} to train "
        f"on, with {count(groups['reworded'], 'rewording')}, and {groups['unseen']:,} held out.",
        style="bold",
    )
    say()
    rows = (
        [name, kind["items"], kind["answers"], f"{kind['valid']} ({kind['reason']})", _example(**kind["example"])]
        for name, kind in list(kinds.items())[:MOST_KINDS]
    )
    say_table(["kind", "facts", "answers", "valid", "example"], rows)
    if len(kinds) > MOST_KINDS:
        say(f"These are the {MOST_KINDS} largest kinds. --json gives them all.")
    if summary["answer_in_prompt"]:
        say(f"Facts whose answer stands in the prompt: {summary['answer_in_prompt']:,}.")
    for note in summary["notes"]:
        say(note)


def _example(prompt: str, lead: str, answer: str) -> str:
    """Return a fact for a cell: its prompt, and its answer after the end of the text that leads up to it."""
    if lead:
        ellipsis = "…" if len(lead) > LEAD_CHARACTERS_SHOWN else ""
        reply = repr(f"{ellipsis}{lead[-LEAD_CHARACTERS_SHOWN:]}[[{answer}]]")
    else:
        reply = quote(answer)
    return f"{quote(prompt)} → {reply}" if prompt else reply


FACTS = Command(
    facts,
    summary="Show how a data file is understood.",
    examples=["chats.jsonl", "chats.jsonl --out facts.csv"],
)
