"""The one grader of replies, whichever model gave them and whichever judge is chosen."""

from collections.abc import Sequence
from functools import cached_property, lru_cache

import polars as pl

from stagewise._grading.chat_judge import Chat, LocalChat, grade_by_chat
from stagewise._grading.entailment import EntailmentModel, Relation, label_places
from stagewise._grading.grades import NO_MODEL, UNANSWERED, Case, Grade
from stagewise._grading.judges import classifier_labels, fetch_judge, judge_name
from stagewise._grading.meaning import equal_answer, grade_by_meaning
from stagewise._grading.reading import NeedsModel, Pair, ParsedCase
from stagewise._models.endpoint import JUDGE_KEY, Endpoint
from stagewise._paths import PathLike, is_address
from stagewise._progress import Advance, ignore_progress
from stagewise._text.thoughts import NO_REPLY, THINK, part_thought

# Cases are graded this many at a time, which bounds the memory and lets a progress bar move.
LOT = 512

# The grades of the two replies that stand for none.
_UNANSWERED = {
    THINK: Grade(UNANSWERED, "The model did not finish its thought, so it gave no answer."),
    NO_REPLY: Grade(UNANSWERED, "The server sent no reply, or filtered it."),
}


class Grader:
    """Grades replies, and keeps each grade, since replies repeat from probe to probe.

    Making one checks that its judge can be had. A judge's weights are loaded when a reply first needs them.
    """

    def __init__(self, name: str) -> None:
        self.name = name
        self._grades: dict[Case, Grade] = {}
        self._chat: Chat | None = None
        if is_address(name):
            server = Endpoint(name, key_variable=JUDGE_KEY)
            self.name = f"{server.address}#{server.model}"
            self._chat = server.chat
            self._chat(["Say OK."])
        elif name != NO_MODEL:
            self._place = fetch_judge(name)
            labels = classifier_labels(self._place)
            if labels is None:
                self._chat = LocalChat(name, self._place)
            else:
                label_places(name, labels)

    def __call__(self, cases: Sequence[Case], advance: Advance = ignore_progress) -> list[Grade]:
        cases = [_without_thoughts(case) for case in cases]
        self._grades.update((case, _UNANSWERED[case.reply]) for case in cases if case.reply in _UNANSWERED)
        new = [case for case in dict.fromkeys(cases) if case not in self._grades]
        for start in range(0, len(new), LOT):
            lot = new[start : start + LOT]
            if self._chat is None:
                self._grade_by_meaning(lot)
            else:
                self._grade_by_chat(self._chat, lot)
            advance((start + len(lot)) / len(new))
        return [self._grades[case] for case in cases]

    def graded(self, replies: pl.DataFrame, advance: Advance = ignore_progress) -> pl.DataFrame:
        """Return a table with a `prompt`, `answers` and a `reply`, with each row's `grade` and its `reason`."""
        rows = replies["prompt", "answers", "reply"].rows()
        grades = self([Case(prompt, tuple(answers), reply) for prompt, answers, reply in rows], advance)
        return replies.with_columns(
            grade=pl.Series([grade.grade for grade in grades], dtype=pl.String),
            reason=pl.Series([grade.reason for grade in grades], dtype=pl.String),
        )

    def _grade_by_meaning(self, cases: list[Case]) -> None:
        relations: dict[Pair, Relation] = {}
        waiting = {case: ParsedCase(case, relations) for case in cases}
        while waiting:
            unread: dict[Pair, None] = {}
            for case in list(waiting):
                try:
                    self._grades[case] = grade_by_meaning(waiting[case])
                    del waiting[case]
                except NeedsModel as need:
                    unread.update(dict.fromkeys(need.pairs))
            if self.name == NO_MODEL:
                relations.update(dict.fromkeys(unread, Relation(entails=0, contradicts=0)))
            elif unread:
                relations.update(self._entailment(list(unread)))

    @cached_property
    def _entailment(self) -> EntailmentModel:
        return EntailmentModel(self.name, self._place)

    def _grade_by_chat(self, chat: Chat, cases: list[Case]) -> None:
        doubtful = []
        for case in cases:
            sure = equal_answer(ParsedCase(case, {}))
            if sure:
                self._grades[case] = sure
            else:
                doubtful.append(case)
        self._grades.update(zip(doubtful, grade_by_chat(self.name, chat, doubtful), strict=True))


def _without_thoughts(case: Case) -> Case:
    """Return the case with only the final answers. A thought that never ended is reduced to its opening mark."""
    answers = tuple(part_thought(answer).answer.strip() for answer in case.answers)
    final_answer, is_thinking = part_thought(case.reply)
    return Case(case.question, answers, THINK if is_thinking else final_answer.strip())


def grader_for(judge: PathLike | None) -> Grader:
    """Return the grader for `--judge`. A local one is kept, so that a process loads its weights once."""
    name = judge_name(judge)
    return Grader(name) if is_address(name) else _local_grader(name)


@lru_cache(maxsize=2)
def _local_grader(name: str) -> Grader:
    return Grader(name)
