"""The objective of `teach` as a callback of transformers' Trainer, and so of TRL's."""

import random
from typing import Any

import torch
from transformers import TrainerCallback

from stagewise._data.corpus import TRAINED, Corpus, require_facts
from stagewise._data.formats.tables import Source
from stagewise._data.sources import as_facts
from stagewise._engine.language_model import LanguageModel
from stagewise._errors import InputError
from stagewise._integrations.training_data import tokenizer_of
from stagewise._models.borrowing import evaluating
from stagewise._models.ranks import current, is_sharded
from stagewise._models.types import Tokenizer
from stagewise._teaching.lesson import Lesson, Recipe
from stagewise._teaching.teacher import LEAST_TOKENS, backpropagate

# Your optimizer does not spare ordinary text as a whitened step does, so some is held.
RECIPE = Recipe(general=0.5)
PASS_TOKENS = 256


class TrainerTeacher(TrainerCallback):  # type: ignore[misc]
    """`trainer.add_callback(TrainerTeacher(trainer, data))`, while the trainer's model is still the base model.

    Your trainer trains on your texts as before. To each of its steps this adds the gradient of `teach`'s other
    drills, for as many of the facts in `data` as the step has examples. The logged loss stays your own.
    """

    def __init__(self, trainer: Any, data: Source | Corpus, *, tokenizer: Tokenizer | None = None) -> None:
        tokenizer = tokenizer_of(trainer, tokenizer, "TrainerTeacher")
        if trainer.is_fsdp_enabled or trainer.is_deepspeed_enabled or is_sharded(trainer.model):
            raise InputError(
                "TrainerTeacher needs the whole model in each process. Use DDP, and not FSDP or DeepSpeed."
            )
        require_facts(corpus := as_facts(data), TRAINED)
        self._trainer, self._lm = trainer, LanguageModel(trainer.model, tokenizer)
        with evaluating(trainer.model):
            self._lesson = Lesson(self._lm, corpus, trainer.args.seed, RECIPE, LEAST_TOKENS)
        texts = len(self._lesson.texts)
        self._order = random.Random(trainer.args.seed).sample(range(texts), texts)

    def on_train_begin(self, args: Any, state: Any, control: Any, model: Any, **_: Any) -> None:
        """The trainer may have moved its model, or made it anew. Passes are small, since none is checkpointed."""
        self._lm = LanguageModel(model, self._lm.vocabulary.tokenizer, batch_tokens=PASS_TOKENS)

    def on_step_begin(self, args: Any, state: Any, control: Any, **_: Any) -> None:
        lesson, model, ranks = self._lesson, self._lm.model, current()
        own = min(args.train_batch_size * args.gradient_accumulation_steps, len(lesson.texts))
        first, rng = (
            (state.global_step * ranks.size + ranks.rank) * own,
            random.Random(f"{args.seed} {state.global_step} {ranks.rank}"),
        )
        turns = (divmod(n, len(self._order)) for n in range(first, first + own))
        visits = [lesson.practice(self._order[place], visit, rng) for visit, place in turns]
        # The trainer's own loss is a mean over its tokens, and `backward` divides by the accelerator's parts of a step.
        scale = self._trainer.accelerator.gradient_accumulation_steps / sum(len(text.listed) for text, _ in visits)
        with evaluating(model), torch.enable_grad():
            drills = [drill for _, others in visits for drill in others]
            backpropagate(self._lm.forward, drills, lambda loss: self._trainer.accelerator.backward(loss * scale))
