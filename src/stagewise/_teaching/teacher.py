"""The learner of `teach`, which practises a lesson in `run`'s loop."""

import math
import random
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from pathlib import Path

import torch
from torch import Tensor
from torch.nn import Module

from stagewise._data.corpus import Corpus
from stagewise._engine.forward import Forward
from stagewise._engine.language_model import LanguageModel
from stagewise._errors import InputError
from stagewise._models.borrowing import evaluating, without_dropout
from stagewise._models.ranks import ALONE
from stagewise._models.safetensors_files import open_safetensors
from stagewise._models.types import Model
from stagewise._teaching.answering import AnswerLesson, AnswerRecipe
from stagewise._teaching.lesson import Lesson, Recipe, Visit
from stagewise._teaching.objective import Drill, losses
from stagewise._teaching.whitening import WIDEST_PART, LayerStatistics, Whitened, layer_statistics, widths
from stagewise._training.loop import LoopOptions
from stagewise._training.settings import Settings
from stagewise._training.trainer import Trainer
from stagewise._training.tuning import save_trained

# The ordinary text that is written. A layer's statistics need twice as many tokens as it has inputs.
LEAST_TOKENS = 3000
TOKENS_PER_INPUT = 2
# A pass has at most so many tokens times the MLP's width, since every later block keeps them for the backward pass.
PASS_ACTIVATIONS = 2**24


@contextmanager
def inference(model: Model, *, mixed_precision: bool = False) -> Iterator[None]:
    """Turn gradients and dropout off, and run the model in the precision that it is trained in."""
    with evaluating(model), torch.autocast(model.device.type, torch.bfloat16, enabled=mixed_precision):
        yield


def backpropagate(
    forward: Forward, drills: Sequence[Drill], backward: Callable[[Tensor], object], mixed_precision: bool = False
) -> Tensor:
    """Give `backward` the summed loss of each pass through the model, and return each drill's loss."""
    drill_losses = torch.zeros(len(drills), device=forward.device)
    queries = [drill.query for drill in drills]
    for batch, packed in forward.plan(queries):
        with torch.autocast(forward.device.type, torch.bfloat16, enabled=mixed_precision):
            logits = forward.run(queries, batch, packed).by_read()
        batch_losses = losses([drills[index] for index in batch], logits)
        backward(batch_losses.sum())
        drill_losses[batch] = batch_losses.detach()
    return drill_losses


class Teacher(Trainer):
    """A trainer that practises a lesson with whitened steps.

    It trains the named layers alone, or with LoRA their adapters. The second half of the run lowers the rate to zero.
    """

    def __init__(
        self,
        lm: LanguageModel,
        data: Corpus,
        layer_names: list[str],
        settings: Settings,
        options: LoopOptions,
        recipe: Recipe | AnswerRecipe,
    ) -> None:
        self.lm = lm
        self.options = options
        base = lm.model.get_base_model() if settings.lora else lm.model  # type: ignore[operator]
        layers = [base.get_submodule(name) for name in layer_names]
        self.trained_layers = [_prepare_adapter(layer) for layer in layers] if settings.lora else layers

        most_inputs = max(widths(layer).inputs for layer in self.trained_layers)
        general_tokens = max(TOKENS_PER_INPUT * min(most_inputs, WIDEST_PART), LEAST_TOKENS)
        with inference(lm.model, mixed_precision=settings.mixed_precision):
            self.lesson: Lesson | AnswerLesson = lm.forward.within_memory(
                lambda: recipe.lesson(lm, data, settings.seed, general_tokens)
            )
            self.statistics = lm.forward.within_memory(lambda: self._measure(layers), "measuring the layers")
        lm.forward.batch_tokens = min(lm.forward.batch_tokens, max(PASS_ACTIVATIONS // most_inputs, 1))
        self._freeze_other_weights()
        super().__init__(lm.model, len(self.lesson.texts), settings, options.ranks)

    def _measure(self, layers: Sequence[Module]) -> list[LayerStatistics]:
        """Return the layers' statistics on untaught text.

        Every rank gets those of the first, so that all take the same step, to the last bit.
        """
        statistics = layer_statistics(self.lm.forward, layers, self.lesson.untaught)
        if self.options.ranks != ALONE:
            for inverse_moments, stream_size in statistics:
                for tensor in (*inverse_moments, stream_size):
                    torch.distributed.broadcast(tensor, 0)
        return statistics

    def _freeze_other_weights(self) -> None:
        self.lm.model.requires_grad_(requires_grad=False)
        for layer in self.trained_layers:
            layer.get_parameter("weight").requires_grad_()

    def _optimizer(self) -> torch.optim.Optimizer:
        return Whitened(self.trained_layers, self.statistics, self.settings.lr or 0, self.settings.mixed_precision)

    def step(self, step: int, lr_factor: float = 1) -> float:
        """Take one step, at a rate that falls to zero over the second half of the run, and return its loss."""
        last_step = self.settings.steps or step
        share_left = 1 - (step - 1) / last_step
        return super().step(step, lr_factor * min(1, 2 * share_left))

    def add_gradients(self, batch: list[int]) -> tuple[Tensor, int]:
        """Backpropagate the mean loss of a text with its drills. Return the texts' own losses, and their tokens."""
        without_dropout(self.model)  # the targets are the base model's without dropout
        visits = self._visits(batch)
        share = self.ranks.share(len(visits))
        local_visits = visits[share]
        drills = [visit.text for visit in local_visits]
        for visit in local_visits:
            drills += visit.drills

        def backward(loss: Tensor) -> None:
            (loss / len(batch)).backward()

        def run_drills() -> Tensor:
            return backpropagate(self.lm.forward, drills, backward, self.settings.mixed_precision)

        drill_losses = self._within_memory(self.lm.forward, run_drills)
        text_losses = torch.zeros(len(batch), device=self.lm.forward.device)
        text_losses[share] = drill_losses[: len(local_visits)]
        if self.ranks != ALONE:
            torch.distributed.all_reduce(text_losses)
            self._sum_gradients_over_ranks()
        return text_losses, sum(len(visit.text.listed) for visit in visits)

    def _visits(self, batch: list[int]) -> list[Visit]:
        """Return what is trained for each text of the batch. It depends only on the seed and the step."""
        rng = random.Random(f"{self.seed} {self.taken}")
        texts_seen = self.taken * self.batch_size
        visits = []
        for place, text in enumerate(batch):
            epoch = (texts_seen + place) // self.size
            visits.append(self.lesson.practice(text, epoch, rng))
        return visits

    def _sum_gradients_over_ranks(self) -> None:
        for weight in self.trained.values():
            if weight.grad is None:
                weight.grad = torch.zeros_like(weight)
            torch.distributed.all_reduce(weight.grad)

    def _clip(self) -> Tensor:
        """Return a number that is finite only if the gradients are.

        Nothing is clipped, since a whitened step has a size of its own.
        """
        sums = [weight.grad.sum().cpu() for weight in self.trained.values() if weight.grad is not None]
        return torch.stack(sums).sum()

    def restore(self, path: Path) -> tuple[int, float | None]:
        """Load a checkpoint of the same layers, and return its step and its loss."""
        with open_safetensors(path) as file:
            keys = list(file.keys())
        saved_weights = {key.removeprefix("model/") for key in keys if key.startswith("model/")}
        if saved_weights != self.trained.keys():
            raise InputError(f"{path.parent} was begun by a release that taught other layers. Start a new run.")
        return super().restore(path)

    def export(self, folder: Path) -> None:
        """Save the trained model and its tokenizer, from the first rank."""
        tokenizer = self.lm.vocabulary.tokenizer
        self.ranks.first(lambda: save_trained(self.model, tokenizer, folder, self.settings, self.options))


@torch.no_grad()
def _prepare_adapter(layer: Module) -> Module:
    """Set the starting weights of a layer's LoRA adapter, and return its A, which is the part that is trained.

    A starts at zero. B is fixed, and spreads A's output over random directions. A reads the layer's own inputs, so it
    takes the same whitened step. B is scaled to keep that step's size.
    """
    lora_a = layer.get_submodule("lora_A.default")
    lora_a.get_parameter("weight").zero_()
    lora_b = layer.get_parameter("lora_B.default.weight")
    gain = math.sqrt(len(lora_b) / min(lora_b.shape)) / 2  # peft doubles the adapter's output
    # No checkpoint holds B, so it is drawn on the CPU, whatever device a run is resumed on.
    lora_b.copy_(torch.nn.init.orthogonal_(torch.empty(lora_b.shape), gain=gain))
    return lora_a
