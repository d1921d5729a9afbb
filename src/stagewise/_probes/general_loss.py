"""Nats per token on a little ordinary English, and on any text of the user's."""

from collections.abc import Sequence

from stagewise._data.datasets.builtin import general_text
from stagewise._engine.language_model import LanguageModel
from stagewise._engine.likelihood import log_probabilities
from stagewise._engine.packing import Tokens
from stagewise._probes.interface import Description, Measurement, Moment, Probe
from stagewise._probes.plan import Plan
from stagewise._record.manifest import GENERAL_LOSS, OWN_TEXT_LOSS, Measure
from stagewise._scoring.running_text import windows

# A longer paragraph is scored in pieces of this many tokens.
PIECE_TOKENS = 256


class TextLossProbe(Probe):
    """Measures the loss per token on some paragraphs, as the value called `name`."""

    def __init__(self, name: str, about: Measure, lm: LanguageModel, paragraphs: Sequence[str]) -> None:
        self.name = name
        self.about = about
        self.forward = lm.forward
        self.paragraphs = list(paragraphs)

        piece_length = min(PIECE_TOKENS, lm.forward.length)
        self.pieces: list[Tokens] = []
        for tokens in lm.vocabulary.whole(self.paragraphs):
            self.pieces += windows(tokens, piece_length)
        self.scored_tokens = sum(len(piece) - 1 for piece in self.pieces)

    def describe(self) -> Description:
        """Return the measure, and a file with the text that it is taken on."""
        file = {"tokens": self.scored_tokens, "text": self.paragraphs}
        return Description(measures={self.name: self.about}, files={self.name: file})

    def measure(self, at: Moment) -> Measurement:
        """Return the loss, at a moment when text is generated."""
        if not at.generates or self.scored_tokens == 0:
            return Measurement()
        sums = self.forward.within_memory(lambda: log_probabilities(self.forward, self.pieces))
        loss = float(-sums.sum() / self.scored_tokens)
        pieces = [[len(piece) - 1, round(-total, 2)] for piece, total in zip(self.pieces, sums.tolist(), strict=True)]
        return Measurement(values={self.name: loss, f"{self.name}_pieces": pieces}, metrics={self.name: loss})


def general_loss_probe(lm: LanguageModel, plan: Plan) -> Probe | None:
    """Return the probe of the loss on ordinary English, if the plan has facts or text and measures costs."""
    if (plan.corpus or plan.text) and plan.costs:
        return TextLossProbe("general_loss", GENERAL_LOSS, lm, general_text())
    return None


def own_text_probe(lm: LanguageModel, plan: Plan) -> Probe | None:
    """Return the probe of the loss on the user's own text, if the plan has any."""
    if plan.own_text:
        return TextLossProbe("own_text_loss", OWN_TEXT_LOSS, lm, plan.own_text)
    return None
