"""What a command's `--help` shows: examples, and then its flags in sections."""

from collections.abc import Mapping, Sequence
from typing import Any

from typer.core import TyperCommand

from stagewise._cli.gate import FOR_SCRIPTS
from stagewise._data.options import CHOOSING, READING
from stagewise._grading.options import MEASURING
from stagewise._models.options import LOADING
from stagewise._options.base import Options
from stagewise._training.settings import RESUMING, TRAINING

ARGUMENTS = "Arguments"
# A feature's own sections come between these.
_FIRST_SECTIONS = (ARGUMENTS, Options.heading, TRAINING)
_LAST_SECTIONS = (CHOOSING, MEASURING, RESUMING, LOADING, READING, FOR_SCRIPTS)


def section_order(headings: Sequence[str]) -> list[str]:
    """Return the different headings among these, in the order in which the help lists their sections."""
    of_features = [heading for heading in headings if heading not in (*_FIRST_SECTIONS, *_LAST_SECTIONS)]
    ordered = dict.fromkeys([*_FIRST_SECTIONS, *of_features, *_LAST_SECTIONS])
    return [heading for heading in ordered if heading in headings]


def grouped_help(examples: Sequence[str], headings: Mapping[str, str]) -> type[TyperCommand]:
    """Return a class of command whose help has these examples, and lists each parameter under its heading."""

    class GroupedHelp(TyperCommand):
        def format_options(self, ctx: Any, formatter: Any) -> None:
            with formatter.section("Examples"):
                for example in examples:
                    formatter.write(f"  stagewise {self.name} {example}\n")
            sections: dict[str, list[tuple[str, str]]] = {}
            for parameter in self.get_params(ctx):
                is_argument = parameter.param_type_name == "argument"
                heading = ARGUMENTS if is_argument else headings.get(str(parameter.name), Options.heading)
                record = parameter.get_help_record(ctx)
                if record:
                    sections.setdefault(heading, []).append(record)
            for heading in section_order(list(sections)):
                with formatter.section(heading):
                    formatter.write_dl(sections[heading])

    return GroupedHelp
