"""Brings data into a file that a job reads."""

import contextlib
import json
import os
import tempfile
from collections.abc import Iterable, Iterator, Mapping
from typing import Any

from ingot._errors import Error
from ingot._values import Path, plain, several

Data = Path | Iterable[Mapping[str, Any] | str]


def _is_parquet(path: Path) -> bool:
    # Reading from a pipe would take its start away.
    if not os.path.isfile(path):
        return False
    with open(path, "rb") as file:
        return file.read(4) == b"PAR1"


def _rows_of_parquet(path: Path) -> Iterator[Mapping[str, Any]]:
    # It takes a second to import.
    import pyarrow.parquet

    try:
        for batch in pyarrow.parquet.ParquetFile(path).iter_batches(batch_size=1024):
            yield from batch.to_pylist()
    except pyarrow.ArrowException as error:
        raise Error(f"{os.fspath(path)}: {error}", "corrupt") from None


def _records_of(data: Any) -> Iterable[Any]:
    """Tables iterate over their columns, so each kind is asked for its rows."""
    if isinstance(data, str | os.PathLike):
        return _rows_of_parquet(data)
    for method, arguments in (("to_pylist", ()), ("to_dicts", ()), ("to_dict", ("records",))):
        if hasattr(data, method) and hasattr(data, "columns"):
            return list(getattr(data, method)(*arguments))
    return several(data)


@contextlib.contextmanager
def file_of(data: Data, name: str) -> Iterator[Path]:
    """The file itself, or JSONL in a folder that only this user can read."""
    if isinstance(data, str | os.PathLike) and not _is_parquet(data):
        yield data
        return
    with tempfile.TemporaryDirectory(prefix="ingot-") as folder:
        path = os.path.join(folder, f"{name}.jsonl")
        with open(path, "w", encoding="ascii") as file:
            for number, record in enumerate(_records_of(data), 1):
                try:
                    row = {"text": record} if isinstance(record, str) else record
                    file.write(json.dumps(row, default=plain) + "\n")
                except TypeError as error:
                    raise Error(f"{name}, record {number}: {error}") from None
        yield path
