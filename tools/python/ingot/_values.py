"""From callers' values to those that the extension takes."""

import datetime
import decimal
import os
from collections.abc import Iterable, Mapping
from typing import Any, TypeVar

Path = str | os.PathLike[str]
Item = TypeVar("Item")


def plain(value: Any) -> Any:
    """For json.dumps, which knows neither NumPy's values nor some that Parquet has."""
    if hasattr(value, "tolist"):
        return value.tolist()
    if isinstance(value, Mapping):
        return dict(value)
    if isinstance(value, datetime.date | datetime.time):
        return value.isoformat()
    if isinstance(value, decimal.Decimal):
        return str(value)
    raise TypeError(f"a value of type {type(value).__name__} is neither text nor JSON")


def several(items: Iterable[Item]) -> Iterable[Item]:
    if isinstance(items, str | bytes | Mapping):
        raise TypeError(f"expected a list, and not one {type(items).__name__}")
    return items
