"""Score minimal pairs: a pair is correct if its good sentence is the likelier one."""

import polars as pl

from stagewise._data.pairs import PairSet
from stagewise._engine.language_model import LanguageModel
from stagewise._engine.likelihood import log_probabilities
from stagewise._errors import InputError
from stagewise._phrasing import quote
from stagewise._progress import Advance, unheard


class PairScorer:
    """Gives each sentence's log-probability, summed over all its tokens, as the weights change."""

    def __init__(self, lm: LanguageModel, pairs: PairSet) -> None:
        forward, vocabulary, ranks = lm.forward, lm.vocabulary, lm.ranks
        self.lm, self.items = lm, pairs.table["item"]
        sentences = [sentence for pair in pairs.table.select("good", "bad").iter_rows() for sentence in pair]
        start = vocabulary.start()
        texts = [text if text[: len(start)] == start else start + text for text in vocabulary.whole(sentences)]
        for sentence, text in zip(sentences, texts, strict=True):
            if not 2 <= len(text) <= forward.length or max(text) >= vocabulary.size:
                raise InputError(
                    f"{pairs.source}: the model cannot take {quote(sentence)}, of {len(text):,} tokens. It takes "
                    f"{forward.length:,}, from its own tokenizer."
                )
        own = ranks.share(len(self.items))
        self.texts = texts[2 * own.start : 2 * own.stop]

    def __call__(self, advance: Advance = unheard) -> pl.DataFrame:
        parts = self.lm.on_each_rank(lambda: log_probabilities(self.lm.forward, self.texts, advance).tolist())
        sums = [value for part in parts for value in part]
        return pl.DataFrame({"item": self.items, "good_log_prob": sums[::2], "bad_log_prob": sums[1::2]})
