"""The command `score`."""

from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import stagewise
from stagewise._cli.commands import Command
from stagewise._cli.gate import Gate
from stagewise._cli.output import MOST_KINDS, is_first_process, say, say_table
from stagewise._data.options import Reading
from stagewise._errors import InputError
from stagewise._options.base import Flag, Options
from stagewise._phrasing import count, percent
from stagewise._runs.options import ScoreOptions

if TYPE_CHECKING:
    import polars as pl

    from stagewise._data.corpus import Corpus
    from stagewise._runs.scores import PairScore, Score, TextScore
    from stagewise._runs.served import ServedScore


class ScoreTables(Options):
    """The files that `score` writes its details to."""

    items: Annotated[Path | None, Flag("FILE")] = None
    """Write each fact's scores, reply, grade and reason to this new .csv or .tsv file."""

    replies: Annotated[Path | None, Flag("FILE")] = None
    """Write each question's reply, grade and reason to this new .csv or .tsv file."""


def score(options: ScoreOptions, tables: ScoreTables) -> object:
    """Split one model's loss on facts or running text into form and content, or score minimal pairs."""
    from stagewise._data.corpus import Corpus
    from stagewise._runs.data import read_data
    from stagewise._runs.scores import PairScore, Score, TextScore
    from stagewise._runs.served import ServedScore

    _check_tables(tables)
    data = read_data(options.data, options)
    if tables.replies and not isinstance(data, Corpus):
        raise InputError(f"--replies is for facts and questions, and {options.data} has none. Use --items.")
    no_reading = dict.fromkeys(Reading.model_fields)
    result = stagewise.score(**options.changed(data=data, **no_reading).chosen())

    _write_table(tables.items, result.table)
    if isinstance(result, Score | ServedScore):
        _write_table(tables.replies, result.replies)
    if isinstance(result, PairScore):
        _say_pairs(result)
    elif isinstance(result, ServedScore):
        _say_served(result)
    elif isinstance(result, TextScore):
        _say_text(result)
    else:
        assert isinstance(data, Corpus)
        _say_split(result, data)
    for note in result.notes:
        say(note, style="dim")
    return result


def _check_tables(tables: ScoreTables) -> None:
    """Refuse files that cannot be written, before any work is spent."""
    from stagewise._data.formats.spreadsheet import check_target

    if tables.items and tables.replies and tables.items.resolve() == tables.replies.resolve():
        raise InputError("--items and --replies name the same file. Give each its own.")
    for path in (tables.items, tables.replies):
        if path and is_first_process():
            check_target(path)


def _write_table(path: Path | None, table: "pl.DataFrame") -> None:
    """Write a table, if the user asked for it."""
    from stagewise._data.formats.spreadsheet import write_table

    if path is None or not is_first_process():
        return
    if "answers" in table.columns:
        table = table.with_columns(table["answers"].list.join(" | "))
    write_table(path, table.columns, table.iter_rows())


def _say_pairs(result: "PairScore") -> None:
    fields = list(result.fields.items())[:MOST_KINDS] if len(result.fields) > 1 else []
    rows = ([name, f"{means.items:,}", percent(means.correct)] for name, means in [*fields, ("all", result)])
    say_table(["field", "pairs", "correct"], rows)
    say("A pair is correct if its good sentence is the likelier. Chance is 50%.")


def _say_served(result: "ServedScore") -> None:
    _say_recall("The served model", result)
    say()
    kinds = list(result.kinds.items())[:MOST_KINDS]
    rows = ([name, f"{recall.items:,}", percent(recall.recalled)] for name, recall in kinds)
    say_table(["kind", "facts", "recalled"], rows)


def _say_recall(subject: str, result: "Score | ServedScore") -> None:
    from stagewise._report.replies import graded_sentences, recall_phrases

    say(f"{subject} recalls {recall_phrases(result, result.table)}.", style="bold")
    for sentence in graded_sentences(result):
        say(sentence)


def _say_text(result: "TextScore") -> None:
    from stagewise._report.running_text import TEXT_HEADER, TEXT_TERMS, text_cells

    say(f"On {count(result.tokens, 'token')} in {count(len(result.table), 'passage')}:", style="bold")
    models = {"the model": result, "unigram": result.unigram, "bigram": result.bigram}
    say_table(["", *TEXT_HEADER], ([name, *text_cells(means)] for name, means in models.items()))
    say(TEXT_TERMS)


def _say_split(result: "Score", corpus: "Corpus") -> None:
    """Print what the model recites and recalls, and its form and content by group and by kind."""
    from stagewise._report.means import MEANS_HEADER, MEANS_TERMS, means_cells, noun_of
    from stagewise._runs.scores import RankedScore

    recited_shares = [
        f"{percent(means.correct)} of {count(means.items, noun_of(group))}"
        for group, means in result.groups.items()
        if group not in result.recall
    ]
    if recited_shares:
        say(f"The model recites {', '.join(recited_shares)}.", style="bold")
    if result.recall:
        _say_recall("The model", result)
    say()
    say_table(["group", *MEANS_HEADER], ([name, *means_cells(means)] for name, means in result.groups.items()))
    _say_kinds(result, corpus, result.ranked_kinds if isinstance(result, RankedScore) else {})
    if isinstance(result, RankedScore):
        ranked_first = round(result.ranked_correct * result.items)
        share = percent(result.ranked_correct)
        say(f"A right answer ranks first for {ranked_first:,} of {count(result.items, 'fact')} ({share}).")
        say("Ranked: the right answer is the likeliest among those of its kind.")
    say(f"{MEANS_TERMS} --replies FILE writes each reply with its grade.")


def _say_kinds(result: "Score", corpus: "Corpus", ranked_shares: dict[str, float]) -> None:
    """Print a row for each of the largest kinds, with its share of right rankings if those were measured."""
    from stagewise._report.means import MEANS_HEADER, means_cells

    header = ["kind", "valid", *MEANS_HEADER]
    if ranked_shares:
        header.append("ranked")
    largest_first = sorted(result.kinds, key=lambda name: -result.kinds[name].items)
    rows = []
    for name in largest_first[:MOST_KINDS]:
        row = [name, corpus.kinds[name].valid, *means_cells(result.kinds[name])]
        if ranked_shares:
            row.append(percent(ranked_shares[name]))
        rows.append(row)
    say_table(header, rows)
    if len(largest_first) > MOST_KINDS:
        say(f"These are the {MOST_KINDS} largest of {len(largest_first):,} kinds. --json gives them all.")


SCORE = Command(
    score,
    summary="Measure what one model knows.",
    examples=["facts.csv --model ./tuned --items replies.csv", "facts.csv --endpoint http://localhost:8080/v1"],
    gate=Gate,
)
