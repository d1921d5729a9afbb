"""The model that a run trains: making it, and saving it at the end."""

from pathlib import Path

from stagewise._data.facts import Corpus
from stagewise._models.loading import Model, Tokenizer, choose_device, load_model, peft, save_model
from stagewise._models.tiny import tiny_model, tiny_tokenizer
from stagewise._training.settings import TINY, Settings


def make_network(settings: Settings, facts: Corpus, device: str, trust_remote_code: bool) -> tuple[Model, Tokenizer]:
    """New weights are drawn from torch's global generator."""
    if settings.model == TINY:
        tokenizer = tiny_tokenizer(facts)
        return tiny_model(tokenizer).to(choose_device(device)), tokenizer
    model, tokenizer = load_model(settings.model, device, trust_remote_code)
    if settings.lora:
        config = peft().LoraConfig(
            r=settings.lora_rank,
            lora_alpha=2 * settings.lora_rank,
            target_modules="all-linear",
            fan_in_fan_out=any(type(module).__name__ == "Conv1D" for module in model.modules()),
            task_type="CAUSAL_LM",
        )
        model = peft().get_peft_model(model, config)
    return model, tokenizer


def save_network(model: Model, tokenizer: Tokenizer, settings: Settings, folder: Path) -> None:
    """`model/` is always a whole model, so an adapter is saved beside it and then merged."""
    if settings.lora:
        save_model(model, tokenizer, folder / "adapter")
        model = model.merge_and_unload()
    save_model(model, tokenizer, folder / "model")
