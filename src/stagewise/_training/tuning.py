"""The recipe of `run`: fine-tune a language model on a corpus's texts."""

from dataclasses import asdict, replace
from pathlib import Path
from typing import Any

import torch

from stagewise._data.corpus import TRAINED, Corpus, Text, asked
from stagewise._data.running_text import TextSample
from stagewise._engine.language_model import LanguageModel
from stagewise._errors import InputError
from stagewise._models.adapters import peft, with_saved_adapter
from stagewise._models.failures import OutOfMemory
from stagewise._models.hub import adapter_config, check_folder, is_gguf, located
from stagewise._models.loading import choose_device, load_model, save_model
from stagewise._models.options import Loading
from stagewise._models.parallel import replicate, shard
from stagewise._models.ranks import ALONE, whole
from stagewise._models.tiny import tiny_model, tiny_tokenizer
from stagewise._models.traits import half_precision, is_quantized, weights_digest
from stagewise._models.types import Model, Tokenizer
from stagewise._probes.plan import Plan
from stagewise._probes.registry import FeatureProbe, make_probes
from stagewise._probes.schedule import probe_steps
from stagewise._training.examples import Passages, training_examples
from stagewise._training.gradients import Example, add_gradients
from stagewise._training.loop import Job, RunOptions
from stagewise._training.settings import TINY, Settings, methods
from stagewise._training.steering import Steering
from stagewise._training.trainer import Trainer


def load_trainable(settings: Settings, options: RunOptions) -> tuple[Model, Tokenizer]:
    """Only under an adapter may the model have fewer bits than float32."""
    from transformers import BitsAndBytesConfig

    dtype = settings.dtype if settings.lora else "float32"
    device, trust = options.device, options.trust_remote_code
    how = Loading(device, trust, dtype, settings.quantize, options.device_map, settings.revision)
    if is_gguf(settings.model):
        check_folder(settings.model)
    model, tokenizer = load_model(settings.model, how, merged=True)
    if any(weight.is_meta for weight in model.parameters()):
        raise OutOfMemory(
            "placing the model, since a part that is offloaded cannot be trained", "--lora with --quantize 4bit"
        )
    if is_quantized(model) and (not settings.lora or options.fsdp):
        raise InputError(f"{settings.model} is quantised, so it is trained with --lora, and without --fsdp.")
    if is_quantized(model) and not isinstance(model.config.quantization_config, BitsAndBytesConfig):
        raise InputError(
            f"{settings.model} is quantised, and not by bitsandbytes. Give the model that it was made from."
        )
    if is_quantized(model) and adapter_config(located(settings.model, settings.revision)) is not None:
        raise InputError(f"{settings.model} is an adapter, which a quantised base would round away. Merge it first.")
    return model, tokenizer


def _make_model(settings: Settings, corpus: Corpus | TextSample, options: RunOptions) -> tuple[Model, Tokenizer]:
    """New weights are drawn from torch's global generator."""
    if settings.model == TINY:
        tokenizer = tiny_tokenizer(corpus)
        return tiny_model(tokenizer).to(choose_device(options.device)), tokenizer
    model, tokenizer = load_trainable(settings, options)
    return with_adapter(model, settings.lora_rank, "all-linear") if settings.lora else model, tokenizer


def with_adapter(model: Model, rank: int, layers: str | list[str]) -> Model:
    transposed = any(type(module).__name__ == "Conv1D" for module in model.modules())
    config = peft().LoraConfig(
        r=rank, lora_alpha=2 * rank, target_modules=layers, fan_in_fan_out=transposed, task_type="CAUSAL_LM"
    )
    return peft().get_peft_model(model, config)


def save_trained(model: Model, tokenizer: Tokenizer, folder: Path, settings: Settings, options: RunOptions) -> None:
    """`model/` is always a whole model, so an adapter is saved beside it and then merged.

    QLoRA's adapter is merged into the base as that was before quantising, which is what exporters take. A base that
    was saved quantised is unpacked for that.
    """
    if settings.lora:
        save_model(model, tokenizer, folder / "adapter")
        if settings.quantize:
            how = Loading("cpu", options.trust_remote_code, settings.dtype)
            model, _ = load_model(folder / "adapter", how, merged=True)
        elif is_quantized(model):
            model = with_saved_adapter(model.unload().dequantize(), str(folder / "adapter")).merge_and_unload()
        else:
            model = model.merge_and_unload()
    save_model(model, tokenizer, folder / "model")


def merging_notes(model: Model, settings: Settings) -> tuple[str, ...]:
    note = (
        "The scores are those of adapter/ on its base as that was loaded. Merging into model/ changes the rounding, "
        "so check it with: stagewise report RUN/adapter RUN/model --data RUN"
    )
    note += f" --quantize {settings.quantize}" if settings.quantize else ""
    return (note,) if is_quantized(model) or half_precision(model) else ()


class TextTrainer(Trainer):
    """Trains on the tokens of replies and passages."""

    def __init__(
        self,
        lm: LanguageModel,
        corpus: Corpus | TextSample,
        examples: list[Example] | Passages,
        settings: Settings,
        options: RunOptions,
    ) -> None:
        self.lm, self.corpus, self.examples, self.options = lm, corpus, examples, options
        super().__init__(lm.model, len(self.examples), settings, options.ranks)
        self.wrapper = None if self.ranks == ALONE or self.sharded else replicate(self.model)

    def add_gradients(self, batch: list[int]) -> tuple[torch.Tensor, int]:
        examples, how = [self.examples[i] for i in batch], self.settings
        forward, parts, mixed = self.lm.forward, how.accumulate, how.mixed_precision
        losses = self._within_memory(
            forward, lambda: add_gradients(forward, examples, parts, mixed, self.ranks, self.wrapper)
        )
        return losses, sum(len(target) for _, target in examples)

    def export(self, folder: Path) -> None:
        gathered = {name: whole(weight.detach()).cpu() for name, weight in self.trained.items() if self.sharded}

        def write() -> None:
            model, tokenizer = self.model, self.lm.vocabulary.tokenizer
            if self.sharded:
                model, _ = _make_model(self.settings, self.corpus, replace(self.options, device="cpu"))
                model.load_state_dict(gathered, strict=False)
            save_trained(model, tokenizer, folder, self.settings, self.options)

        self.ranks.first(write)


def fine_tuning(settings: Settings, plan: Plan, options: RunOptions, *feature_probes: FeatureProbe) -> Job:
    """The job, with the planned probes and any of a feature's."""
    corpus, fsdp = plan.corpus or plan.text, options.fsdp
    assert corpus and settings.steps and settings.probes_per_doubling
    model, tokenizer = _make_model(settings, corpus, replace(options, device="cpu") if fsdp else options)
    if options.gradient_checkpointing:
        if not model.supports_gradient_checkpointing:
            raise InputError(f"{settings.model} has no gradient checkpointing. Drop --gradient-checkpointing.")
        # transformers is renaming it.
        enable = getattr(model, "activation_checkpointing_enable", None) or model.gradient_checkpointing_enable
        enable({"use_reentrant": False})
    own = (weight for name, weight in model.named_parameters() if "lora_" not in name)
    weights = None if settings.model == TINY else weights_digest(own)
    if fsdp:
        shard(model, choose_device(options.device), options.ranks)
    lm = LanguageModel(model, tokenizer, ALONE if fsdp else options.ranks)
    plan = replace(plan, costs=plan.costs and settings.model != TINY)
    if isinstance(corpus, TextSample):
        trainer = TextTrainer(lm, corpus, Passages(corpus, lm.vocabulary, lm.forward.length), settings, options)
        steering = None
    else:
        examples, notes = training_examples(corpus, lm.vocabulary, lm.forward.length)
        plan = replace(plan, corpus=replace(corpus, notes=(*corpus.notes, *notes, *merging_notes(model, settings))))
        trainer = TextTrainer(lm, corpus, list(examples), settings, options)
        steering = _steering(trainer, corpus, list(examples.values()))
    about = {"source": plan.source, "made_by": "run", "settings": asdict(settings), "weights": weights}
    return Job(
        trainer,
        make_probes(lm, plan, *feature_probes),
        probe_steps(settings.steps, settings.probes_per_doubling),
        about | {"device": str(lm.forward.device)},
        steering,
        settings.probes_per_doubling,
    )


def _steering(trainer: Trainer, corpus: Corpus, texts: list[Text]) -> Steering:
    items = {asked(fact): item for item, fact in enumerate(corpus.facts) if fact.group == TRAINED}
    item_of = [items.get(asked(text)) for text in texts]

    def given_up(step: int) -> dict[str, Any] | None:
        # After a resume, the sampler may be ahead of the probe that is looked at again.
        if trainer.focus is None or trainer.taken != step:
            return None
        lost = trainer.focus.given_up
        return {"examples": lost, "items": sorted({item for i in lost if (item := item_of[i]) is not None})}

    return Steering(methods(trainer.settings.steer), trainer.settings.patience, given_up)
