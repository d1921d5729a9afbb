"""The recipe of `run`: fine-tune a language model on a corpus's texts."""

from dataclasses import replace
from pathlib import Path
from typing import Any

import torch

from stagewise._data.corpus import TRAINED, Corpus, Text, prompt_key_of
from stagewise._data.running_text import TextSample
from stagewise._engine.language_model import LanguageModel
from stagewise._engine.modelfile import MODELFILE, modelfile
from stagewise._errors import InputError
from stagewise._models.adapters import peft, with_saved_adapter
from stagewise._models.failures import OutOfMemory
from stagewise._models.hub import adapter_config, check_folder, is_gguf, resolve_revision
from stagewise._models.loading import choose_device, load_model, save_model
from stagewise._models.options import Loading
from stagewise._models.parallel import replicate, shard
from stagewise._models.ranks import ALONE, gather_shards
from stagewise._models.tiny import tiny_model, tiny_tokenizer
from stagewise._models.traits import half_precision, is_quantized, weights_digest
from stagewise._models.types import Model, Tokenizer
from stagewise._probes.plan import Plan
from stagewise._probes.registry import FeatureProbe, make_probes
from stagewise._probes.schedule import probe_steps
from stagewise._training.examples import Passages, training_examples
from stagewise._training.gradients import Example, add_gradients
from stagewise._training.loop import Job, LoopOptions
from stagewise._training.settings import TINY, Settings, methods
from stagewise._training.steering import Steering
from stagewise._training.trainer import Trainer


def load_trainable(settings: Settings, options: LoopOptions) -> tuple[Model, Tokenizer]:
    """Load the model to be trained, and check that it can be.

    Only under an adapter may the model have fewer bits than float32.
    """
    return _load_trainable_on(options.device, settings, options)


def _load_trainable_on(device: str, settings: Settings, options: LoopOptions) -> tuple[Model, Tokenizer]:
    loading = Loading(
        device=device,
        trust_remote_code=options.trust_remote_code,
        dtype=settings.dtype if settings.lora else "float32",
        quantize=settings.quantize,
        device_map=options.device_map,
        revision=settings.revision,
    )
    if is_gguf(settings.model):
        check_folder(settings.model)
    model, tokenizer = load_model(settings.model, loading, merged=True)
    if any(weight.is_meta for weight in model.parameters()):
        raise OutOfMemory(
            "placing the model, since a part that is offloaded cannot be trained", "--lora with --quantize 4bit"
        )
    if is_quantized(model):
        _check_quantized_base(model, settings, options)
    return model, tokenizer


def _check_quantized_base(model: Model, settings: Settings, options: LoopOptions) -> None:
    """Raise an InputError unless this quantised model can be trained as the settings ask."""
    from transformers import BitsAndBytesConfig

    if not settings.lora or options.fsdp:
        raise InputError(f"{settings.model} is quantised, so it is trained with --lora, and without --fsdp.")
    if not isinstance(model.config.quantization_config, BitsAndBytesConfig):
        raise InputError(
            f"{settings.model} is quantised, and not by bitsandbytes. Give the model that it was made from."
        )
    if adapter_config(resolve_revision(settings.model, settings.revision)) is not None:
        raise InputError(f"{settings.model} is an adapter, which a quantised base would round away. Merge it first.")


def _make_model(
    settings: Settings, corpus: Corpus | TextSample, options: LoopOptions, device: str
) -> tuple[Model, Tokenizer]:
    """Return the model as it is before training, on this device. New weights come from torch's global generator."""
    if settings.model == TINY:
        tokenizer = tiny_tokenizer(corpus)
        return tiny_model(tokenizer).to(choose_device(device)), tokenizer
    model, tokenizer = _load_trainable_on(device, settings, options)
    if settings.lora:
        model = with_adapter(model, settings.lora_rank, "all-linear")
    return model, tokenizer


def with_adapter(model: Model, rank: int, layers: str | list[str]) -> Model:
    """Return the model with a new LoRA adapter on these layers."""
    # GPT-2's Conv1D layers store their weights transposed.
    is_transposed = any(type(module).__name__ == "Conv1D" for module in model.modules())
    # Mamba's fused kernel reads the weight of its last projection, and would pass over an adapter there.
    # Only Mamba's mixers have a parameter called D.
    mixers = [name.removesuffix(".D") for name, _ in model.named_parameters() if name.endswith(".D")]
    mamba_outputs = [f"{mixer}.out_proj" for mixer in mixers]
    config = peft().LoraConfig(
        r=rank,
        lora_alpha=2 * rank,
        target_modules=layers,
        exclude_modules=mamba_outputs if mamba_outputs and layers == "all-linear" else None,
        fan_in_fan_out=is_transposed,
        task_type="CAUSAL_LM",
    )
    return peft().get_peft_model(model, config)


def save_trained(model: Model, tokenizer: Tokenizer, folder: Path, settings: Settings, options: LoopOptions) -> None:
    """Save a trained model in a run folder.

    `model/` is always a whole model, so an adapter is saved beside it and then merged.
    """
    if settings.lora:
        adapter_folder = folder / "adapter"
        save_model(model, tokenizer, adapter_folder)
        model = _merge_adapter(model, adapter_folder, settings, options)
    save_model(model, tokenizer, folder / "model", {MODELFILE: modelfile(model, tokenizer)})


def _merge_adapter(model: Model, adapter_folder: Path, settings: Settings, options: LoopOptions) -> Model:
    """Return a whole model, with the adapter that has just been saved merged into its base.

    QLoRA's adapter is merged into the base as that was before quantising, which is what exporters take. A base that
    was saved quantised is unpacked for that.
    """
    if settings.quantize:
        loading = Loading(device="cpu", trust_remote_code=options.trust_remote_code, dtype=settings.dtype)
        merged, _ = load_model(adapter_folder, loading, merged=True)
        return merged
    if is_quantized(model):
        unpacked_base = model.unload().dequantize()
        return with_saved_adapter(unpacked_base, str(adapter_folder)).merge_and_unload()
    return model.merge_and_unload()


def merging_notes(model: Model, settings: Settings) -> tuple[str, ...]:
    """Return a note that the merged model should be checked, if the base has fewer bits than float32."""
    if not (is_quantized(model) or half_precision(model)):
        return ()
    note = (
        "The scores are those of adapter/ on its base as that was loaded. Merging into model/ changes the rounding, "
        "so check it with: stagewise report RUN/adapter RUN/model --data RUN"
    )
    if settings.quantize:
        note += f" --quantize {settings.quantize}"
    return (note,)


class TextTrainer(Trainer):
    """A trainer on the tokens of replies and passages."""

    def __init__(
        self,
        lm: LanguageModel,
        corpus: Corpus | TextSample,
        examples: list[Example] | Passages,
        settings: Settings,
        options: LoopOptions,
    ) -> None:
        self.lm = lm
        self.corpus = corpus
        self.examples = examples
        self.options = options
        super().__init__(lm.model, len(examples), settings, options.ranks)
        is_replicated = self.ranks != ALONE and not self.sharded
        self.wrapper = replicate(self.model) if is_replicated else None

    def add_gradients(self, batch: list[int]) -> tuple[torch.Tensor, int]:
        """Backpropagate the mean loss per token. Return each example's summed loss, and the number of tokens."""
        examples = [self.examples[index] for index in batch]

        def backpropagate() -> torch.Tensor:
            return add_gradients(
                self.lm.forward,
                examples,
                accumulate=self.settings.accumulate,
                mixed_precision=self.settings.mixed_precision,
                ranks=self.ranks,
                wrapper=self.wrapper,
            )

        losses = self._within_memory(self.lm.forward, backpropagate)
        target_tokens = sum(len(target) for _, target in examples)
        return losses, target_tokens

    def export(self, folder: Path) -> None:
        """Save the trained model. Every rank calls this to gather its shards, and the first one writes."""
        gathered_weights = {}
        if self.sharded:
            gathered_weights = {name: gather_shards(weight.detach()).cpu() for name, weight in self.trained.items()}

        def write() -> None:
            model = self.model
            if self.sharded:
                model, _ = _make_model(self.settings, self.corpus, self.options, device="cpu")
                model.load_state_dict(gathered_weights, strict=False)
            save_trained(model, self.lm.vocabulary.tokenizer, folder, self.settings, self.options)

        self.ranks.first(write)


def fine_tuning_job(settings: Settings, plan: Plan, options: LoopOptions, *feature_probes: FeatureProbe) -> Job:
    """Load the model, and return the job that fine-tunes it, with the planned probes and any of a feature's."""
    corpus = plan.corpus or plan.text
    assert corpus and settings.steps and settings.probes_per_doubling
    lm, base_digest = _prepare_model(settings, corpus, options)
    if settings.model == TINY:
        plan = replace(plan, costs=False)  # It starts from nothing, so it has nothing to lose.

    if isinstance(corpus, TextSample):
        passages = Passages(corpus, lm.vocabulary, lm.forward.length)
        trainer = TextTrainer(lm, corpus, passages, settings, options)
        steering = None
    else:
        text_by_example, example_notes = training_examples(corpus, lm.vocabulary, lm.forward.length)
        notes = (*corpus.notes, *example_notes, *merging_notes(lm.model, settings))
        plan = replace(plan, corpus=replace(corpus, notes=notes))
        trainer = TextTrainer(lm, corpus, list(text_by_example), settings, options)
        steering = _make_steering(trainer, corpus, list(text_by_example.values()))

    about = {
        "source": plan.source,
        "made_by": "run",
        "settings": dict(settings),
        "weights": base_digest,
        "device": str(lm.forward.device),
    }
    return Job(
        learner=trainer,
        probes=make_probes(lm, plan, *feature_probes),
        schedule=probe_steps(settings.steps, settings.probes_per_doubling),
        about=about,
        steering=steering,
        per_doubling=settings.probes_per_doubling,
    )


def _prepare_model(
    settings: Settings, corpus: Corpus | TextSample, options: LoopOptions
) -> tuple[LanguageModel, str | None]:
    """Return the model, placed and ready to be trained, and the digest of its base's weights unless they are new."""
    # FSDP moves each rank's shard to its device, so the whole model never has to fit there.
    device = "cpu" if options.fsdp else options.device
    model, tokenizer = _make_model(settings, corpus, options, device)
    if options.gradient_checkpointing:
        _enable_gradient_checkpointing(model, settings)
    base_digest = None
    if settings.model != TINY:
        base_digest = weights_digest(weight for name, weight in model.named_parameters() if "lora_" not in name)
    if options.fsdp:
        shard(model, choose_device(options.device), options.ranks)
        return LanguageModel(model, tokenizer, ALONE), base_digest
    return LanguageModel(model, tokenizer, options.ranks), base_digest


def _enable_gradient_checkpointing(model: Model, settings: Settings) -> None:
    if not model.supports_gradient_checkpointing:
        raise InputError(f"{settings.model} has no gradient checkpointing. Drop --gradient-checkpointing.")
    # transformers is renaming this method.
    enable = getattr(model, "activation_checkpointing_enable", None)
    if enable is None:
        enable = model.gradient_checkpointing_enable
    enable({"use_reentrant": False})


def _make_steering(trainer: Trainer, corpus: Corpus, texts: list[Text]) -> Steering:
    """Return the steering of a trainer whose examples come from these texts, in order."""
    item_by_question = {prompt_key_of(fact): item for item, fact in enumerate(corpus.facts) if fact.group == TRAINED}
    item_by_example = [item_by_question.get(prompt_key_of(text)) for text in texts]

    def given_up(step: int) -> dict[str, Any] | None:
        # After a resume, the sampler may be ahead of the probe that is looked at again.
        if trainer.focus is None or trainer.taken != step:
            return None
        examples = trainer.focus.given_up
        items = {item_by_example[example] for example in examples}
        return {"examples": examples, "items": sorted(item for item in items if item is not None)}

    return Steering(methods(trainer.settings.steer), trainer.settings.patience, given_up)
