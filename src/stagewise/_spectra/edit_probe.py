"""A model's facts, scored as it is and with each of some edits to its spectra."""

from collections.abc import Sequence
from typing import Any

import polars as pl

from stagewise._data.corpus import Corpus
from stagewise._engine.forward import NotFinite
from stagewise._engine.language_model import LanguageModel
from stagewise._probes.interface import Description, Measurement, Moment, Probe
from stagewise._record.corpus import corpus_record, items_table
from stagewise._scoring.encode import encode_corpus
from stagewise._scoring.scorer import Scorer
from stagewise._spectra.weights.editor import Edit, Editor

_NAME: dict[str, Any] = {"band": pl.String, "dropped": pl.Boolean, "layers": pl.List(pl.Int64), "control": pl.String}


class EditsProbe(Probe):
    """Gives the unedited model's results, and those of every edit that it has been asked to `score`."""

    def __init__(self, lm: LanguageModel, corpus: Corpus, editor: Editor) -> None:
        self.corpus, self.editor, self.not_finite = corpus, editor, 0
        self.scorer = Scorer(lm, dict(enumerate(encode_corpus(lm, corpus))), control=False)
        self.scored = [self._named([None, False, None, None])]

    def _named(self, name: Sequence[object]) -> pl.DataFrame:
        return pl.DataFrame([name], _NAME, orient="row").join(self.scorer(), how="cross")

    def score(self, edit: Edit) -> None:
        try:
            with self.editor.trying(edit):
                self.scored.append(self._named([str(edit.band), edit.drop, edit.layers, edit.control]))
        except NotFinite:
            self.not_finite += 1

    def describe(self) -> Description:
        origin, files = corpus_record(self.corpus, items_table(self.corpus.facts), None)
        return Description(manifest={"data": origin}, files=files)

    def measure(self, at: Moment) -> Measurement:
        return Measurement({"not_finite": self.not_finite}, {"edits": pl.concat(self.scored)})
