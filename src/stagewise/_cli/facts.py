"""`stagewise facts`"""

from pathlib import Path
from typing import Annotated

from typer import Argument, Option

from stagewise._cli import options as o
from stagewise._cli.output import say, say_json, say_table
from stagewise._cli.score import MAX_KINDS
from stagewise._words import count, quote


def _example(prompt: str, lead: str, answer: str) -> str:
    return f"{quote(prompt)} → " + (
        repr(f"{'…' if len(lead) > 30 else ''}{lead[-30:]}[[{answer}]]") if lead else quote(answer)
    )


def facts(
    *,
    data: Annotated[str, Argument(help=o.DATA_HELP)] = "builtin",
    out: Annotated[Path | None, Option(help="Write the facts to this new .csv or .tsv file, to edit.")] = None,
    selection: o.Selection,
    as_json: o.Json = False,
    reading: o.Reading,
) -> None:
    """Show how a file of facts is understood, and write it as a plain table."""
    from stagewise._data.overview import overview, write_plain_table
    from stagewise._data.selection import select

    chosen = reading.read(data)
    if chosen.facts:
        chosen = select(chosen, **vars(selection))
    if out:
        write_plain_table(chosen, out)
    found = overview(chosen)
    if as_json:
        say_json(found)
        return
    groups = found["groups"]
    say(
        f"{count(found['items'], 'fact')} of {count(len(found['kinds']), 'kind')}: {groups['trained']:,} to train "
        f"on, with {count(groups['reworded'], 'rewording')}, and {groups['unseen']:,} held out.",
        style="bold",
    )
    say()
    rows = (
        [name, k["items"], k["answers"], f"{k['valid']} ({k['reason']})", _example(**k["example"])]
        for name, k in list(found["kinds"].items())[:MAX_KINDS]
    )
    say_table(["kind", "facts", "answers", "valid", "example"], rows)
    if len(found["kinds"]) > MAX_KINDS:
        say(f"These are the {MAX_KINDS} largest kinds. --json gives them all.")
    if found["answer_in_prompt"]:
        say(f"Facts whose answer stands in the prompt: {found['answer_in_prompt']:,}.")
    for note in found["notes"]:
        say(note)
    if out:
        say(f"Table: {out}", wrap=False)
