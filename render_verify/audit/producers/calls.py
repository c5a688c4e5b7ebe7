"""Call patterns, call sites and the parsing of their arguments."""

from __future__ import annotations

import re
from functools import cached_property
from typing import NamedTuple

from render_verify.audit.producers.lexer import LITERAL
from render_verify.formats.suffixes import READABLE_SUFFIXES

# These limits on the text examined for one call keep nested and minified code linear.
_CONTEXT_CHARACTERS = 200
_ARGUMENT_CHARACTERS = 2000

_SEPARATOR = re.compile(r" ?(?:\??\.|::|->) ?")
_BRACKET = re.compile(r"[(\[{}\])]")
_BRACKET_OR_COMMA = re.compile(r"[(\[{,]")
_KEYWORD = re.compile(r"(\w+)\s*(?:=(?![=>])|:(?![:=]))")
_PATH_KEYWORD = re.compile(
    r"path|file|name|^(?:fp?|to)$|ur[il]|dest|dst|out|target|stream|buf", re.I
)
_FORMAT_KEYWORDS = ("format", "type")
_OTHER_FORMAT = re.compile(r"jpe?g|gif|tiff?|webp|avif|exr|hdr|ico|qoi|pdf|svg|psd|dds", re.I)
_CONSTANT = re.compile(r"(?:\w+(?:\.|::))+\w+")
_EXTENSION = re.compile(r"\.([a-z]\w*)[\"'`]{1,3}$", re.I)
_CHOICE = re.compile(r"\b(?:if|or|and)\b|[?|]|&&")
_CALLED_NAME = re.compile(r"\b(\w+)!?\(")
# These functions return a path that has the extension of their last argument.
_PATH_BUILDERS = {"join", "joinpath", "resolve", "with_suffix", "Combine", "Path", "str"}
# An assignment of a gettext catalog that polib loads or creates.
_CATALOG_ASSIGNMENT = re.compile(r"\b(\w+) ?= ?(?:polib\.)?(?:[pm]ofile|[PM]OFile)\(")


class FormatArguments(NamedTuple):
    """The zero-based indexes of the arguments that select the format of a multi-format call."""

    path_index: int | None = None
    format_index: int | None = None
    defaults_to_png: bool = False
    excluded_owners: tuple[str, ...] = ()  # modules and variables that save no image


class CallPattern(NamedTuple):
    """`name`, `.name` (on any object) or `Owner.name`; `::` and `->` are the same as a dot."""

    label: str
    owner: str  # "", "." or "Owner."
    name: str
    formats: FormatArguments | None

    @classmethod
    def from_label(cls, label: str, formats: FormatArguments | None = None) -> CallPattern:
        owner, dot, name = _SEPARATOR.sub(".", label).rpartition(".")
        return cls(label, owner + dot, name, formats)

    @property
    def has_explicit_owner(self) -> bool:
        return self.owner not in ("", ".")


class Span(NamedTuple):
    start: int
    end: int


class Source:
    """A file's `text`, and its `code`, in which comments and strings are masked."""

    def __init__(self, text: str, code: str) -> None:
        self.text = text
        self.code = code
        self._closers: dict[int, int] = {}

    @cached_property
    def catalog_variables(self) -> frozenset[str]:
        """The names of the variables that hold a gettext catalog, whose `.save` writes text."""
        return frozenset(_CATALOG_ASSIGNMENT.findall(self.code))

    def find_closing_bracket(self, opener: int) -> int:
        """Return the offset of the bracket that closes `opener`, or the length of the code.

        Nested pairs are cached, so each bracket is scanned once.
        """
        if opener not in self._closers:
            pending = []
            for bracket in _BRACKET.finditer(self.code, opener):
                if bracket[0] in "([{":
                    pending.append(bracket.start())
                    continue
                self._closers[pending.pop()] = bracket.start()
                if not pending:
                    break
            self._closers.update(dict.fromkeys(pending, len(self.code)))
        return self._closers[opener]

    def split_items(self, opener: int) -> list[Span]:
        """Return the comma-separated items inside the bracket at offset `opener`."""
        end = self.find_closing_bracket(opener)
        items = []
        start = position = opener + 1
        while delimiter := _BRACKET_OR_COMMA.search(self.code, position, end):
            if delimiter[0] == ",":
                items.append(self.trim_span(start, delimiter.start()))
                start = position = delimiter.end()
            else:
                position = self.find_closing_bracket(delimiter.start())
        items.append(self.trim_span(start, end))
        return [item for item in items if item.start < item.end]

    def trim_span(self, start: int, end: int) -> Span:
        code = self.code[start:end]
        return Span(end - len(code.lstrip()), start + len(code.rstrip()))

    def get_code(self, span: Span) -> str:
        return self.code[span.start : span.end]


class CallSite:
    """A name followed by `(`: a call, or a definition that looks like one."""

    def __init__(self, source: Source, start: int, opener: int) -> None:
        self._source = source
        self._opener = opener
        self.code_before = source.code[max(0, start - _CONTEXT_CHARACTERS) : start]

    @property
    def code_inside(self) -> str:
        """The code from just after the opening parenthesis."""
        return self._get_code_after(self._opener)

    @property
    def code_after(self) -> str:
        """The code from just after the closing parenthesis."""
        return self._get_code_after(self._source.find_closing_bracket(self._opener))

    def _get_code_after(self, offset: int) -> str:
        return self._source.code[offset + 1 : offset + _CONTEXT_CHARACTERS]

    @cached_property
    def _owners(self) -> str:
        return _SEPARATOR.sub(".", " ".join(self.code_before.replace("\\", " ").split()))

    def has_owner(self, owner: str) -> bool:
        if owner in ("", "."):
            return not owner or self._owners.endswith(owner)
        prefix = self._owners.removesuffix(owner)
        return prefix != self._owners and not re.match(r"\w", prefix[-1:])

    def can_write_capture(self, formats: FormatArguments | None) -> bool:
        """Return True unless the owner or the literal arguments exclude every capture format."""
        source = self._source
        if formats is None:
            return True
        owner = re.search(r"\b(\w+)\.$", self._owners)
        if owner and (owner[1] in formats.excluded_owners or owner[1] in source.catalog_variables):
            return False
        if source.find_closing_bracket(self._opener) - self._opener > _ARGUMENT_CHARACTERS:
            return True
        positional, keywords = _parse_arguments(source, self._opener)
        if any(source.code.startswith(("*", "..."), span.start) for span in positional):
            return True
        by_position: dict[int | None, Span] = dict(enumerate(positional))
        format_keywords = (span for key, span in keywords.items() if key in _FORMAT_KEYWORDS)
        format_argument = next(format_keywords, by_position.get(formats.format_index))
        if format_argument:
            name = _get_format_name(source, format_argument)
            if name is None or any(suffix in name for suffix in READABLE_SUFFIXES):
                return True
            if _OTHER_FORMAT.fullmatch(name):
                return False
        paths = [span for key, span in keywords.items() if _PATH_KEYWORD.search(key)]
        if formats.path_index in by_position:
            paths = [by_position[formats.path_index]]
        extensions = [_get_path_extension(source, path) for path in paths]
        if formats.defaults_to_png:
            return not any(map(_OTHER_FORMAT.fullmatch, extensions))
        return any(extension in ("", "apng", *READABLE_SUFFIXES) for extension in extensions)


def _parse_arguments(source: Source, opener: int) -> tuple[list[Span], dict[str, Span]]:
    """Return the positional and keyword arguments in `source` after the bracket at `opener`.

    The members of an object literal that is the only argument count as keyword arguments.
    """
    items = source.split_items(opener)
    if len(items) == 1 and source.code[items[0].start] == "{":
        items = source.split_items(items[0].start)
    positional, keywords = [], {}
    for item in items:
        if keyword := _KEYWORD.match(source.code, *item):
            keywords[keyword[1].lower()] = source.trim_span(keyword.end(), item.end)
        else:
            positional.append(item)
    return positional, keywords


def _get_format_name(source: Source, value: Span) -> str | None:
    """Return "jpeg" for a `value` like `"image/jpeg"` or `ImageFormat.Jpeg`; None if unknown."""
    code = source.get_code(value)
    tokens = re.findall(r"\w+", source.text[value.start : value.end].lower())
    name = tokens[-1] if tokens else ""
    is_constant = not code.strip(LITERAL) or (
        _CONSTANT.fullmatch(code) and _OTHER_FORMAT.fullmatch(name)
    )
    return name if is_constant else None


def _get_path_extension(source: Source, path: Span) -> str:
    """Return the lowercase extension of the expression at `path`, or "" if it is not constant."""
    code = source.get_code(path).rstrip("), \t\n")
    if not code.endswith(LITERAL) or _CHOICE.search(code):
        return ""
    if len(code) < path.end - path.start and set(_CALLED_NAME.findall(code)) - _PATH_BUILDERS:
        return ""
    extension = _EXTENSION.search(source.text, path.start, path.start + len(code))
    return extension[1].lower() if extension else ""
