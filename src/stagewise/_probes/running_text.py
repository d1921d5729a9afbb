"""Form and content on the held-out passages of a corpus."""

from dataclasses import asdict

from stagewise._analysis.running_text import text_means
from stagewise._data.running_text import TextSample
from stagewise._engine.language_model import LanguageModel
from stagewise._phrasing import nats
from stagewise._probes.interface import Description, Measurement, Moment, Probe
from stagewise._probes.plan import Plan
from stagewise._record.manifest import Origin
from stagewise._scoring.running_text import TextScorer


class TextProbe(Probe):
    """Scores the held-out passages of a running text at every probe."""

    def __init__(self, lm: LanguageModel, sample: TextSample, digest: str) -> None:
        self.scorer = TextScorer(lm, sample)
        text = sample.text
        self.origin = Origin(text.source, (*text.notes, *self.scorer.notes), digest)
        self.file = {"path": text.path, "encoding": text.encoding}

    def describe(self) -> Description:
        """Return where the text came from, its passages, and how to read it again."""
        return Description(manifest={"data": self.origin}, files={"items": self.scorer.items, "text": self.file})

    def measure(self, at: Moment) -> Measurement:
        """Return the losses on each passage and on each token of one, and their means."""
        terms = self.scorer(at.advance)
        passages = self.scorer.by_passage(terms)
        tokens = self.scorer.by_token(terms)
        means = text_means(self.scorer.items.join(passages, on="item"))
        metrics = {f"text_{name}": value for name, value in asdict(means).items() if name != "tokens"}
        status = f"loss {nats(means.loss)}  form {nats(means.word_form_loss)}  content {nats(means.word_content_loss)}"
        return Measurement(tables={"probes": passages, "tokens": tokens}, metrics=metrics, status=status)


def text_probe(lm: LanguageModel, plan: Plan) -> Probe | None:
    """Return the probe of running text, if the plan has any."""
    if plan.text:
        return TextProbe(lm, plan.text, plan.digest)
    return None
