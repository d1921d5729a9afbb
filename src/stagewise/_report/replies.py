"""Graded replies in words and as sections: recall, made-up answers, and the judge."""

import polars as pl

from stagewise._analysis.recall import MANY_MADE_UP, Graded
from stagewise._analysis.results import History
from stagewise._grading.grades import NO_MODEL, WORD_MATCHING
from stagewise._phrasing import count, percent
from stagewise._report.glance import Table
from stagewise._report.means import noun_of
from stagewise._report.page import Section

MAX_ROWS = 2000
TO_DECLINE = (
    "To make up fewer answers, also train on questions that your data does not answer, with a reply that declines."
)


def counted_questions(group: str, questions: int, facts: int) -> str:
    """Return the number of a group's questions with its noun, such as "24 trained facts".

    Where questions hold several facts or none, it is "24 trained questions".
    """
    noun = noun_of(group)
    if questions != facts:
        noun = noun.replace("fact", "question")
    return count(questions, noun)


def recall_phrases(graded: Graded, facts: pl.DataFrame) -> str:
    """Return each group's recall, such as "98% of 213 trained questions, 60% of 92 reworded prompts".

    `facts` has an `item` and a `group`.
    """
    phrases = []
    for group, recall in graded.recall.items():
        fact_count = facts.filter(group=group)["item"].count()
        questions = counted_questions(group, recall.items, fact_count)
        phrases.append(f"{percent(recall.recalled)} of {questions}")
    return ", ".join(phrases)


def makes_much_up(graded: Graded) -> bool:
    """Return whether the model makes up many answers to questions outside its data."""
    return graded.made_up is not None and graded.made_up.value > MANY_MADE_UP


def outside_sentence(graded: Graded, before: Graded | None = None) -> str:
    """Say how often the model makes an answer up, and how often it declines. Empty if there is nothing to say.

    `before` holds the figures of the first probe.
    """
    made_up = graded.made_up
    declined = graded.declined
    sentences = []
    if made_up:
        share = percent(made_up.value)
        if before and before.made_up:
            share += f", and {percent(before.made_up.value)} at the first probe"
        sentences.append(
            f"It makes up an answer to {made_up.count:,} of {count(made_up.items, 'question')} that the data does not "
            f"answer ({share})."
        )
    if declined and (made_up or declined.count):
        sentences.append(
            f"It declines {declined.count:,} of {count(declined.items, 'question')} that the data answers "
            f"({percent(declined.value)})."
        )
    if graded.unanswered and graded.unanswered.count:
        sentences.append(
            f"It gives no final answer to {graded.unanswered.count:,} of "
            f"{count(graded.unanswered.items, 'question')}, since a thought did not end or the server withheld the "
            "reply. Those are neither right nor wrong, and they lower the recall."
        )
    return " ".join(sentences)


def judge_sentence(judge: str | None) -> str:
    """Say what graded the replies. Empty if there are none."""
    if judge is None:
        return ""
    if judge == WORD_MATCHING:
        return (
            "An earlier release graded these replies by matching words. To grade them by their meaning, draw the "
            "report with --judge default."
        )
    if judge == NO_MODEL:
        return "The replies were graded with no judge, by their words and values alone."
    return f"The judge of the replies is {judge}."


def regrading_sentence(history: History) -> str:
    """Say that the replies were graded again, by another judge than the run's. Empty if they were not."""
    regraded = [probe for probe in history.probes if "first_judge" in probe]
    if not regraded:
        return ""
    first_judges = dict.fromkeys(_judge_phrase(probe["first_judge"]) for probe in regraded)
    new_judge = _judge_phrase(regraded[-1]["judge"])
    return (
        f"The replies in {history.path.name} were first graded by {' and '.join(first_judges)}. For this report they "
        f"were graded again, by {new_judge}."
    )


def _judge_phrase(judge: str) -> str:
    return "fixed rules alone" if judge == NO_MODEL else judge


def graded_sentences(graded: Graded) -> list[str]:
    """Return the sentences that follow a model's recall in the terminal."""
    sentences = [outside_sentence(graded), judge_sentence(graded.judge)]
    return [sentence for sentence in sentences if sentence]


def outside_sections(graded: Graded) -> list[Section]:
    """Return the section on questions outside the data, or none if no such question was asked."""
    if graded.made_up is None:
        return []
    made_up_first = sorted(graded.made_up.replies, key=lambda reply: not reply.made_up)
    rows = []
    for reply in made_up_first[:MAX_ROWS]:
        rows.append([reply.prompt, reply.reply, "yes" if reply.made_up else "no", reply.reason])
    text = [
        outside_sentence(graded),
        "These are the questions of --outside, or else the data's own with invented names in place of what they ask "
        "about. A model that does not know should decline them.",
    ]
    table = Table(["question", "reply", "made up", "reason"], rows)
    return [Section("Questions outside the data", text, tables=[table])]
