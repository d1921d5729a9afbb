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
# The tokens in one forward pass. Passes are small, since none is checkpointed.
PASS_TOKENS = 256


class TrainerTeacher(TrainerCallback):  # type: ignore[misc]
    """A callback that adds the drills of `teach` to each step of transformers' Trainer, or one of TRL's.

    Add it with `trainer.add_callback(TrainerTeacher(trainer, data))`, while the trainer's model is still the base
    model. Your trainer trains on your texts as before. To each of its steps this adds the gradient of `teach`'s other
    drills, for as many of the facts in `data` as the step has examples. The logged loss stays your own.

    Args:
        trainer: Your trainer, which must have the whole model in each process.
        data: The facts that your trainer trains on.
        tokenizer: The model's tokenizer. By default it is the trainer's `processing_class`.
    """

    def __init__(self, trainer: Any, data: Source | Corpus, *, tokenizer: Tokenizer | None = None) -> None:
        tokenizer = tokenizer_of(trainer, tokenizer, "TrainerTeacher")
        if trainer.is_fsdp_enabled or trainer.is_deepspeed_enabled or is_sharded(trainer.model):
            raise InputError(
                "TrainerTeacher needs the whole model in each process. Use DDP, and not FSDP or DeepSpeed."
            )
        corpus = as_facts(data)
        require_facts(corpus, TRAINED)
        self._trainer = trainer
        self._lm = LanguageModel(trainer.model, tokenizer)
        with evaluating(trainer.model):
            self._lesson = Lesson(self._lm, corpus, trainer.args.seed, RECIPE, LEAST_TOKENS)
        text_count = len(self._lesson.texts)
        self._text_order = random.Random(trainer.args.seed).sample(range(text_count), text_count)

    def on_train_begin(self, args: Any, state: Any, control: Any, model: Any, **_: Any) -> None:
        """Take up the model that will be trained, since the trainer may have moved it or made it anew."""
        self._lm = LanguageModel(model, self._lm.vocabulary.tokenizer, batch_tokens=PASS_TOKENS)

    def on_step_begin(self, args: Any, state: Any, control: Any, **_: Any) -> None:
        """Add the gradient of the drills that go with this rank's next texts."""
        ranks = current()
        rng = random.Random(f"{args.seed} {state.global_step} {ranks.rank}")
        examples_per_rank = args.train_batch_size * args.gradient_accumulation_steps
        text_count = min(examples_per_rank, len(self._text_order))
        # The steps, and within each the ranks, take their turns at one endless round of the texts.
        first_turn = (state.global_step * ranks.size + ranks.rank) * text_count

        drills = []
        text_tokens = 0
        for turn in range(first_turn, first_turn + text_count):
            visit, place = divmod(turn, len(self._text_order))
            text, text_drills = self._lesson.practice(self._text_order[place], visit, rng)
            text_tokens += len(text.listed)
            drills += text_drills

        # The trainer's own loss is a mean over its tokens, and `backward` divides by the accelerator's parts of a step.
        accelerator = self._trainer.accelerator
        scale = accelerator.gradient_accumulation_steps / text_tokens
        with evaluating(self._lm.model), torch.enable_grad():
            backpropagate(self._lm.forward, drills, lambda loss: accelerator.backward(loss * scale))
