"""Documents are cut into statements, each with its own line."""

from pathlib import Path

import pytest

import stagewise
from stagewise._data.statements import statements_of

HANDBOOK = """\
---
title: Rules
---
# Mill

The mill opened in 1902. It is run by
Dr. A. Quill. Dogs are not allowed.

## Prices

| Ticket | **Price** | Note |
|---|---|---|
| Adult | $9 | |
| Child | $4 | under 12 |

Bring:

- boots
- a coat

Restart the pump with:

```sh
pump --reset
```

1. Shut the gate.
2. Ring the bell.
"""


def statements(text, name="mill.md"):
    Path(name).write_text(text, encoding="utf-8")
    return statements_of(stagewise.read_facts(name))


def test_sentences_tables_lists_and_code():
    assert [(statement.location.line, statement.text) for statement in statements(HANDBOOK)] == [
        (6, "The mill opened in 1902."),
        (6, "It is run by Dr. A. Quill."),
        (7, "Dogs are not allowed."),
        (13, "Ticket: Adult; Price: $9."),
        (14, "Ticket: Child; Price: $4; Note: under 12."),
        (16, "Bring: boots; a coat"),
        (21, "Restart the pump with:\n```sh\npump --reset\n```"),
        (27, "Shut the gate."),
        (28, "Ring the bell."),
    ]
    assert statements(HANDBOOK)[3].location.section == "Mill > Prices"


def test_a_table_keeps_its_header_and_lines_over_many_passages():
    rows = [f"| Part {number} | bay {number % 7} |" for number in range(300)]
    found = statements("\n".join(["# Stock", "", "| Name | Place |", "|---|---|", *rows]))
    assert len({statement.passage for statement in found}) > 2
    assert [statement.text for statement in found] == [f"Name: Part {n}; Place: bay {n % 7}." for n in range(300)]
    assert [statement.location.line for statement in found] == list(range(5, 305))


def test_a_long_list_gives_each_entry_its_lead_in():
    entries = [f"- keep door {number} shut while the wheel turns" for number in range(8)]
    found = statements("\n".join(["At night you must:", "", *entries]))
    assert len(found) == 8
    assert found[5].text == "At night you must: keep door 5 shut while the wheel turns"
    assert found[5].location.line == 8


def test_indented_plain_text_and_chinese():
    assert [statement.text for statement in statements("    Cats stay out.\n\n仓库在北京。禁止吸烟。", "a.txt")] == [
        "Cats stay out.",
        "仓库在北京。",
        "禁止吸烟。",
    ]


@pytest.mark.parametrize(
    ("text", "expected"),
    [
        ("Lunch is at noon.\n\n❤️ ❤️\n\n_ _ _", ["Lunch is at noon. ❤️ ❤️"]),
        ("Can I bring a dog?\nNo.", ["Can I bring a dog? No."]),
        ("## Is parking free?\n\nYes.", ["Is parking free? Yes."]),
        ("## Vendors\n\n- Acme\n- Globex", ["Vendors: Acme; Globex"]),
        ("- Paris\n  - 40 desks\n  - no lift\n- Bonn\n  - 40 desks", ["Paris: 40 desks; no lift", "Bonn: 40 desks"]),
        ("Never:\n\n- smoke\n- run\n\n1. Shut the gate.", ["Never: smoke; run", "Shut the gate."]),
        ("Our prices:\n\n| A | B |\n|---|---|\n| x | 1 |\n\n- No dogs", ["Our prices:", "A: x; B: 1.", "No dogs"]),
        ("```\n| A | B |\n|---|---|\n| x | 1 |\n```", ["```\n| A | B |\n|---|---|\n| x | 1 |\n```"]),
        ("![pic](a.png)\n\n<!-- a secret. Keep it. -->\n\n<p>We **open** at 9.</p>", ["We **open** at 9."]),
        ("See **our** [map](http://x.org/m).\n\n[Note]: Closed", ["See our map (http://x.org/m).", "[Note]: Closed"]),
    ],
)
def test_untidy_markdown(text, expected):
    assert [statement.text for statement in statements(text)] == expected


def test_plain_text_has_no_markup():
    lines = ["> 50 kg needs two people.", "# of seats is 40 in total."]
    found = statements("\n\n".join(lines), "a.txt")
    assert [(statement.location.line, statement.text) for statement in found] == [(1, lines[0]), (3, lines[1])]


def test_prose_after_a_long_block_of_code_is_prose():
    code = "\n\n".join(f"print({number}, 'of many')" for number in range(150))
    found = statements(f"```\n{code}\n```\n\nThe fee is $5. It is due in May.")
    assert [(statement.location.line, statement.text) for statement in found[-2:]] == [
        (303, "The fee is $5."),
        (303, "It is due in May."),
    ]
    assert all(statement.text.startswith("```") for statement in found[:-2])


def test_the_statements_of_a_row_have_its_number():
    data = stagewise.read_facts([{"text": "A is 1 now.\n\nB is 2 now."}, {"text": "C is 3 now."}])
    assert [statement.location.line for statement in statements_of(data)] == [1, 1, 2]
