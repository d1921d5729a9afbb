"""A model's facts, scored as it is and with each of some edits to its spectra."""

from typing import Any

import polars as pl

from stagewise._data.corpus import Corpus
from stagewise._engine.forward import NotFinite
from stagewise._engine.language_model import LanguageModel
from stagewise._probes.interface import Description, Measurement, Moment, Probe
from stagewise._record.corpus import corpus_record, items_table
from stagewise._scoring.encode import encode_corpus
from stagewise._scoring.scorer import Scorer
from stagewise._spectra.band_analysis import UNEDITED, EditName
from stagewise._spectra.weights.editor import Edit, Editor

# The columns that say which edit a row was scored under, in the order of `EditName`.
_NAME_SCHEMA: dict[str, Any] = {
    "band": pl.String,
    "dropped": pl.Boolean,
    "layers": pl.List(pl.Int64),
    "control": pl.String,
}


class EditsProbe(Probe):
    """A probe that gives the unedited model's results, and those of every edit that it has been asked to `score`."""

    def __init__(self, lm: LanguageModel, corpus: Corpus, editor: Editor) -> None:
        self.corpus = corpus
        self.editor = editor
        self.not_finite = 0
        encoded_facts = dict(enumerate(encode_corpus(lm, corpus)))
        self.scorer = Scorer(lm, encoded_facts, control=False)
        self.tables = [self._score_facts(UNEDITED)]

    def score(self, edit: Edit) -> None:
        """Score the facts under an edit, and undo it. An edit that gives NaN logits is only counted."""
        name = EditName(str(edit.band), edit.drop, edit.layers, edit.control)
        try:
            with self.editor.trying(edit):
                self.tables.append(self._score_facts(name))
        except NotFinite:
            self.not_finite += 1

    def _score_facts(self, name: EditName) -> pl.DataFrame:
        """Score the model as it is now, and return a row for each fact under this name."""
        name_row = pl.DataFrame([list(name)], _NAME_SCHEMA, orient="row")
        return name_row.join(self.scorer(), how="cross")

    def describe(self) -> Description:
        """Return the record of the facts."""
        origin, files = corpus_record(self.corpus, items_table(self.corpus.facts), None)
        return Description(manifest={"data": origin}, files=files)

    def measure(self, at: Moment) -> Measurement:
        """Return all that has been scored so far."""
        return Measurement({"not_finite": self.not_finite}, {"edits": pl.concat(self.tables)})
