"""Nats per token on a little ordinary English, and on any text of the user's."""

from collections.abc import Sequence

from stagewise._data.datasets.builtin import general_text
from stagewise._engine.language_model import LanguageModel
from stagewise._engine.likelihood import log_probabilities
from stagewise._probes.interface import Description, Measurement, Moment, Probe
from stagewise._probes.plan import Plan
from stagewise._record.manifest import GENERAL_LOSS, OWN_TEXT_LOSS, Measure
from stagewise._scoring.running_text import windows

# A longer paragraph is scored in pieces of this many tokens.
PIECE = 256


class TextLossProbe(Probe):
    def __init__(self, name: str, about: Measure, lm: LanguageModel, paragraphs: Sequence[str]) -> None:
        self.name, self.about, self.forward, self.paragraphs = name, about, lm.forward, list(paragraphs)
        size = min(PIECE, lm.forward.length)
        whole = lm.vocabulary.whole(self.paragraphs)
        self.texts = [part for text in whole for part in windows(text, size)]
        self.tokens = sum(len(text) - 1 for text in self.texts)

    def describe(self) -> Description:
        return Description({self.name: self.about}, files={self.name: {"tokens": self.tokens, "text": self.paragraphs}})

    def measure(self, at: Moment) -> Measurement:
        if not (at.generates and self.tokens):
            return Measurement()
        sums = self.forward.within_memory(lambda: log_probabilities(self.forward, self.texts))
        loss = {self.name: float(-sums.sum() / self.tokens)}
        return Measurement(loss, metrics=loss)


def general_loss_probe(lm: LanguageModel, plan: Plan) -> Probe | None:
    return (
        TextLossProbe("general_loss", GENERAL_LOSS, lm, general_text())
        if (plan.corpus or plan.text) and plan.costs
        else None
    )


def own_text_probe(lm: LanguageModel, plan: Plan) -> Probe | None:
    return TextLossProbe("own_text_loss", OWN_TEXT_LOSS, lm, plan.own_text) if plan.own_text else None
