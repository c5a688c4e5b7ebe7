"""Share what is read from a project among its drivers, of which a suite may have thousands."""

from __future__ import annotations

import os
from collections.abc import Callable
from typing import Any, TypeVar

from render_verify.system.files import get_file_signature

_Result = TypeVar("_Result")
_results: dict[object, Any] = {}


def read_once(reader: Callable[[str], _Result], directory: str, *names: str) -> _Result:
    """Return `reader(directory)`, memoized while the files `names` in it are unchanged."""
    key = reader, directory, *(get_file_signature(os.path.join(directory, name)) for name in names)
    if key not in _results:
        _results[key] = reader(directory)
    result: _Result = _results[key]
    return result


def clear_results() -> None:
    """Discard every result. Call this after a build step, since timestamps may be coarse."""
    _results.clear()
