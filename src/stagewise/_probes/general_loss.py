"""Nats per token on a little ordinary English, at the two ends of a run."""

from stagewise._data.builtin import general_text
from stagewise._probes.interface import Description, Measurement, Moment, Probe
from stagewise._probes.plan import Plan
from stagewise._record.manifest import GENERAL_LOSS
from stagewise._scoring.language_model import LanguageModel
from stagewise._scoring.likelihood import log_probabilities


class GeneralLossProbe(Probe):
    def __init__(self, lm: LanguageModel) -> None:
        self.forward = lm.forward
        self.texts = [text[: lm.forward.length] for text in lm.vocabulary.whole(general_text())]

    def describe(self) -> Description:
        return Description({"general_loss": GENERAL_LOSS})

    def measure(self, at: Moment) -> Measurement:
        if not at.thorough:
            return Measurement()
        tokens = sum(len(text) - 1 for text in self.texts)
        return Measurement({"general_loss": float(-log_probabilities(self.forward, self.texts).sum() / tokens)})


def general_loss_probe(lm: LanguageModel, plan: Plan) -> Probe | None:
    return GeneralLossProbe(lm) if plan.general_loss else None
