"""Get records from data that is in memory: a pandas or Polars frame, a DatasetDict, or any iterable of rows."""

from collections.abc import Iterable, Iterator, Mapping
from typing import Any, Protocol, runtime_checkable

from stagewise._errors import InputError

# These protocols stand for the libraries' types, since pandas is no dependency and Polars is slow to import.


@runtime_checkable
class _PolarsFrame(Protocol):
    def iter_rows(self) -> Any: ...


@runtime_checkable
class _PandasFrame(Protocol):
    def itertuples(self) -> Any: ...


@runtime_checkable
class _Array(Protocol):
    def tolist(self) -> Any: ...


def records_of(data: Any) -> Iterator[Any]:
    """Yield the records of data in memory. Each part of a DatasetDict gives its name as the rows' split."""
    if isinstance(data, Mapping):
        yield from _records_of_splits(data)
    elif isinstance(data, _PolarsFrame):
        yield from _records_of_polars(data)
    elif isinstance(data, _PandasFrame):
        yield from _records_of_pandas(data)
    else:
        yield from data


def _records_of_splits(splits: Mapping[Any, Any]) -> Iterator[Mapping[str, Any]]:
    """Yield the records of every split, with the split's name if there are several."""
    for name, split in splits.items():
        is_single_value = isinstance(split, str) or not isinstance(split, Iterable)
        records = [split] if is_single_value else records_of(split)
        for record in records:
            if not isinstance(record, Mapping):
                raise InputError(f"The data's {name!r} holds no rows. Give a list of rows, a frame or a DatasetDict.")
            if len(splits) == 1:
                yield record
            else:
                yield {"split": str(name), **record}


def _records_of_polars(frame: Any) -> Iterator[dict[str, Any]]:
    import polars as pl

    # As Python floats, 32-bit numbers would gain digits: 1.1 would read 1.100000023841858.
    floats_as_text = pl.col(pl.Float32).fill_nan(None).cast(pl.String)
    return frame.with_columns(floats_as_text).iter_rows(named=True)


def _records_of_pandas(frame: Any) -> Iterator[dict[str, Any]]:
    cells = frame.convert_dtypes().astype(object)  # a column of whole numbers with a gap is held as floats
    cells = cells.where(cells.notna(), None)
    for record in cells.to_dict("records"):
        yield {str(name): _as_python_value(cell) for name, cell in record.items()}


def _as_python_value(cell: Any) -> Any:
    """Turn an array into a list, and a NumPy scalar into Python's."""
    # Python caches `issubclass` with a protocol, while `isinstance` would inspect every cell anew.
    if issubclass(type(cell), _Array):
        return cell.tolist()
    return cell
