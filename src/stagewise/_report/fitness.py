"""Whether a model is fit to use, in words."""

from typing import NamedTuple

from stagewise._analysis.decision import ENOUGH
from stagewise._data.corpus import QUESTIONS, REWORDED, TRAINED
from stagewise._phrasing import percent


class Ruling(NamedTuple):
    """Whether a model is fit to use: one line with no full stop, and the sentences that must be read with it."""

    conclusion: str
    reasons: tuple[str, ...] = ()

    @property
    def sentences(self) -> str:
        """The conclusion and its reasons, as one paragraph."""
        return " ".join([f"{self.conclusion}.", *self.reasons])

    def adding(self, reason: str) -> "Ruling":
        """Return this ruling with one more reason."""
        return Ruling(self.conclusion, (*self.reasons, reason))


# What each fitness means: for facts that are asked for, for documents that are recited, and for taught documents.
FOR_FACTS = {
    "unfit": Ruling(
        "Do not use this model for these facts",
        (f"It recalls under {percent(ENOUGH[TRAINED])} of them, even in the trained wording.",),
    ),
    "trained_wording": Ruling(
        "Use this model only where prompts are worded as in training",
        (f"With other wordings it recalls under {percent(ENOUGH[REWORDED])}.",),
    ),
    "untested": Ruling(
        "This model is fit to use for prompts that are worded as in training", ("Other wordings were not tested.",)
    ),
    "fit": Ruling("This model is fit to use for these facts", ("It also answers when they are asked in other words.",)),
}
FOR_DOCUMENTS = {
    "unfit": Ruling(
        "Do not use this model for these documents", (f"It recites under {percent(ENOUGH[TRAINED])} of their facts.",)
    ),
    "trained_wording": Ruling(
        "Do not use this model to answer questions",
        (f"It can recite the documents, but answers under {percent(ENOUGH[QUESTIONS])} of the questions on them.",),
    ),
    "untested": Ruling(
        "This model can recite the documents", ("That does not show that it can answer questions on them.",)
    ),
    "fit": Ruling("This model is fit to use", ("It recites the documents, and answers questions on them.",)),
}
FOR_ANSWERING = {
    "unfit": Ruling(
        "Do not rely on this model for these documents",
        (f"It answers under {percent(ENOUGH[QUESTIONS])} of the questions on them.",),
    ),
    "fit": Ruling("This model is fit to use", ("It answers the questions on the documents.",)),
}
CANNOT_TELL = "This run cannot tell whether the model is fit to use"
MAKES_UP = "Keep other questions away from it, since it makes answers up."
HARMED = "Do not use it for other tasks without a test, since tuning has harmed it."
