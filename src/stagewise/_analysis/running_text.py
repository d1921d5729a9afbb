"""The analysis of a run on running text."""

from dataclasses import asdict, dataclass

import numpy as np
import polars as pl

from stagewise._analysis.means import PairMeans
from stagewise._analysis.pairs import Grammar, grammar_of
from stagewise._analysis.results import Analysis, History, Result
from stagewise._analysis.sample import join_results
from stagewise._record.folder import RunFolder
from stagewise._stages.finder import Stages, date_against

# A held-out loss that ends this far above its least, as a share of that, has turned up again.
OVERFIT_RISE = 0.02


@dataclass(frozen=True)
class TextMeans:
    """The mean losses on some passages, in nats a token.

    `loss` is `form_loss` plus `content_loss`, and also the sum of the last three fields. `word_form_loss` and
    `word_content_loss` leave out spelling. `spelling_loss` is that of whether a word goes on, and with which piece.
    """

    tokens: int
    loss: float
    form_loss: float
    content_loss: float
    word_form_loss: float
    word_content_loss: float
    spelling_loss: float


@dataclass(frozen=True)
class TextResult(Result):
    """The result of a run on running text.

    Attributes:
        text: The last probe's means on the held-out text.
        unigram: The means of the unigram baseline on that text.
        bigram: The means of the bigram baseline on that text.
        pairs: The last probe's shares of minimal pairs by field, if the run has any.
    """

    text: TextMeans
    unigram: TextMeans
    bigram: TextMeans
    pairs: dict[str, PairMeans]


@dataclass(frozen=True)
class TextAnalysis(Analysis):
    """All that the report of a run on running text shows.

    Attributes:
        passages: The number of held-out passages.
        tokens: The scored tokens of one passage, by step.
        overfit_after: The step with the least held-out loss, if that loss has turned up since.
        grammar: The curves of the run's minimal pairs, if it has any.
    """

    result: TextResult
    stages: Stages
    passages: int
    tokens: dict[int, pl.DataFrame]
    overfit_after: int | None
    grammar: Grammar | None


def text_means(passages: pl.DataFrame, prefix: str = "") -> TextMeans:
    """Return the means over scored passages. A `prefix`, such as "unigram_", chooses the columns of a baseline."""
    tokens = int(passages["tokens"].sum())

    def per_token(column: str) -> float:
        return float(passages[prefix + column].sum()) / tokens

    form_loss = per_token("form_loss")
    content_loss = per_token("content_loss")
    word_form_loss = per_token("word_form_loss")
    word_content_loss = per_token("word_content_loss")
    loss = form_loss + content_loss
    return TextMeans(
        tokens=tokens,
        loss=loss,
        form_loss=form_loss,
        content_loss=content_loss,
        word_form_loss=word_form_loss,
        word_content_loss=word_content_loss,
        spelling_loss=loss - (word_form_loss + word_content_loss),
    )


def analyse_text(folder: RunFolder) -> TextAnalysis:
    """Analyse a run on running text."""
    history = History(folder)
    steps = history.steps
    passages = folder.items()
    scored_at_steps = [join_results(passages, folder.results(step)) for step in steps]
    means_at_steps = [text_means(table) for table in scored_at_steps]
    stages = _text_stages(steps, passages, scored_at_steps)

    curve_rows = [{"step": step, **asdict(means)} for step, means in zip(steps, means_at_steps, strict=True)]
    curves = pl.DataFrame(curve_rows).rename({"tokens": "items"})
    grammar = grammar_of(folder, steps) if history.manifest.pairs else None
    result = TextResult(
        **history.result_fields(stages, curves),
        text=means_at_steps[-1],
        unigram=text_means(passages, "unigram_"),
        bigram=text_means(passages, "bigram_"),
        pairs=grammar.last if grammar else {},
    )
    return TextAnalysis(
        history=history,
        result=result,
        curves=curves,
        scores={},
        probed=tuple(passages["text", "tokens"].rows()),
        stages=stages,
        passages=len(passages),
        tokens={step: folder.results(step, "tokens") for step in steps},
        overfit_after=_overfit_after(steps, means_at_steps),
        grammar=grammar,
    )


def _text_stages(steps: list[int], passages: pl.DataFrame, scored_at_steps: list[pl.DataFrame]) -> Stages:
    """Date the losses of form and content without spelling, each against its unigram baseline."""
    # A passage's loss is a sum. Dividing by the mean length makes the mean over passages a loss per token.
    mean_tokens = passages.select(pl.mean("tokens")).item()
    form = np.array([table["word_form_loss"] for table in scored_at_steps]) / mean_tokens
    content = np.array([table["word_content_loss"] for table in scored_at_steps]) / mean_tokens
    form_baseline = passages["unigram_word_form_loss"].to_numpy() / mean_tokens
    content_baseline = passages["unigram_word_content_loss"].to_numpy() / mean_tokens
    return date_against(np.array(steps, float), form, content, (form_baseline, content_baseline))


def _overfit_after(steps: list[int], means_at_steps: list[TextMeans]) -> int | None:
    """Return the step with the least held-out loss, or None if the loss has not turned up since."""
    losses = [means.loss for means in means_at_steps]
    least_loss = min(losses)
    if losses[-1] > (1 + OVERFIT_RISE) * least_loss:
        return steps[losses.index(least_loss)]
    return None
