"""Training and quantizing. Each keyword is the command's flag of that name."""

import contextlib
import json
import os
from collections.abc import Iterator, Mapping
from typing import Any

from ingot import _native
from ingot._records import Data, file_of
from ingot._values import Path


def _arguments_of(name: str, value: Any) -> Iterator[str]:
    flag = "--" + name.replace("_", "-")
    if value is True:
        yield flag
    elif isinstance(value, Mapping):
        for key, item in value.items():
            yield f"{flag}={key}={json.dumps(item)}"
    elif isinstance(value, list | tuple):
        for item in value:
            yield from _arguments_of(name, item)
    elif value is not None and value is not False:
        text = os.fspath(value) if isinstance(value, os.PathLike) else str(value)
        if not text:
            raise ValueError(f"{name} is empty")
        yield f"{flag}={text}"


def _run(
    verb: str, model: Path, files: Mapping[str, Data | None], flags: dict[str, Any], quiet: bool
) -> dict[str, Any]:
    with contextlib.ExitStack() as stack:
        for name, data in files.items():
            flags[name] = None if data is None else stack.enter_context(file_of(data, name))
        arguments = [each for name, value in flags.items() for each in _arguments_of(name, value)]
        line = [os.fsencode(each) for each in (verb, *arguments, "--", model)]
        return dict(json.loads(_native.run_job(line, quiet)))


def qat(
    model: Path,
    output: Path,
    *,
    data: Data | None = None,
    eval_data: Data | None = None,
    quiet: bool = False,
    **flags: Any,
) -> dict[str, Any]:
    """Trains with quantization in the loop, writes `output`, and returns what `--json` prints.

    Data is a file, Parquet too, a table, or any iterable of records or of texts. To learn it, and
    not only to stay near the float model, give `loss="ce"`. Ctrl-C stops it, after any checkpoint.
    """
    files = {"data": data, "eval_data": eval_data}
    return _run("qat", model, files, {"output": output, **flags}, quiet)


def quantize(
    model: Path, output: Path, *, data: Data | None = None, quiet: bool = False, **flags: Any
) -> dict[str, Any]:
    """The same without training. Any data is for calibration."""
    return _run("quantize", model, {"data": data}, {"output": output, **flags}, quiet)
