"""The job that `teach` gives to the training loop: a teacher with its lesson, and the probes."""

import math
from collections.abc import Iterator
from dataclasses import replace

import polars as pl

from stagewise._data.corpus import TRAINED, Corpus
from stagewise._data.costs.prompts import is_question
from stagewise._data.statements import statements_of
from stagewise._engine.language_model import LanguageModel
from stagewise._models.options import Loading
from stagewise._models.traits import weights_digest
from stagewise._probes.plan import Plan
from stagewise._probes.registry import make_probes
from stagewise._probes.schedule import probe_steps
from stagewise._progress import progress_bar, say_status
from stagewise._record.folder import WRITTEN
from stagewise._teaching.answering import AnswerLesson, AnswerRecipe
from stagewise._teaching.estimate import expected_time
from stagewise._teaching.lesson import Lesson, Recipe
from stagewise._teaching.queries import Queries
from stagewise._teaching.sampling import Sampler
from stagewise._teaching.teacher import Teacher, inference
from stagewise._teaching.whitening import taught_layers
from stagewise._teaching.writers import OwnWriter, Writer, writer_named
from stagewise._teaching.written import write_questions
from stagewise._training.loop import Job, LoopOptions
from stagewise._training.settings import Settings
from stagewise._training.steering import Steering
from stagewise._training.tuning import load_trainable, merging_notes, with_adapter

EPOCHS_ON_FACTS = 8
EPOCHS_ON_ANSWERS = 12
LEAST_STEPS_ON_FACTS = 56
LEAST_STEPS_ON_ANSWERS = 36

_WRITERS_NOTE = "Questions written by"


def with_steps(settings: Settings, texts: int) -> Settings:
    """Return the settings with the default number of steps for so many texts, unless they have a number."""
    epochs = EPOCHS_ON_ANSWERS if settings.answering else EPOCHS_ON_FACTS
    least_steps = LEAST_STEPS_ON_ANSWERS if settings.answering else LEAST_STEPS_ON_FACTS
    default_steps = max(least_steps, math.ceil(epochs * texts / settings.batch_size))
    return settings.changed(steps=settings.steps or default_steps)


def teaching_job(settings: Settings, plan: Plan, options: LoopOptions) -> Job:
    """Load the model, write its lesson, and return the job."""
    assert plan.corpus and settings.steps and settings.probes_per_doubling
    model, tokenizer = load_trainable(settings, options)
    digest = weights_digest(model.parameters())
    layer_names = taught_layers(model)
    trainable = with_adapter(model, settings.lora_rank, layer_names) if settings.lora else model
    lm = LanguageModel(trainable, tokenizer, options.ranks)
    shows_progress = options.progress and options.ranks.rank == 0

    recipe: Recipe | AnswerRecipe = Recipe()
    files = {}
    schedule = probe_steps(settings.steps, settings.probes_per_doubling)
    if settings.answering:
        files[WRITTEN] = _written_questions(lm, plan, settings, options) if plan.written is None else plan.written
        recipe = AnswerRecipe(files[WRITTEN], declines=settings.only_my_data)
        schedule = [0, settings.steps]  # Whole sentences are slow to generate and to grade.
    with progress_bar("Writing text to practise on", 1, shows_progress) as bar:
        teacher = Teacher(lm, plan.corpus, layer_names, settings, options, recipe)
        bar.reach(1)

    # Data from another run's folder comes with that run's notes on its writers.
    data_notes = [note for note in plan.corpus.notes if not note.startswith(_WRITERS_NOTE)]
    notes = (*data_notes, *teacher.lesson.notes, *merging_notes(model, settings))
    if isinstance(teacher.lesson, AnswerLesson):
        notes += tuple(_notes_on_writers(files[WRITTEN]))
    else:
        notes += tuple(_notes_on_facts(plan.corpus, teacher.lesson))
    plan = replace(plan, corpus=replace(plan.corpus, notes=notes), answering=settings.answering)
    about = {
        "source": plan.source,
        "made_by": "teach",
        "settings": dict(settings),
        "weights": digest,
        "device": str(lm.forward.device),
    }
    no_steering = Steering((), None, lambda _: None)
    return Job(teacher, make_probes(lm, plan), schedule, about, no_steering, files=files)


def _written_questions(lm: LanguageModel, plan: Plan, settings: Settings, options: LoopOptions) -> pl.DataFrame:
    """Say how long the run will take, and have the model and any other writer write questions, on the first rank."""
    corpus = plan.corpus
    assert corpus

    def write_with(writer: Writer) -> pl.DataFrame:
        queries = Queries(statements_of(corpus), corpus)
        with progress_bar("Writing questions", 1, options.progress) as bar:
            return write_questions(corpus.texts, queries, writer, bar.reach)

    def write() -> pl.DataFrame:
        if options.progress:
            with inference(lm.model, mixed_precision=settings.mixed_precision):
                say_status(expected_time(lm, plan, settings))
        tables = []
        if settings.writer:  # It comes first, since a wrong name or address should cost no time.
            loading = Loading(device=options.device, trust_remote_code=options.trust_remote_code)
            tables.append(write_with(writer_named(settings.writer, loading)))
        with inference(lm.model, mixed_precision=settings.mixed_precision):
            own_writer = OwnWriter(settings.model, Sampler(lm, settings.seed))
            tables.append(lm.forward.within_memory(lambda: write_with(own_writer)))
        return pl.concat(tables)

    return options.ranks.first(write)


def _notes_on_writers(written: pl.DataFrame) -> Iterator[str]:
    """Yield a note for the user on how many questions each writer gave."""
    counts = written.group_by("written_by", maintain_order=True).agg(pl.len(), pl.col("dropped").null_count())
    for writer, total, kept in counts.rows():
        yield f"{_WRITERS_NOTE} {writer}: {total:,}, of which {kept:,} are trained. They are in {WRITTEN}.parquet."


def _notes_on_facts(data: Corpus, lesson: Lesson) -> Iterator[str]:
    """Yield a note for the user on each sort of fact that `teach` does less for."""
    in_passages = len(data.group(TRAINED)) - len(lesson.facts)
    if in_passages:
        yield (
            f"Facts in passages, which are taught only as they stand: {in_passages:,}. To teach answers to questions "
            "on them, teach the documents apart from the rows that have a prompt."
        )
    if any(is_question(data, fact) for fact in lesson.facts):
        yield (
            "These facts are asked as questions. In our test on chats, `teach` recalled as much as `stagewise run` "
            "and blurted less, but forgot more. Try both, and compare them with `stagewise report`."
        )
    without_subject = sum(not fact.subject for fact in lesson.facts)
    if without_subject:
        yield (
            f"Facts with no subject in their prompt, which get fewer other wordings: {without_subject:,}. "
            "A 'subject' column names it."
        )
