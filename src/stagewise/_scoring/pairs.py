"""Score minimal pairs: a pair is correct if its good sentence is the likelier one."""

from itertools import chain

import polars as pl

from stagewise._data.pairs import PairSet
from stagewise._engine.language_model import LanguageModel
from stagewise._engine.likelihood import log_probabilities
from stagewise._engine.packing import Tokens
from stagewise._errors import InputError
from stagewise._phrasing import quote
from stagewise._progress import Advance, ignore_progress


class PairScorer:
    """Gives each sentence's log-probability, summed over all its tokens, as the weights change."""

    def __init__(self, lm: LanguageModel, pairs: PairSet) -> None:
        self.lm = lm
        self.items = pairs.table["item"]
        share = lm.ranks.share(len(self.items))
        self._sentences = _encode_sentences(lm, pairs)[2 * share.start : 2 * share.stop]

    def __call__(self, advance: Advance = ignore_progress) -> pl.DataFrame:
        """Return a row for each pair, with the log-probabilities of its good sentence and its bad one."""
        shares = self.lm.on_each_rank(lambda: log_probabilities(self.lm.forward, self._sentences, advance).tolist())
        sums = list(chain.from_iterable(shares))
        return pl.DataFrame({"item": self.items, "good_log_prob": sums[::2], "bad_log_prob": sums[1::2]})


def _encode_sentences(lm: LanguageModel, pairs: PairSet) -> list[Tokens]:
    """Return the tokens of each pair's good sentence and then its bad one. Refuse any that the model cannot take."""
    sentences = list(chain.from_iterable(pairs.table.select("good", "bad").iter_rows()))
    start = lm.vocabulary.start()
    encoded = []
    for sentence, tokens in zip(sentences, lm.vocabulary.whole(sentences), strict=True):
        has_start = tokens[: len(start)] == start
        with_start = tokens if has_start else start + tokens
        if not 2 <= len(with_start) <= lm.forward.length or max(with_start) >= lm.vocabulary.size:
            raise InputError(
                f"{pairs.source}: the model cannot take {quote(sentence)}, of {len(with_start):,} tokens. It takes "
                f"{lm.forward.length:,}, from its own tokenizer."
            )
        encoded.append(with_start)
    return encoded
