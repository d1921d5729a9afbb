"""The command `scan`."""

import stagewise
from stagewise._cli.commands import Command
from stagewise._cli.gate import GateWithCurves
from stagewise._cli.output import say_result
from stagewise._runs.options import ScanOptions


def scan(options: ScanOptions) -> object:
    """Report when form and content were learned, from checkpoints that already exist."""
    result = stagewise.scan(**options.chosen())
    say_result(result)
    return result


SCAN = Command(
    scan,
    summary="See what was learned when, from saved checkpoints.",
    examples=['./output chats.jsonl --base ./base-model --require "trained>=0.9"'],
    gate=GateWithCurves,
)
