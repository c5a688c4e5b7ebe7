"""The small values of a manifest: names, sizes, regions and thresholds."""

from __future__ import annotations

import ntpath
import os
import posixpath
import re
import unicodedata
from collections.abc import Collection
from itertools import chain, count

from render_verify.compare.policy import Thresholds
from render_verify.compare.regions import Region
from render_verify.errors import RenderVerifyError
from render_verify.jsonfile import Node
from render_verify.manifest.model import Size
from render_verify.png.chunks import MAX_PIXELS
from render_verify.system.files import SUFFIX
from render_verify.system.host import HOST_OS, validate_portable_name

MAX_INTEGER = (1 << 31) - 1
THRESHOLD_KEYS = (*Thresholds.RANGES, "allow_edge_noise")
MAX_TIMEOUT_SECONDS = 10**6
CROP_SEPARATOR = "__crop_"  # between a label and a crop's name

_MAX_NAME_BYTES = 200  # a suffix must still fit in the 255 of most file systems
_SEPARATOR_OR_CONTROL = re.compile(r"[/\\\x00-\x1f\x7f-\x9f]")
_SURROGATE = re.compile("[\ud800-\udfff]")
_WILDCARD = re.compile(r"[*?[]")

Fields = dict[str, Node]


def validate_file_name(name: str, max_bytes: int = _MAX_NAME_BYTES) -> str:
    """Return why `name` cannot be the name of a file, or ""."""
    if not name.strip():
        return "it is blank"
    if _SEPARATOR_OR_CONTROL.search(name):
        return "it has a path separator or a control character"
    if HOST_OS == "windows" and (error_message := validate_portable_name(name + SUFFIX)):
        return error_message
    if _SURROGATE.search(name):
        return "it is not valid text"
    if name.startswith("."):
        return "it starts with a dot"
    if len(name.encode()) > max_bytes:
        return f"it is over {max_bytes} bytes long"
    return _validate_encodable(name)


def validate_nested_name(path: str, max_bytes: int = _MAX_NAME_BYTES) -> str:
    """Return why a `/`-separated `path` cannot name a file inside a directory, or ""."""
    messages = (validate_file_name(name, max_bytes) for name in path.split("/"))
    return next(filter(None, messages), "")


def get_name_key(name: str) -> str:
    """Return a key that is equal for names that are one file on macOS or Windows."""
    return unicodedata.normalize("NFD", name.casefold())


def get_literal_prefix(glob: str) -> str:
    """Return the text before the first wildcard of `glob`."""
    return _WILDCARD.split(glob, maxsplit=1)[0]


def is_glob(text: str) -> bool:
    return bool(_WILDCARD.search(text))


def make_unique_name(name: str, used_names: set[str]) -> str:
    """Return `name`, numbered if `used_names` has it, and add the result to `used_names`."""
    candidates = chain([name], (f"{name}{number}" for number in count(2)))
    unique_name = next(candidate for candidate in candidates if candidate not in used_names)
    used_names.add(unique_name)
    return unique_name


def add_unique_name(name: str, node: Node, used_keys: set[str]) -> None:
    """Add the key of `name` to `used_keys`, and raise an error at `node` if it is there already."""
    if (key := get_name_key(name)) in used_keys:
        raise node.make_error(
            f"duplicate name {name!r}; names must differ by more than letter case"
        )
    used_keys.add(key)


def _validate_encodable(text: str) -> str:
    try:
        os.fsencode(text)
    except UnicodeEncodeError:
        return "this locale has no encoding for it; set PYTHONUTF8=1"
    return ""


def read_entries(fields: Fields, key: str, literal_keys: Collection[str] = ()) -> Fields:
    """Read the optional object at `key`. Its `literal_keys` are never comments."""
    return fields[key].read_entries(literal_keys) if key in fields else {}


def read_items(fields: Fields, key: str) -> list[Node]:
    """Read the optional list at `key`."""
    return fields[key].read_items() if key in fields else []


def read_argument(node: Node) -> str:
    """Read a string that goes to the OS, in a command line or a path."""
    if error_message := _validate_encodable(text := node.read_string()):
        raise node.make_error(error_message)
    return text


def read_relative_path(node: Node, expected: str) -> str:
    """Read a path that is relative on every OS. `expected` describes it in the error."""
    path = read_argument(node).replace("\\", "/")
    if path.startswith("/") or ntpath.splitdrive(path)[0]:
        raise node.make_type_error(expected)
    return posixpath.normpath(path)


def read_file_name(node: Node) -> str:
    if error_message := validate_file_name(name := node.read_string()):
        raise node.make_error(f"{name[:_MAX_NAME_BYTES]!r} cannot be a file name: {error_message}")
    return name


def read_size(node: Node) -> Size:
    width, height = (item.read_integer(1, MAX_INTEGER) for item in node.read_items(2))
    if width * height > MAX_PIXELS:
        raise node.make_error("over the limit of 2^27 pixels")
    return width, height


def read_region(node: Node) -> Region:
    x, y, width, height = (
        item.read_integer(minimum, MAX_INTEGER)
        for item, minimum in zip(node.read_items(4), (0, 0, 1, 1))
    )
    return x, y, width, height


def read_thresholds(node: Node | None, inherited: Thresholds) -> Thresholds:
    """Return `inherited` with the keys of `node` applied."""
    if node is None:
        return inherited
    values = {key: getattr(inherited, key) for key in THRESHOLD_KEYS}
    for key, field in node.read_fields(values).items():
        if key in Thresholds.RANGES:
            read = field.read_integer if key in Thresholds.INTEGER_KEYS else field.read_number
            values[key] = read(*Thresholds.RANGES[key])
        elif isinstance(field.value, bool):
            values[key] = field.value
        else:
            raise field.make_type_error("true or false")
    try:
        return Thresholds(**values)
    except RenderVerifyError as error:
        raise node.make_error(str(error)) from None
