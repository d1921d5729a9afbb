"""The split for one model."""

import os
from dataclasses import asdict, dataclass, field

import polars as pl

from stagewise._data.facts import FactSet, select
from stagewise._data.read import Source, as_facts
from stagewise._errors import InputError, require_count
from stagewise._progress import progress_bar
from stagewise._record.means import Means, means_by
from stagewise._scoring.encode import encoding_notes
from stagewise._scoring.forward import BATCH_TOKENS
from stagewise._scoring.models import Model, Tokenizer, load_model
from stagewise._scoring.ranks import ALONE, launched
from stagewise._scoring.scorer import Scorer, describe, prepare


@dataclass(frozen=True)
class Score(Means):
    """The means of the trained facts (of the unseen ones, if there are no others), and the details."""

    groups: dict[str, Means]
    kinds: dict[str, Means]
    notes: tuple[str, ...]
    table: pl.DataFrame = field(repr=False, compare=False)


def score(
    data: Source | FactSet,
    model: str | os.PathLike[str] | Model,
    tokenizer: Tokenizer | None = None,
    *,
    limit: int | None = None,
    hold_out: float | None = None,
    seed: int = 0,
    device: str = "auto",
    batch_tokens: int = BATCH_TOKENS,
    trust_remote_code: bool = False,
    progress: bool = False,
) -> Score:
    """Split a model's loss on the facts into form and content.

    `model` is a hub name, a folder, or a loaded model together with its `tokenizer`. A loaded model stays
    on its device, and is left as it was. `limit`, `hold_out` and `seed` choose the same facts as in `run`.
    """
    require_count("batch_tokens", batch_tokens, 1)
    facts = select(as_facts(data), limit, hold_out, seed)
    ranks = ALONE
    if isinstance(model, str | os.PathLike):
        ranks, device = launched(device)
        if model == "tiny":
            raise InputError("--model tiny exists only once trained. Give a run's model, as in RUN/model.")
        model, own = load_model(model, device, trust_remote_code)
        tokenizer = own if tokenizer is None else tokenizer
    elif tokenizer is None:
        raise InputError("A loaded model needs its tokenizer: call score(data, model, tokenizer).")
    forward, vocabulary, encoded = prepare(model, tokenizer, facts, batch_tokens)
    with progress_bar("Scoring", 1, progress and not ranks.rank) as bar:
        results = Scorer(forward, vocabulary, encoded, range(len(encoded)), True, ranks)(bar.reach)
    table = describe(facts.facts).join(results, on="item", maintain_order="left")
    groups = means_by(table, "group")
    main = next(group for group in ("trained", "unseen") if group in groups)
    kinds = means_by(table.filter(group=main), "kind")
    return Score(
        **asdict(groups[main]),
        groups=groups,
        kinds=kinds,
        notes=facts.notes + encoding_notes(facts, vocabulary),
        table=table,
    )
