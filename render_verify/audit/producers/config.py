"""`render-audit.json`: a project's guards, custom write calls and exemptions."""

from __future__ import annotations

import fnmatch
import os
import posixpath
import re
from collections.abc import Mapping, Sequence
from typing import NamedTuple

from render_verify import jsonfile
from render_verify.audit.producers.calls import CallPattern
from render_verify.audit.producers.languages import LANGUAGES
from render_verify.errors import RenderVerifyError
from render_verify.jsonfile import Node
from render_verify.system.files import iter_ancestors
from render_verify.text import escape_newlines

FILE_NAME = "render-audit.json"
_KEYS = ("guards", "guard_calls", "flat_checks", "write_calls", "exempt")
_EXEMPTION_KEYS = ("reason", "png_writes")
_CALL = re.compile(r"(\.?(?:[\w$]+(?:\.|::|->))*[\w$]+)(?:\(\)?)?")


class Exemption(NamedTuple):
    pattern: str
    reason: str
    png_writes: int

    def select_paths(self, paths: Sequence[str]) -> list[str]:
        """Return the `paths` that the pattern matches as a file, as a directory or as a glob."""
        globs = {self.pattern, self.pattern.replace("**/", "")}
        literal_pattern = rf"{re.escape(self.pattern)}(?:/|\Z)"
        matcher = re.compile("|".join([literal_pattern, *map(fnmatch.translate, globs)]))
        return list(filter(matcher.match, paths))


class Config(NamedTuple):
    path: str | None = None
    guards: Sequence[str] = ()
    guard_calls: Sequence[CallPattern] = ()
    flat_checks: Sequence[CallPattern] = ()
    write_calls: Mapping[str, Sequence[CallPattern]] = {}  # by the language's name
    exemptions: Sequence[Exemption] = ()


def find_root() -> str:
    """Return the nearest ancestor that has a configuration or `.git`, or the working directory."""
    markers = (
        os.path.join(directory, name)
        for directory in iter_ancestors(os.getcwd())
        for name in (FILE_NAME, ".git")
    )
    return next(map(os.path.dirname, filter(os.path.exists, markers)), os.getcwd())


def load_config(root: str, path: str | None) -> Config:
    if not os.path.isdir(root):
        raise RenderVerifyError(
            f"{escape_newlines(root)}: not a directory; pass the project directory as ROOT"
        )
    if path is None:
        path = os.path.join(root, FILE_NAME)
        if not os.path.lexists(path):
            return Config()
    fields = jsonfile.load(path).read_fields(_KEYS)
    empty_list = Node([], path)
    return Config(
        path,
        [
            _normalize_relative_path(node.read_text(), node)
            for node in fields.get("guards", empty_list).read_items()
        ],
        _parse_calls(fields.get("guard_calls", empty_list)),
        _parse_calls(fields.get("flat_checks", empty_list)),
        _parse_write_calls(fields.get("write_calls", empty_list)),
        _parse_exemptions(fields["exempt"]) if "exempt" in fields else (),
    )


def _normalize_relative_path(path: str, node: Node) -> str:
    normalized = posixpath.normpath(path.replace("\\", "/"))
    if re.match(r"/|[A-Za-z]:/|\.\.?(?:/|$)", normalized):
        raise node.make_error(f"{path!r} is not inside ROOT; write it relative to ROOT")
    return normalized


def _parse_calls(names: Node) -> list[CallPattern]:
    calls = []
    for node in names.read_items():
        call = _CALL.fullmatch(node.read_string())
        if not call:
            raise node.make_type_error(
                'the name of a call, such as "save", ".save" or "Frames.save"'
            )
        calls.append(CallPattern.from_label(call[1]))
    return calls


def _parse_write_calls(node: Node) -> dict[str, list[CallPattern]]:
    languages = [language.name for language in LANGUAGES]
    if isinstance(node.value, dict):
        return {
            language: _parse_calls(names) for language, names in node.read_fields(languages).items()
        }
    return dict.fromkeys(languages, _parse_calls(node))


def _parse_exemptions(node: Node) -> list[Exemption]:
    # A key that starts with an underscore is a comment, unless its value is an object.
    members = node.value if isinstance(node.value, dict) else {}
    paths = {key for key, value in members.items() if isinstance(value, dict)}
    exemptions = []
    for pattern, entry in node.read_entries(literal_keys=paths).items():
        fields = entry.read_fields(_EXEMPTION_KEYS, required=_EXEMPTION_KEYS)
        reason, png_writes = fields["reason"].read_text(), fields["png_writes"].read_integer(0)
        exemptions.append(Exemption(_normalize_relative_path(pattern, entry), reason, png_writes))
    return exemptions
