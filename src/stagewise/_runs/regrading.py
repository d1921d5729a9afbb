"""Grade a run's stored replies again, with no generation. Nothing on disk is changed."""

from collections.abc import Sequence
from dataclasses import replace
from typing import TYPE_CHECKING

import polars as pl

from stagewise._grading.grades import DEFAULT_JUDGE, WORD_MATCHING
from stagewise._paths import PathLike, is_address
from stagewise._record.corpus import stored_corpus
from stagewise._record.folder import RunFolder
from stagewise._record.replies import GRADED_TABLES, REPLIES, judge_of, questions_table, stored_replies

if TYPE_CHECKING:
    from stagewise._grading.grader import Grader


def with_one_judge(folders: Sequence[RunFolder], judge: PathLike | None) -> list[RunFolder]:
    """Return the folders, with all their replies graded by one judge.

    That is `judge` if it is given. Otherwise folders that have one judge between them are left as they are, and
    others get the last one that was used. A server is asked only if it is given, so the default stands in for it.
    """
    judges = [name for folder in folders for name in map(judge_of, folder.probes()) if name]
    if judge is None and len(set(judges)) <= 1:
        return list(folders)
    if judge is None:
        usable = [name for name in judges if name != WORD_MATCHING and not is_address(name)]
        judge = usable[-1] if usable else DEFAULT_JUDGE

    from stagewise._grading.grader import grader_for  # It imports torch, which other reports do without.

    grader = grader_for(judge)
    return [_regraded(folder, grader) for folder in folders]


def _regraded(folder: RunFolder, grader: "Grader") -> RunFolder:
    """Return a copy of the folder in which this grader has graded the replies of every probe."""
    tables = {}
    lines = {}
    for probe in folder.probes():
        earlier_judge = judge_of(probe)
        if earlier_judge in (None, grader.name):
            continue
        line = probe | {"judge": grader.name, "first_judge": earlier_judge}
        for name in GRADED_TABLES:
            replies = stored_replies(folder, probe, name)
            if replies is None:
                continue
            if name == REPLIES and earlier_judge == WORD_MATCHING:
                replies, line["questions"] = _once_for_each_question(folder, replies)
            tables[probe["step"], name] = grader.graded(replies)
        lines[id(probe)] = line
    return replace(folder, lines=[lines.get(id(line), line) for line in folder.lines], regraded=tables)


def _once_for_each_question(folder: RunFolder, replies: pl.DataFrame) -> tuple[pl.DataFrame, dict[str, int]]:
    """Return format 2's replies, which have a row for each fact, with one for each question; and count those."""
    corpus = stored_corpus(folder)
    questions = questions_table(corpus.questions).with_row_index("place")
    measured = pl.col("^(sampled|chance|reply|other_tokens|prompt_tokens)$")
    by_item = replies.select(measured, item=pl.col("items").list.first())
    asked = questions.with_columns(item="items").explode("item").join(by_item, on="item", maintain_order="left")
    if "sampled" in asked:
        asked = asked.sort("sampled", descending=True, maintain_order=True)
    return asked.unique("place", keep="first").sort("place").drop("place", "item"), corpus.question_counts
