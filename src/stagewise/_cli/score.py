"""`stagewise score`"""

from pathlib import Path
from typing import Annotated

from typer import Argument, Option

from stagewise._cli import options as o
from stagewise._cli.output import later_rank, say, say_json, say_table

MAX_KINDS = 40


@o.with_reading
def score(
    reading: o.Reading,
    data: Annotated[str, Argument(help=o.DATA_HELP)],
    model: Annotated[str, Option(help="A hub name, a model's folder, or a LoRA adapter's.")],
    items: Annotated[Path | None, Option(help="Write each fact's scores to this new .csv or .tsv file.")] = None,
    seed: o.Seed = 0,
    device: o.Device = "auto",
    trust_remote_code: o.TrustRemoteCode = False,
    as_json: o.Json = False,
    limit: o.Limit = None,
    hold_out: o.HoldOut = None,
) -> None:
    """Split one model's loss on facts into form and content."""
    import stagewise
    from stagewise._data.spreadsheet import check_target, write_table
    from stagewise._record.means import MEANS_HEADER

    if items and not later_rank():
        check_target(items)
    facts = reading.read(data)
    result = stagewise.score(
        facts,
        model,
        limit=limit,
        hold_out=hold_out,
        seed=seed,
        device=device,
        trust_remote_code=trust_remote_code,
        progress=True,
    )
    if items and not later_rank():
        table = result.table.with_columns(result.table["answers"].list.join(" | "))
        write_table(items, table.columns, table.iter_rows())
    if as_json:
        say_json(result)
        return
    say_table(["group", *MEANS_HEADER], ([name, *means.cells()] for name, means in result.groups.items()))
    kinds = sorted(result.kinds.items(), key=lambda item: -item[1].items)
    rows = ([name, facts.kinds[name].valid, *means.cells()] for name, means in kinds[:MAX_KINDS])
    say_table(["kind", "valid", *MEANS_HEADER], rows)
    if len(kinds) > MAX_KINDS:
        say(f"These are the {MAX_KINDS} largest of {len(kinds):,} kinds. --json gives them all.")
    say("Losses are nats per answer. Content shows knowledge only where it is below the prior and the swapped loss.")
    for note in result.notes:
        say(note, style="dim")
