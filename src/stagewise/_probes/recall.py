"""What the model replies, in its own words, to a run's questions and to questions that the data does not answer."""

import polars as pl

from stagewise._analysis.recall import made_up_of, sample_recall
from stagewise._data.corpus import QUESTIONS, TRAINED, Corpus
from stagewise._engine.language_model import LanguageModel
from stagewise._grading.grader import Grader
from stagewise._phrasing import percent
from stagewise._probes.grading import graded_replies
from stagewise._probes.interface import Description, Measurement, Moment, Probe
from stagewise._probes.plan import Plan
from stagewise._record.replies import OUTSIDE, REPLIES, questions_table


class RecallProbe(Probe):
    """Asks a run's questions, and grades the replies."""

    def __init__(self, lm: LanguageModel, corpus: Corpus, grader: Grader, plan: Plan) -> None:
        self.lm = lm
        self.corpus = corpus
        self.grader = grader
        self.plan = plan

    def describe(self) -> Description:
        """Return the name of the judge."""
        return Description(manifest={"judge": self.grader.name})

    def measure(self, at: Moment) -> Measurement:
        """Return the graded replies and the share that each group recalls, at a moment when text is generated."""
        if not at.generates:
            return Measurement()
        chosen = self.plan.questions_asked(at)
        questions = [self.corpus.questions[place] for place in chosen["place"]]
        replies = graded_replies(self.lm, self.corpus, questions, self.grader, at.advance)
        # A pattern selects these columns, since not every plan has chances.
        replies = replies.hstack(chosen.select(pl.col("^(sampled|chance)$")))

        shares = dict(sample_recall(replies)["group", "recalled"].rows())
        metrics = {f"{group}_recalled": share for group, share in shares.items()}
        main_share = shares.get(TRAINED, shares.get(QUESTIONS))
        status = "" if main_share is None else f"recalled {percent(main_share)}"
        values = {"judge": self.grader.name, "questions": self.corpus.question_counts}
        return Measurement(values=values, tables={REPLIES: replies}, metrics=metrics, status=status)


class OutsideProbe(Probe):
    """Asks the questions that the data does not answer, at the two ends of a run."""

    def __init__(self, lm: LanguageModel, corpus: Corpus, grader: Grader, plan: Plan) -> None:
        self.lm = lm
        self.corpus = corpus
        self.grader = grader
        self.questions = plan.outside

    def describe(self) -> Description:
        """Return the table of the questions."""
        return Description(files={OUTSIDE: questions_table(self.questions)})

    def measure(self, at: Moment) -> Measurement:
        """Return the graded replies and the share of them that are made up, at a thorough probe."""
        if not at.thorough:
            return Measurement()
        replies = graded_replies(self.lm, self.corpus, self.questions, self.grader)
        made_up = made_up_of(replies)
        metrics = {} if made_up is None else {"made_up": made_up.value}
        return Measurement(values={"judge": self.grader.name}, tables={OUTSIDE: replies}, metrics=metrics)


def recall_probe(lm: LanguageModel, plan: Plan) -> Probe | None:
    """Return the probe of recall, if the plan has a corpus and a judge."""
    if plan.corpus and plan.grader:
        return RecallProbe(lm, plan.corpus, plan.grader, plan)
    return None


def outside_probe(lm: LanguageModel, plan: Plan) -> Probe | None:
    """Return the probe of made-up answers, if the plan has a judge and questions outside its data."""
    if plan.corpus and plan.grader and plan.outside:
        return OutsideProbe(lm, plan.corpus, plan.grader, plan)
    return None
