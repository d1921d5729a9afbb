"""The command line: a thin layer over the Python interface.

Commands import what they need when they run, so that `--help` does not wait for torch.
"""

import ctypes
import io
import os
import signal
import sys

import typer

from stagewise._cli import facts, paper, report, spectra, stages, teach
from stagewise._cli.commands import as_command, terminate
from stagewise._cli.help import HELP, GroupedHelp
from stagewise._cli.output import say_table

app = typer.Typer(
    help="""Did the model learn your facts, or only what an answer looks like?

\b
Check a fine-tune:  stagewise report BASE TUNED --data facts.csv
Teach facts:        stagewise teach facts.csv --model MODEL
Test the paper:     stagewise theory
See a demo:         stagewise run

`stagewise COMMAND --help` lists a command's options, with examples.""",
    no_args_is_help=True,
    add_completion=False,
    rich_markup_mode=None,
    pretty_exceptions_enable=False,
    context_settings={"help_option_names": ["-h", "--help"], "max_content_width": 120},
)
_COMMANDS = (stages.run, teach.teach, facts.score, facts.facts, stages.scan, spectra.spectrum, spectra.edit)
for _command in (*_COMMANDS, paper.theory, paper.reproduce, report.report):
    _register = app.command(cls=GroupedHelp, short_help=HELP[_command.__name__].summary)
    _register(as_command(_command, trains=_command in (stages.run, teach.teach, paper.reproduce)))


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


@app.callback()
def _options(
    version: bool = typer.Option(False, "--version", callback=_say_version, help="Show the version."),
    glossary: bool = typer.Option(False, "--glossary", callback=_say_glossary, help="Define the terms in the output."),
) -> None:
    pass


def main() -> None:
    _spare_page_faults()
    if isinstance(sys.stdout, io.TextIOWrapper):  # a Windows pipe cannot hold every character
        sys.stdout.reconfigure(errors="backslashreplace")
    signal.signal(signal.SIGTERM, terminate)
    app(prog_name="stagewise")


def _spare_page_faults() -> None:
    """Each step frees large tensors and takes new ones. Have Linux reuse their pages, and make them huge."""
    os.environ.setdefault("THP_MEM_ALLOC_ENABLE", "1")
    if sys.platform == "linux" and (mallopt := getattr(ctypes.CDLL(None), "mallopt", None)):
        trim_threshold, mmap_max = -1, -4  # from malloc.h
        mallopt(trim_threshold, 2**30)
        mallopt(mmap_max, 0)
