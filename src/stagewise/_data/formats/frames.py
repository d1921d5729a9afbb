"""Records from data that is in memory: a pandas or Polars frame, a DatasetDict, or any iterable of rows."""

from collections.abc import Iterator, Mapping
from typing import Any

from stagewise._errors import InputError


def records_of(data: Any) -> Iterator[Any]:
    """Each part of a DatasetDict gives its name as the rows' split."""
    if isinstance(data, Mapping):
        for name, part in data.items():
            for record in records_of([part] if isinstance(part, str) or not hasattr(part, "__iter__") else part):
                if not isinstance(record, Mapping):
                    raise InputError(
                        f"The data's {name!r} holds no rows. Give a list of rows, a frame or a DatasetDict."
                    )
                yield record if len(data) == 1 else {"split": str(name), **record}
    elif hasattr(data, "iter_rows"):
        import polars as pl

        # As Python floats, 32-bit numbers would gain digits: 1.1 would read 1.100000023841858.
        yield from data.with_columns(pl.col(pl.Float32).fill_nan(None).cast(pl.String)).iter_rows(named=True)
    elif hasattr(data, "itertuples"):
        cells = data.convert_dtypes().astype(object)  # a column of whole numbers with a gap is held as floats
        for row in cells.where(cells.notna(), None).to_dict("records"):
            yield {str(name): cell.tolist() if hasattr(cell, "tolist") else cell for name, cell in row.items()}
    else:
        yield from data
