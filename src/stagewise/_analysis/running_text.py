"""The analysis of a run on running text."""

from dataclasses import asdict, dataclass

import numpy as np
import polars as pl

from stagewise._analysis.means import PairMeans
from stagewise._analysis.pairs import Grammar, grammar_of
from stagewise._analysis.results import Analysis, History, Result
from stagewise._analysis.sample import scored
from stagewise._record.folder import RunFolder
from stagewise._stages.finder import Stages, date_against

DATED = ("word_form_loss", "word_content_loss")
# A held-out loss that ends this far above its least has turned up again.
RISEN = 0.02


@dataclass(frozen=True)
class TextMeans:
    """In nats a token. `loss` is `form_loss` plus `content_loss`, and also the sum of the last three.

    Those leave out spelling, or are spelling: whether a word goes on, and with which piece.
    """

    tokens: int
    loss: float
    form_loss: float
    content_loss: float
    word_form_loss: float
    word_content_loss: float
    spelling_loss: float


def text_means(passages: pl.DataFrame, prefix: str = "") -> TextMeans:
    tokens = int(passages["tokens"].sum())
    form, content, *words = (
        float(passages[prefix + name].sum()) / tokens for name in ("form_loss", "content_loss", *DATED)
    )
    return TextMeans(tokens, form + content, form, content, words[0], words[1], form + content - sum(words))


@dataclass(frozen=True)
class TextResult(Result):
    """The last probe's means on the held-out `text`, those of the two baselines, and any minimal `pairs` by field."""

    text: TextMeans
    unigram: TextMeans
    bigram: TextMeans
    pairs: dict[str, PairMeans]


@dataclass(frozen=True)
class TextAnalysis(Analysis):
    result: TextResult
    stages: Stages
    passages: int
    tokens: dict[int, pl.DataFrame]  # one passage, by step
    overfit_after: int | None
    grammar: Grammar | None


def analyse_text(folder: RunFolder) -> TextAnalysis:
    history, items = History(folder), folder.items()
    steps, usual = history.steps, items.select(pl.mean("tokens")).item()
    tables = [scored(items, folder.results(step)) for step in steps]
    means = list(map(text_means, tables))
    form, content = (np.array([table[name] for table in tables]) / usual for name in DATED)
    baselines = items[f"unigram_{DATED[0]}"].to_numpy() / usual, items[f"unigram_{DATED[1]}"].to_numpy() / usual
    stages = date_against(np.array(steps, float), form, content, baselines)
    curves = pl.DataFrame([{"step": step, **asdict(own)} for step, own in zip(steps, means, strict=True)]).rename(
        {"tokens": "items"}
    )
    grammar = grammar_of(folder, steps) if history.manifest.pairs else None
    result = TextResult(
        **history.result_fields(stages, curves),
        text=means[-1],
        unigram=text_means(items, "unigram_"),
        bigram=text_means(items, "bigram_"),
        pairs=grammar.last if grammar else {},
    )
    best = min(range(len(steps)), key=lambda n: means[n].loss)
    return TextAnalysis(
        history=history,
        result=result,
        curves=curves,
        scores={},
        probed=tuple(items["text", "tokens"].rows()),
        stages=stages,
        passages=len(items),
        tokens={step: folder.results(step, "tokens") for step in steps},
        overfit_after=steps[best] if means[-1].loss > (1 + RISEN) * means[best].loss else None,
        grammar=grammar,
    )
