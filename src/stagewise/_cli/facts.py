"""`stagewise facts` and `stagewise score`"""

from pathlib import Path
from typing import TYPE_CHECKING, cast

from typer import Argument, Option

import stagewise
from stagewise._cli import options as o
from stagewise._cli.deciding import Requiring
from stagewise._cli.options import option
from stagewise._cli.output import later_rank, say, say_table
from stagewise._errors import InputError
from stagewise._models.options import Loading
from stagewise._phrasing import count, percent, quote

if TYPE_CHECKING:
    import polars as pl

    from stagewise._api.score import Score, TextScore
    from stagewise._data.corpus import Corpus

MAX_KINDS = 40


def _example(prompt: str, lead: str, answer: str) -> str:
    reply = repr(f"{'…' if len(lead) > 30 else ''}{lead[-30:]}[[{answer}]]") if lead else quote(answer)
    return f"{quote(prompt)} → {reply}" if prompt else reply


def facts(
    selection: o.Selection,
    reading: o.Reading,
    loading: o.Loading,
    data: str = Argument("builtin", help=o.DATA_HELP),
    out: Path | None = option("Write the facts to this new .csv or .tsv file, to edit."),
    draft: str | None = option("Have this model write questions on the documents' facts, into --out.", metavar="MODEL"),
) -> object:
    """Show how a file of facts is understood, and write it as a plain table."""
    from stagewise._data.fact_table.writer import write_plain_table
    from stagewise._data.formats.spreadsheet import check_target
    from stagewise._data.overview import overview
    from stagewise._data.selection import select

    if draft and not out:
        raise InputError("--draft needs --out, the table to write the questions to.")
    if out:
        check_target(out)
    chosen = reading.read(data)
    if chosen.facts:
        chosen = select(chosen, **vars(selection))
    found = overview(chosen)
    if draft and out:
        found["drafted"] = _draft(chosen, draft, out, loading, found["notes"])
    elif out:
        write_plain_table(chosen, out)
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
    return found


def _draft(data: "Corpus", model: str, out: Path, loading: o.Loading, notes: list[str]) -> int:
    from stagewise._teaching.draft import draft_questions, write_drafts

    rows, facts = draft_questions(data, model, Loading(**vars(loading)), progress=True)
    if not rows:
        raise InputError(f"{model} wrote no usable question for {count(facts, 'fact')}. Try a larger instruct model.")
    write_drafts(rows, out)
    notes.append(
        f"{model} wrote questions for {count(facts, 'fact')}, and {len(rows):,} are kept. A question may be unclear or "
        f"ask for something else, so read and edit them. Then probe them with --questions {out}."
    )
    return len(rows)


def score(
    selection: o.Selection,
    loading: o.Loading,
    reading: o.Reading,
    requiring: Requiring,
    data: str = Argument(help=o.PAIRS_HELP),
    model: str | None = option("A hub name, a folder, a LoRA adapter or a GGUF file. With --endpoint, its name there."),
    endpoint: str | None = option("Ask an OpenAI-style API for recall. Its key is STAGEWISE_API_KEY.", metavar="URL"),
    items: Path | None = option("Write each fact's scores, reply, grade and reason to this new .csv or .tsv file."),
    replies: Path | None = option("Write each question's reply, grade and reason to this new .csv or .tsv file."),
    judge: o.Judge = None,
    outside: o.Outside = None,
    rank: bool = Option(False, "--rank", help="Also find each fact's likeliest answer of its kind."),
) -> object:
    """Split one model's loss on facts or running text into form and content, or score minimal pairs."""
    from stagewise._api.score import PairScore, Score, TextScore
    from stagewise._data.corpus import Corpus
    from stagewise._data.formats.spreadsheet import check_target
    from stagewise._report.replies import graded_sentences, recall_phrases
    from stagewise._runs.served import ServedScore

    if items and replies and items.resolve() == replies.resolve():
        raise InputError("--items and --replies name the same file. Give each its own.")
    for target in (items, replies):
        if target and not later_rank():
            check_target(target)
    facts = reading.read_either(data)
    if replies and not isinstance(facts, Corpus):
        raise InputError(f"--replies is for facts and questions, and {data} has none. Use --items.")
    result = stagewise.score(
        facts,
        model,
        rank=rank,
        endpoint=endpoint,
        judge=judge,
        outside=outside,
        **vars(selection),
        **vars(loading),
        progress=True,
    )
    if items and not later_rank():
        _write_scores(items, result.table)
    if replies and not later_rank() and isinstance(result, Score | ServedScore):
        _write_scores(replies, result.replies)
    if isinstance(result, PairScore):
        fields = [*(list(result.fields.items())[:MAX_KINDS] if len(result.fields) > 1 else []), ("all", result)]
        say_table(["field", "pairs", "correct"], ([name, f"{f.items:,}", percent(f.correct)] for name, f in fields))
        say("A pair is correct if its good sentence is the likelier. Chance is 50%.")
    elif isinstance(result, ServedScore):
        say(f"The served model recalls {recall_phrases(result, result.table)}.", style="bold")
        for sentence in graded_sentences(result):
            say(sentence)
        say()
        kinds = list(result.kinds.items())[:MAX_KINDS]
        say_table(["kind", "facts", "recalled"], ([name, f"{k.items:,}", percent(k.recalled)] for name, k in kinds))
    elif isinstance(result, TextScore):
        _say_text(result)
    else:
        _say_split(result, cast(Corpus, facts))
    for note in result.notes:
        say(note, style="dim")
    return result


def _write_scores(path: Path, table: "pl.DataFrame") -> None:
    from stagewise._data.formats.spreadsheet import write_table

    if "answers" in table.columns:
        table = table.with_columns(table["answers"].list.join(" | "))
    write_table(path, table.columns, table.iter_rows())


def _say_text(result: "TextScore") -> None:
    from stagewise._report.running_text import TEXT_HEADER, TEXT_TERMS, text_cells

    say(f"On {count(result.tokens, 'token')} in {count(len(result.table), 'passage')}:", style="bold")
    models = {"the model": result, "unigram": result.unigram, "bigram": result.bigram}
    say_table(["", *TEXT_HEADER], ([name, *text_cells(means)] for name, means in models.items()))
    say(TEXT_TERMS)


def _say_split(result: "Score", facts: "Corpus") -> None:
    from stagewise._api.score import RankedScore
    from stagewise._report.means import MEANS_HEADER, MEANS_TERMS, means_cells, noun_of
    from stagewise._report.replies import graded_sentences, recall_phrases

    ranked = result.ranked_kinds if isinstance(result, RankedScore) else {}
    recited = {name: means for name, means in result.groups.items() if name not in result.recall}
    if recited:
        shares = [f"{percent(means.correct)} of {count(means.items, noun_of(name))}" for name, means in recited.items()]
        say(f"The model recites {', '.join(shares)}.", style="bold")
    if result.recall:
        say(f"The model recalls {recall_phrases(result, result.table)}.", style="bold")
        for sentence in graded_sentences(result):
            say(sentence)
    say()
    say_table(["group", *MEANS_HEADER], ([name, *means_cells(means)] for name, means in result.groups.items()))
    kinds = sorted(result.kinds.items(), key=lambda item: -item[1].items)
    rows = (
        [name, facts.kinds[name].valid, *means_cells(means), *([percent(ranked[name])] if ranked else [])]
        for name, means in kinds[:MAX_KINDS]
    )
    say_table(["kind", "valid", *MEANS_HEADER, *(["ranked"] if ranked else [])], rows)
    if len(kinds) > MAX_KINDS:
        say(f"These are the {MAX_KINDS} largest of {len(kinds):,} kinds. --json gives them all.")
    if isinstance(result, RankedScore):
        right, share = round(result.ranked_correct * result.items), percent(result.ranked_correct)
        say(f"A right answer ranks first for {right:,} of {count(result.items, 'fact')} ({share}).")
        say("Ranked: the right answer is the likeliest among those of its kind.")
    say(f"{MEANS_TERMS} --replies FILE writes each reply with its grade.")
