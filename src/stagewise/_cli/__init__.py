"""The command line: a thin layer over the Python interface.

Commands import what they need when they run, so that `--help` does not wait for torch.
"""

import ctypes
import io
import os
import signal
import sys

import typer

from stagewise._cli import ask, facts, paper, report, scan, score, spectra, training
from stagewise._cli.commands import add_command, terminate
from stagewise._cli.output import say_table

COMMANDS = (
    training.RUN,
    training.TEACH,
    ask.ASK,
    score.SCORE,
    facts.FACTS,
    scan.SCAN,
    spectra.SPECTRUM,
    spectra.EDIT,
    paper.THEORY,
    paper.REPRODUCE,
    report.REPORT,
)

# The parameters of glibc's mallopt, from malloc.h.
_TRIM_THRESHOLD = -1
_MMAP_MAX = -4

app = typer.Typer(
    help="""Did the model learn your facts, or only what an answer looks like?

\b
Check a fine-tune:  stagewise report BASE TUNED --data facts.csv
Teach facts:        stagewise teach facts.csv --model MODEL
Teach documents:    stagewise teach docs/ --model CHAT_MODEL
Test the paper:     stagewise theory
See a demo:         stagewise run

`stagewise COMMAND --help` lists a command's options, with examples.""",
    no_args_is_help=True,
    add_completion=False,
    rich_markup_mode=None,
    pretty_exceptions_enable=False,
    context_settings={"help_option_names": ["-h", "--help"], "max_content_width": 120},
)
for _command in COMMANDS:
    add_command(app, _command)


def _say_version(asked: bool) -> None:
    if asked:
        from importlib.metadata import version

        print(f"stagewise {version('stagewise')}")
        raise typer.Exit


def _say_glossary(asked: bool) -> None:
    if asked:
        from stagewise._report.glossary import GLOSSARY

        say_table(["term", "meaning"], GLOSSARY.items())
        raise typer.Exit


_VERSION = typer.Option(False, "--version", callback=_say_version, help="Show the version.")  # noqa: FBT003
_GLOSSARY = typer.Option(False, "--glossary", callback=_say_glossary, help="Define the terms in the output.")  # noqa: FBT003


@app.callback()
def _flags_before_a_command(version: bool = _VERSION, glossary: bool = _GLOSSARY) -> None:
    pass


def main() -> None:
    """Run the command that the process was started with."""
    _spare_page_faults()
    if isinstance(sys.stdout, io.TextIOWrapper):  # a Windows pipe cannot hold every character
        sys.stdout.reconfigure(errors="backslashreplace")
    signal.signal(signal.SIGTERM, terminate)
    app(prog_name="stagewise")


def _spare_page_faults() -> None:
    """Have Linux reuse freed pages, and make them huge, since each step frees large tensors and takes new ones."""
    os.environ.setdefault("THP_MEM_ALLOC_ENABLE", "1")
    if sys.platform != "linux":
        return
    mallopt = getattr(ctypes.CDLL(None), "mallopt", None)  # musl has none
    if mallopt:
        mallopt(_TRIM_THRESHOLD, 2**30)
        mallopt(_MMAP_MAX, 0)
