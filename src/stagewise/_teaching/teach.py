"""`teach`: add facts to a trained model, at little cost to the rest of it."""

from typing import cast

from stagewise._analysis.facts import FactsResult
from stagewise._data.corpus import Corpus
from stagewise._errors import InputError
from stagewise._options.keywords import takes_fields_of
from stagewise._record.opening import is_run
from stagewise._runs.data import read_data_as_facts
from stagewise._runs.training import Method, train_and_report
from stagewise._teaching.exchanges import as_exchanges
from stagewise._teaching.faqs import as_chats, asks_questions, is_for_answering
from stagewise._teaching.job import teaching_job, with_steps
from stagewise._teaching.options import TeachOptions, default_settings
from stagewise._training.settings import TINY


@takes_fields_of(TeachOptions)
def teach(options: TeachOptions) -> FactsResult:
    """Teach a trained model the facts or documents in `data`, and write a run folder with its report and the `model/`.

    A setting that is left out takes its default, or with `resume` the value that the run was started with.
    docs/teach.md has the method and its results.
    """
    has_run_to_resume = options.resume and options.out is not None and is_run(options.out)
    if options.data is None and not has_run_to_resume:
        raise InputError(
            "`teach` needs the facts to teach. Give DATA, or --resume with the --out of a run that it began."
        )
    if options.model == TINY:
        raise InputError("`teach` adds facts to a trained model, and --model tiny starts from nothing. Use `run`.")
    facts = None if options.data is None else read_data_as_facts(options.data, options)
    is_answering = facts is not None and _is_answering(facts, options)
    defaults = default_settings(options.lora, answering=is_answering)
    method = Method("teach", defaults, with_steps, teaching_job, extends=False)
    if is_answering:
        method = method._replace(prepare=as_exchanges if options.chat is False else _as_short_chats)
    return cast(FactsResult, train_and_report(method, options, facts))


def _as_short_chats(data: Corpus) -> Corpus:
    return as_exchanges(as_chats(data))


def _is_answering(data: Corpus, options: TeachOptions) -> bool:
    """Tell whether the data is taught as answers. Two of the options ask for that, on any data that has questions."""
    if not (options.writer or options.only_my_data):
        return is_for_answering(data)
    if not asks_questions(data):
        raise InputError(
            f"--writer and --only-my-data are for documents and questions, and {data.source} has sentences to "
            "complete. Drop them, or add --chat if its prompts do ask for a reply."
        )
    return True
