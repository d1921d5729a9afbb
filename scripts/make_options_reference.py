"""Write docs/options.md from the settings classes: `python scripts/make_options_reference.py`."""

from collections import defaultdict
from pathlib import Path

from stagewise._cli import COMMANDS
from stagewise._cli.flags import CommandField
from stagewise._cli.help import ARGUMENTS, section_order
from stagewise._options.base import choices_of, help_of

PAGE = Path(__file__).resolve().parent.parent / "docs" / "options.md"
INTRODUCTION = """\
# Options

Each option has three spellings: the flag `--batch-size`, the keyword `batch_size=` in Python, and the key
`batch_size:` in a [config file](reference.md#config-files). A flag that takes no value also has a form with `--no-`.
Every command also takes `--config` and `--json`.

`scripts/make_options_reference.py` writes this page from the code.
"""


def row(option: CommandField, commands: list[str]) -> str:
    """Return the table's row for an option that these commands take."""
    meaning = help_of(option.field)
    choices = choices_of(option.field)
    if choices and not option.is_argument:
        meaning += f" One of: {', '.join(choices)}."
    cells = [f"`{option.label}`", ", ".join(commands), option.default or "", meaning.replace("|", "\\|")]
    return f"| {' | '.join(cells)} |"


def page() -> str:
    """Return the page. Commands that have an option with the same default and meaning share its row."""
    commands_by_option = defaultdict(list)
    options = {}
    for command in COMMANDS:
        for option in command.fields.values():
            key = option.label, option.default, help_of(option.field)
            commands_by_option[key].append(command.name)
            options.setdefault(key, option)

    rows_by_heading = defaultdict(list)
    for key in sorted(options, key=lambda key: key[0]):
        option = options[key]
        rows_by_heading[ARGUMENTS if option.is_argument else option.heading].append(
            row(option, commands_by_option[key])
        )

    lines = [INTRODUCTION]
    for heading in section_order(list(rows_by_heading)):
        lines += [f"## {heading}", "", "| Option | Commands | Default | Meaning |", "|---|---|---|---|"]
        lines += [*rows_by_heading[heading], ""]
    return "\n".join(lines)


if __name__ == "__main__":
    PAGE.write_text(page(), encoding="utf-8")
