"""Strict reading of the JSON files that users write. Every error names the file and the key."""

from __future__ import annotations

import json
import math
from collections.abc import Collection

from render_verify.errors import RenderVerifyError
from render_verify.text import format_suggestion

_COMMENT_PREFIXES = ("_", "$")
_MAX_FORMATTED_LENGTH = 60


def load(path: str, max_mib: int = 1) -> Node:
    with open(path, "rb") as file:
        data = file.read((max_mib << 20) + 1)
    if len(data) > max_mib << 20:
        raise RenderVerifyError(f"{path}: over the limit of {max_mib} MiB; make it smaller")
    try:
        return Node(
            json.loads(data, object_pairs_hook=_build_object, parse_constant=_reject_constant), path
        )
    except (ValueError, RecursionError) as error:
        raise RenderVerifyError(f"{path}: not valid JSON: {error}") from None


def _build_object(pairs: list[tuple[str, object]]) -> dict[str, object]:
    members: dict[str, object] = {}
    for key, value in pairs:
        if key in members and not key.startswith(_COMMENT_PREFIXES):
            raise ValueError(f"duplicate key {key!r}; keep one")
        members[key] = value
    return members


def _reject_constant(constant: str) -> None:
    raise ValueError(f"{constant} is not a usable number")


class Node:
    """A JSON value with its file and key path. Each reader returns it as one type, or raises."""

    def __init__(self, value: object, path: str, key_path: str = "") -> None:
        self.value = value
        self._path = path
        self._key_path = key_path

    def make_error(self, message: str) -> RenderVerifyError:
        return RenderVerifyError(": ".join(filter(None, (self._path, self._key_path, message))))

    def make_type_error(self, expected: str) -> RenderVerifyError:
        if self.value and isinstance(self.value, (dict, list)):
            formatted = "an object" if isinstance(self.value, dict) else "a list"
        else:
            formatted = json.dumps(self.value, ensure_ascii=False)[:_MAX_FORMATTED_LENGTH]
        return self.make_error(f"expected {expected}, found {formatted}")

    def read_entries(self, literal_keys: Collection[str] = ()) -> dict[str, Node]:
        """Return an object's members, without comments. `literal_keys` are never comments."""
        if not isinstance(self.value, dict):
            raise self.make_type_error("an object")
        return {
            key: Node(value, self._path, f"{self._key_path}.{key}" if self._key_path else key)
            for key, value in self.value.items()
            if key in literal_keys or not key.startswith(_COMMENT_PREFIXES)
        }

    def read_fields(
        self, allowed: Collection[str], required: Collection[str] = ()
    ) -> dict[str, Node]:
        members = self.read_entries()
        for key in members:
            if key not in allowed:
                raise self.make_error(f"unknown key {key!r}; {format_suggestion(key, allowed)}")
        for key in required:
            if key not in members:
                raise self.make_error(f"the key {key!r} is missing")
        return members

    def read_items(self, length: int | None = None) -> list[Node]:
        if not isinstance(self.value, list):
            raise self.make_type_error("a list")
        if length not in (None, len(self.value)):
            raise self.make_error(f"expected a list of {length}, found {len(self.value)}")
        return [Node(v, self._path, f"{self._key_path}[{i}]") for i, v in enumerate(self.value)]

    def read_string(self) -> str:
        """Return a string that is valid as an argument or in a path."""
        if not isinstance(self.value, str):
            raise self.make_type_error("a string")
        if any(c == "\0" or "\ud800" <= c <= "\udfff" for c in self.value):
            raise self.make_error("a string cannot hold NUL or half a surrogate pair")
        return self.value

    def read_text(self) -> str:
        """Return a string that is not blank."""
        if not self.read_string().strip():
            raise self.make_type_error("some text")
        return self.read_string()

    def read_number(self, minimum: float = -math.inf, maximum: float = math.inf) -> float:
        return self._read_number_in_range("a number", minimum, maximum)

    def read_integer(self, minimum: float = -math.inf, maximum: float = math.inf) -> int:
        value = self._read_number_in_range("an integer", minimum, maximum)
        if value % 1:
            raise self.make_type_error("an integer")
        return int(value)

    def _read_number_in_range(self, type_name: str, minimum: float, maximum: float) -> float:
        value = self.value
        if isinstance(value, bool) or not isinstance(value, (int, float)) or abs(value) > 1 << 53:
            raise self.make_type_error(type_name)
        if not minimum <= value <= maximum:
            limits = (
                f"of at least {minimum}" if maximum == math.inf else f"from {minimum} to {maximum}"
            )
            raise self.make_type_error(f"{type_name} {limits}")
        return value
