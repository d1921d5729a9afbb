"""`score`: the split for one model, its ranking of candidates, or its minimal pairs."""

import os
from dataclasses import replace
from typing import NamedTuple

from stagewise._analysis.evidence import Evidence
from stagewise._analysis.gate import evidence_of_replies, with_recited
from stagewise._data.corpus import TRAINED, Corpus
from stagewise._data.costs.outside import outside_questions, read_outside
from stagewise._data.pairs import PairSet, draw_pairs
from stagewise._data.running_text import RunningText, hold_passages
from stagewise._data.selection import select
from stagewise._data.sources import Data
from stagewise._engine.language_model import LanguageModel
from stagewise._errors import InputError
from stagewise._grading.grader import grader_for
from stagewise._models.adapters import is_empty_adapter
from stagewise._models.endpoint import Endpoint
from stagewise._models.loading import load_model
from stagewise._models.options import Loading
from stagewise._models.ranks import ALONE, join_process_group
from stagewise._options.keywords import takes_fields_of
from stagewise._paths import is_address
from stagewise._probes.plan import refuse_reply_options
from stagewise._runs.data import read_data
from stagewise._runs.options import ScoreOptions
from stagewise._runs.scores import PairScore, Score, TextScore, score_facts, score_pairs, score_text, with_ranking
from stagewise._runs.served import ServedProbe, ServedScore, score_served
from stagewise._training.settings import TINY

PASSAGES = 96  # of running text that are scored, unless there is a limit


class _Scored(NamedTuple):
    """The model that is scored, its name in the result, and what the user should know about it."""

    lm: LanguageModel
    name: str
    notes: tuple[str, ...]
    shows_progress: bool


@takes_fields_of(ScoreOptions)
def score(options: ScoreOptions) -> Score | PairScore | TextScore | ServedScore:
    """Split a model's loss on facts or running text into form and content, or score minimal pairs.

    `limit`, `hold_out` and `seed` choose the same facts as in `run`.
    """
    data = read_data(options.data, options)
    if not isinstance(data, Corpus) and (options.rank or options.hold_out):
        content = "minimal pairs" if isinstance(data, PairSet) else "running text"
        raise InputError(f"{data.source} holds {content}. --rank and --hold-out are for facts.")
    if options.endpoint or is_address(options.model):
        return _score_server(data, options)
    if options.model is None:
        raise InputError("There is no model to score. Give --model, or a server's --endpoint.")
    if isinstance(data, Corpus):
        return _score_on_facts(data, options)
    refuse_reply_options(options.judge, read_outside(options.outside))
    if isinstance(data, RunningText):
        return _score_on_text(data, options)
    return _score_on_pairs(data, options)


def _score_server(data: Data, options: ScoreOptions) -> ServedScore:
    has_loading_options = dict(options.part(Loading)) != dict(Loading())
    if options.rank or has_loading_options or not isinstance(options.model, str | None):
        raise InputError("A server gives only replies. Drop --rank, and the options for loading a model.")
    if isinstance(data, Corpus):
        data = select(data, options.limit, options.hold_out, options.seed)
    outside = read_outside(options.outside)
    endpoint = Endpoint(options.endpoint, options.model) if options.endpoint else Endpoint(str(options.model))
    return score_served(ServedProbe(endpoint, data, options.judge, outside), options.progress)


def _score_on_facts(whole_corpus: Corpus, options: ScoreOptions) -> Score:
    corpus = select(whole_corpus, options.limit, options.hold_out, options.seed)
    outside = outside_questions(corpus, read_outside(options.outside))
    grader = grader_for(options.judge)
    model = _model_to_score(options)

    result = score_facts(model.lm, corpus, whole_corpus, grader, outside, model.shows_progress)
    evidence = evidence_of_replies(model.name, result, corpus.question_counts)
    evidence = with_recited(evidence, result.groups.get(TRAINED), len(corpus.group(TRAINED)))
    result = replace(result, notes=(*result.notes, *model.notes), evidence=(evidence,))
    if options.rank:
        return with_ranking(result, model.lm, corpus, model.shows_progress)
    return result


def _score_on_text(text: RunningText, options: ScoreOptions) -> TextScore:
    sample = hold_passages(text, options.limit or PASSAGES, options.seed)
    model = _model_to_score(options)
    result = score_text(model.lm, sample, model.shows_progress)
    return replace(result, notes=(*result.notes, *model.notes), evidence=(Evidence(model.name),))


def _score_on_pairs(all_pairs: PairSet, options: ScoreOptions) -> PairScore:
    pairs = draw_pairs(all_pairs, options.limit, options.seed)
    model = _model_to_score(options)
    result = score_pairs(model.lm, pairs, model.shows_progress)
    return replace(result, evidence=(Evidence(model.name),))


def _model_to_score(options: ScoreOptions) -> _Scored:
    """Load the model that is named, or take the loaded one as it is."""
    loading = options.part(Loading)
    if isinstance(options.model, str | os.PathLike):
        return _loaded(os.fspath(options.model), options, loading)
    if options.model is None or options.tokenizer is None:
        raise InputError("A loaded model needs its tokenizer: call score(data, model, tokenizer).")
    if loading.choices or loading.device_map:
        raise InputError("A loaded model is scored as it is. Drop dtype, quantize, device_map and revision.")
    lm = LanguageModel(options.model, options.tokenizer, ALONE, options.batch_tokens)
    return _Scored(lm, type(options.model).__name__, (), options.progress)


def _loaded(name: str, options: ScoreOptions, loading: Loading) -> _Scored:
    """Load the model of this name, on this process's device."""
    ranks, device = join_process_group(options.device)
    if name == TINY:
        raise InputError("--model tiny exists only once trained. Give a run's model, as in RUN/model.")
    notes = []
    if is_empty_adapter(name):
        notes.append(f"The adapter {name} is empty or all zeros, so these are the scores of its base model.")
    model, tokenizer = load_model(name, loading.changed(device=device), tokenizer=options.tokenizer)
    lm = LanguageModel(model, tokenizer, ranks, options.batch_tokens)
    full_name = f"{name}@{options.revision}" if options.revision else name
    return _Scored(lm, full_name, tuple(notes), options.progress and ranks.rank == 0)
