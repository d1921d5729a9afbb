"""The commands `spectrum` and `edit`."""

import stagewise
from stagewise._cli.commands import Command
from stagewise._cli.output import say, say_result
from stagewise._spectra.options import EditOptions, SpectrumOptions


def spectrum(options: SpectrumOptions) -> object:
    """Show a model's spectra and, with --data, where form and content sit in them."""
    result = stagewise.spectrum(**options.chosen())
    say_result(result)
    return result


def edit(options: EditOptions) -> object:
    """Save a copy of a model with one band of its matrices kept."""
    result = stagewise.edit(**options.chosen())
    for sentence in result.summary:
        say(sentence)
    if result.out:
        say(f"Model: {result.out}", wrap=False)
    return result


SPECTRUM = Command(
    spectrum,
    summary="Show the singular values of a model's weights.",
    examples=["./tuned --base distilbert/distilgpt2", "./tuned --data facts.csv"],
)
EDIT = Command(
    edit,
    summary="Save a model with some singular components removed.",
    examples=["./tuned --keep top:0.5 --out ./edited"],
)
