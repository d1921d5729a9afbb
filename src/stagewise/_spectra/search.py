"""Find the edit that lowers the loss most on half of the facts, and check it on the other half."""

from dataclasses import dataclass

import numpy as np

from stagewise._analysis.means import LOSS, Means, means_of
from stagewise._data.corpus import Corpus
from stagewise._data.selection import stratified_sample
from stagewise._engine.forward import NotFinite
from stagewise._engine.language_model import LanguageModel
from stagewise._phrasing import INTERVAL, count, nats, percent, with_interval
from stagewise._progress import progress_bar
from stagewise._record.corpus import items_table
from stagewise._scoring.encode import encode_corpus
from stagewise._scoring.scorer import Scorer
from stagewise._spectra.weights.editor import Edit, Editor
from stagewise._stages.crossing import mean_interval

LEAST_FACTS = 4
LEAST_GAIN = 1e-4  # in nats, for an edit to count as better than the best so far


@dataclass(frozen=True)
class Search:
    """The best edit's effect on the facts that did not choose it.

    Attributes:
        tried: How many edits were tried.
        chosen_on: How many facts chose among them.
        before: The means of the other facts, with no edit.
        after: Their means with the best edit.
        gain: The fall in their loss, and the two ends of its 95% interval.
        replicated: Whether that interval lies above zero.
    """

    tried: int
    chosen_on: int
    before: Means
    after: Means
    gain: tuple[float, float, float]
    replicated: bool


def search_edits(
    editor: Editor, lm: LanguageModel, facts: Corpus, candidates: list[Edit], seed: int, progress: bool
) -> tuple[Edit | None, Search]:
    """Return the best of the candidates, or None if none is better than no edit, and how it does on other facts."""
    encoded = encode_corpus(lm, facts)
    choosing_items = stratified_sample(facts.facts, len(encoded) // 2, np.random.default_rng([seed, 4]))
    checking_items = sorted(set(range(len(encoded))) - set(choosing_items))
    score_choosing = Scorer(lm, {item: encoded[item] for item in choosing_items}, control=False)
    score_checking = Scorer(lm, {item: encoded[item] for item in checking_items}, control=False)

    best = _best_edit(editor, score_choosing, candidates, progress)
    before = score_checking()
    after = before
    if best:
        with editor.trying(best):
            after = score_checking()

    loss_falls = (before.select(LOSS) - after.select(LOSS)).to_numpy()[:, 0]
    gain = mean_interval(loss_falls)
    _, least_gain, _ = gain
    items = items_table(facts.facts)
    search = Search(
        tried=len(candidates),
        chosen_on=len(choosing_items),
        before=means_of(items.join(before, on="item")),
        after=means_of(items.join(after, on="item")),
        gain=gain,
        replicated=least_gain > 0,
    )
    return best, search


def _best_edit(editor: Editor, scorer: Scorer, candidates: list[Edit], progress: bool) -> Edit | None:
    """Return the candidate with the least loss, if that is less than the loss with no edit."""
    best = None
    least_loss = scorer().select(LOSS.mean()).item()
    with progress_bar("Searching", len(candidates), progress) as bar:
        for number, candidate in enumerate(candidates, start=1):
            try:
                with editor.trying(candidate):
                    loss = scorer().select(LOSS.mean()).item()
            except NotFinite:
                continue
            if loss < least_loss - LEAST_GAIN:
                best = candidate
                least_loss = loss
            bar.reach(number)
            bar.status(f"edit {number}/{len(candidates)}  least loss {nats(least_loss)}", log=number % 10 == 0)
    return best


def search_sentences(search: Search) -> list[str]:
    """Return what a search found, for the terminal."""
    before = search.before
    after = search.after
    gain, low, high = search.gain
    return [
        f"It was the best of {count(search.tried, 'edit')} on {count(search.chosen_on, 'fact')}.",
        f"On the other {after.items:,}, the loss went from {nats(before.loss)} to {nats(after.loss)}, a gain of "
        f"{with_interval(nats(gain), nats(low), nats(high), INTERVAL)}, and correct answers from "
        f"{percent(before.correct)} to {percent(after.correct)}.",
        "The gain held." if search.replicated else "The gain did not hold there, so do not rely on this edit.",
    ]
