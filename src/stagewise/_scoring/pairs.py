"""Score minimal pairs: a pair is correct if its good sentence is the likelier one."""

import polars as pl

from stagewise._data.pairs import PairSet
from stagewise._errors import InputError
from stagewise._models.ranks import ALONE, Ranks
from stagewise._scoring.forward import Forward
from stagewise._scoring.likelihood import Advance, log_probabilities
from stagewise._scoring.tokens import Vocabulary
from stagewise._words import quote


class PairScorer:
    """Gives each sentence's log-probability, summed over all its tokens, as the weights change."""

    def __init__(self, forward: Forward, vocabulary: Vocabulary, pairs: PairSet, ranks: Ranks = ALONE) -> None:
        self.forward, self.ranks, self.items = forward, ranks, pairs.table["item"]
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

    def __call__(self, advance: Advance = lambda share: None) -> pl.DataFrame:
        parts = self.ranks.each(lambda: log_probabilities(self.forward, self.texts, advance).tolist())
        sums = [value for part in parts for value in part]
        return pl.DataFrame({"item": self.items, "good_log_prob": sums[::2], "bad_log_prob": sums[1::2]})
