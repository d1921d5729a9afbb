"""The job of `teach`: a lesson, practised in `run`'s loop."""

import math
import random
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from dataclasses import asdict, replace
from pathlib import Path

import torch
from torch import Tensor

from stagewise._data.corpus import TRAINED, Corpus
from stagewise._data.costs.prompts import is_question
from stagewise._engine.forward import Forward
from stagewise._engine.language_model import LanguageModel
from stagewise._errors import InputError
from stagewise._models.borrowing import evaluating, without_dropout
from stagewise._models.ranks import ALONE
from stagewise._models.safetensors_files import opened
from stagewise._models.traits import weights_digest
from stagewise._models.types import Model
from stagewise._probes.plan import Plan
from stagewise._probes.registry import make_probes
from stagewise._probes.schedule import probe_steps
from stagewise._progress import progress_bar
from stagewise._teaching.lesson import Lesson, Recipe
from stagewise._teaching.objective import Drill, losses
from stagewise._teaching.whitening import Whitened, taught_layers, usual_activity, widths
from stagewise._training.loop import Job, RunOptions
from stagewise._training.settings import Settings
from stagewise._training.steering import Steering
from stagewise._training.trainer import Trainer
from stagewise._training.tuning import load_trainable, merging_notes, save_trained, with_adapter

EPOCHS, LEAST_STEPS = 8, 56
DEFAULTS = Settings(lr=0.012, batch_size=16, probe_facts=64, probes_per_doubling=1, spectra="none")
LORA_RANK = 128
LEAST_TOKENS = 3000  # of ordinary text. A layer needs twice as many as it has inputs.


def with_steps(settings: Settings, texts: int) -> Settings:
    return replace(settings, steps=settings.steps or max(LEAST_STEPS, math.ceil(EPOCHS * texts / settings.batch_size)))


@contextmanager
def as_the_base(model: Model, mixed_precision: bool = False) -> Iterator[None]:
    with evaluating(model), torch.autocast(model.device.type, torch.bfloat16, enabled=mixed_precision):
        yield


def backpropagate(
    forward: Forward, drills: Sequence[Drill], backward: Callable[[Tensor], object], mixed_precision: bool = False
) -> Tensor:
    """Give `backward` the summed loss of each pass through the model, and return each drill's."""
    found, queries = torch.zeros(len(drills), device=forward.device), [drill.query for drill in drills]
    for batch, packed in forward.plan(queries):
        with torch.autocast(forward.device.type, torch.bfloat16, enabled=mixed_precision):
            logits = forward.run(queries, batch, packed).by_read()
        each = losses([drills[i] for i in batch], logits)
        backward(each.sum())
        found[batch] = each.detach()
    return found


class Teacher(Trainer):
    """Trains the `layers` alone, or with LoRA their adapters. The second half of the run lowers the rate to zero."""

    def __init__(
        self,
        lm: LanguageModel,
        data: Corpus,
        layers: list[str],
        settings: Settings,
        options: RunOptions,
        recipe: Recipe,
    ) -> None:
        self.lm, self.recipe, self.options = lm, recipe, options
        base = lm.model.get_base_model() if settings.lora else lm.model  # type: ignore[operator]
        watched = [base.get_submodule(name) for name in layers]
        self.layers = [_adapter(layer) for layer in watched] if settings.lora else watched
        with as_the_base(lm.model, settings.mixed_precision):
            inputs = max((widths(layer) or (0, 0))[0] for layer in self.layers)
            tokens = max(2 * inputs, LEAST_TOKENS)
            self.lesson = lm.forward.within_memory(lambda: Lesson(lm, data, settings.seed, recipe, tokens))
            self.usual = usual_activity(lm.forward, watched, self.lesson.untaught) if recipe.whitened else []
        for tensor in (tensor for usual in self.usual for tensor in usual) if options.ranks != ALONE else ():
            torch.distributed.broadcast(tensor, 0)  # so that every rank takes the same step, to the last bit
        if recipe.whitened:
            lm.model.requires_grad_(False)
            for layer in self.layers:
                layer.weight.requires_grad_(True)
        super().__init__(lm.model, len(self.lesson.texts), settings, options.ranks)

    def _optimizer(self) -> torch.optim.Optimizer:
        if not self.recipe.whitened:
            return super()._optimizer()
        return Whitened(self.layers, self.usual, self.settings.lr or 0, self.settings.mixed_precision)

    def step(self, step: int, lr_factor: float = 1) -> float:
        return super().step(step, lr_factor * min(1, 2 * (1 - (step - 1) / (self.settings.steps or step))))

    def add_gradients(self, batch: list[int]) -> tuple[Tensor, int]:
        without_dropout(self.model)  # the targets are the base model's without dropout
        rng, first = random.Random(f"{self.seed} {self.taken}"), self.taken * self.batch_size
        visits = [self.lesson.practice(text, (first + n) // self.size, rng) for n, text in enumerate(batch)]
        mine = visits[share := self.ranks.share(len(visits))]
        drills = [own for own, _ in mine] + [drill for _, others in mine for drill in others]
        found = torch.zeros(len(batch), device=self.lm.forward.device)
        forward, mixed = self.lm.forward, self.settings.mixed_precision
        found[share] = self._within_memory(
            forward, lambda: backpropagate(forward, drills, lambda loss: (loss / len(batch)).backward(), mixed)
        )[: len(mine)]
        if self.ranks != ALONE:
            torch.distributed.all_reduce(found)
            for weight in self.trained.values():
                weight.grad = torch.zeros_like(weight) if weight.grad is None else weight.grad
                torch.distributed.all_reduce(weight.grad)
        return found, sum(len(own.listed) for own, _ in visits)

    def _clip(self) -> Tensor:
        """A whitened step has a size of its own."""
        if not self.recipe.whitened:
            return super()._clip()
        return torch.stack(
            [weight.grad.sum().cpu() for weight in self.trained.values() if weight.grad is not None]
        ).sum()

    def restore(self, path: Path) -> tuple[int, float | None]:
        with opened(path) as file:
            saved = {key.removeprefix("model/") for key in list(file.keys()) if key.startswith("model/")}
        if saved != self.trained.keys():
            raise InputError(f"{path.parent} was begun by a release that taught other layers. Start a new run.")
        return super().restore(path)

    def export(self, folder: Path) -> None:
        self.ranks.first(
            lambda: save_trained(self.model, self.lm.vocabulary.tokenizer, folder, self.settings, self.options)
        )


@torch.no_grad()
def _adapter(layer: torch.nn.Module) -> torch.nn.Module:
    """LoRA's A starts at zero and is trained. B is fixed, and spreads A's output over random directions.

    A reads the layer's own inputs, so it takes the same whitened step. B is scaled to keep that step's size.
    """
    a, b = layer.get_submodule("lora_A.default"), layer.get_parameter("lora_B.default.weight")
    a.get_parameter("weight").zero_()
    # No checkpoint holds B, so it is drawn on the CPU, whatever device a run is resumed on. peft doubles it.
    b.copy_(torch.nn.init.orthogonal_(torch.empty(b.shape), gain=math.sqrt(len(b) / min(b.shape)) / 2))
    return a


def teaching(settings: Settings, plan: Plan, options: RunOptions) -> Job:
    assert plan.corpus and settings.steps and settings.probes_per_doubling
    model, tokenizer = load_trainable(settings, options)
    weights, layers = weights_digest(model.parameters()), taught_layers(model)
    lm = LanguageModel(
        with_adapter(model, settings.lora_rank, layers) if settings.lora else model, tokenizer, options.ranks
    )
    with progress_bar("Writing text to practise on", 1, options.progress and not options.ranks.rank) as bar:
        teacher = Teacher(lm, plan.corpus, layers, settings, options, Recipe())
        bar.reach(1)
    notes = (
        *plan.corpus.notes,
        *teacher.lesson.notes,
        *_notes(plan.corpus, teacher.lesson),
        *merging_notes(model, settings),
    )
    plan = replace(plan, corpus=replace(plan.corpus, notes=notes))
    about = {"source": plan.source, "made_by": "teach", "settings": asdict(settings), "weights": weights}
    return Job(
        teacher,
        make_probes(lm, plan),
        probe_steps(settings.steps, settings.probes_per_doubling),
        about | {"device": str(lm.forward.device)},
        Steering((), None, lambda _: None),
    )


def _notes(data: Corpus, lesson: Lesson) -> Iterator[str]:
    if recited := len(data.group(TRAINED)) - len(lesson.facts):
        yield (
            f"Facts in passages, which are taught only as they stand: {recited:,}. To teach answers to questions on "
            "them, teach a table of questions, such as `stagewise facts --draft` writes."
        )
    if any(is_question(data, fact) for fact in lesson.facts):
        yield (
            "These facts are asked as questions. In our test on chats, `teach` recalled as much as `stagewise run` "
            "and blurted less, but forgot more. Try both, and compare them with `stagewise report`."
        )
    if bare := sum(not fact.subject for fact in lesson.facts):
        yield (
            f"Facts with no subject in their prompt, which get fewer other wordings: {bare:,}. "
            "A 'subject' column names it."
        )
