"""The command line: a thin layer over the Python interface.

Commands import what they need when they run, so that `--help` does not wait for torch.
"""

import os

import typer

from stagewise._cli import facts, report, run, score
from stagewise._cli.output import guarded

app = typer.Typer(
    help="Did the model learn the facts, or only their form, and when? Start with: stagewise run",
    no_args_is_help=True,
    add_completion=False,
    rich_markup_mode=None,
    pretty_exceptions_enable=False,
    context_settings={"help_option_names": ["-h", "--help"]},
)
for _command in (run.run, score.score, facts.facts, report.report):
    app.command()(guarded(_command))


def main() -> None:
    # On Linux this has torch ask for huge pages, which spares large tensors most of their page faults.
    os.environ.setdefault("THP_MEM_ALLOC_ENABLE", "1")
    app(prog_name="stagewise")
