"""Finding the raw writes, guard calls and flat checks in one source file."""

from __future__ import annotations

import json
import re
from collections.abc import Iterable, Iterator, Sequence
from functools import cache
from typing import NamedTuple

from render_verify.audit.producers.calls import CallPattern, CallSite, Source
from render_verify.audit.producers.headers import iter_header_writes, may_contain_header
from render_verify.audit.producers.languages import Language

# Type arguments, `?.` and line breaks may separate a name from its argument list.
_TO_ARGUMENTS = r"[\s\\]*(?:(?:::)?<[\w\s:<>,*&\[\]]{1,80}>\s*|\?\.\s*)?\("
_COMMON_SUBSTRINGS = ("png", "bmp", "tga", "_writep")


class WriteSite(NamedTuple):
    line: int
    call: str


class ScanResult(NamedTuple):
    writes: Sequence[WriteSite] = ()
    guard_calls: int = 0
    checks_flatness: bool = False


def decode_source(data: bytes) -> str:
    """Decode `data` as UTF-8, UTF-16 or UTF-32, and end each line with a line feed."""
    text = data.decode(json.detect_encoding(data), "replace")
    if "\r" in text:
        text = text.replace("\r\n", "\n").replace("\r", "\n")
    return text + "\n"


class Scanner:
    def __init__(
        self,
        language: Language,
        extra_writes: Iterable[CallPattern],
        guard_calls: Sequence[CallPattern],
        flat_checks: Sequence[CallPattern],
    ) -> None:
        self._language = language
        self._writes = (*extra_writes, *language.writes)
        self._guard_calls = guard_calls
        self._flat_checks = flat_checks
        self._calls_by_substring: dict[str, list[CallPattern]] = {}
        for call in (*self._writes, *guard_calls, *flat_checks):
            substring = next((s for s in _COMMON_SUBSTRINGS if s in call.label.lower()), "")
            self._calls_by_substring.setdefault(substring, []).append(call)

    def scan_source(self, text: str) -> ScanResult:
        names = self._find_candidate_names(text)
        if not names and not may_contain_header(text):
            return ScanResult()
        source = Source(text, self._language.lexer.mask_comments_and_strings(text))
        labels_by_offset = dict(iter_header_writes(source))
        guard_call_count = 0
        checks_flatness = False
        for offset, name, site in self._iter_call_sites(source, names):
            guards = _filter_matching_calls(self._guard_calls, name, site)
            raw_writes = [
                call
                for call in _filter_matching_calls(self._writes, name, site)
                if site.can_write_capture(call.formats)
            ]
            # A bare guard name must not turn the raw calls of the same name into guarded ones.
            if raw_writes and not any(guard.has_explicit_owner for guard in guards):
                labels_by_offset[offset] = raw_writes[0].label
            elif guards:
                guard_call_count += 1
            checks_flatness |= bool(_filter_matching_calls(self._flat_checks, name, site))
        writes = list(_iter_write_sites(text, labels_by_offset))
        return ScanResult(writes, guard_call_count, checks_flatness)

    def _find_candidate_names(self, text: str) -> set[str]:
        """Return the call names in `text`. One search for "png" excludes every name that has it."""
        lowercase_text = text.lower()
        return {
            call.name
            for substring, calls in self._calls_by_substring.items()
            if substring in lowercase_text
            for call in calls
            if call.name in text and _may_contain_call(text, call)
        }

    def _iter_call_sites(
        self, source: Source, names: Iterable[str]
    ) -> Iterator[tuple[int, str, CallSite]]:
        # In source order, the bracket cache of an outer call serves the calls nested in it.
        occurrences = sorted(
            (match.start(), match.end() - 1, name)
            for name in names
            for match in _compile_name_pattern(name, _TO_ARGUMENTS).finditer(source.code)
        )
        for start, opener, name in occurrences:
            site = CallSite(source, start, opener)
            if not self._language.is_definition(site):
                yield start, name, site


def _iter_write_sites(text: str, labels_by_offset: dict[int, str]) -> Iterator[WriteSite]:
    line, counted_offset = 1, 0
    for offset, label in sorted(labels_by_offset.items()):
        line += text.count("\n", counted_offset, offset)
        counted_offset = offset
        yield WriteSite(line, label)


@cache
def _compile_name_pattern(name: str, suffix_pattern: str) -> re.Pattern[str]:
    # The name comes first, since `re` finds a plain prefix fastest.
    escaped_name = re.escape(name)
    return re.compile(rf"{escaped_name}(?<![\w$]{escaped_name}){suffix_pattern}")


def _may_contain_call(text: str, call: CallPattern) -> bool:
    has_owners = all(owner in text for owner in call.owner.split("."))
    return has_owners and bool(_compile_name_pattern(call.name, r"\s*[(<:?/\\#]").search(text))


def _filter_matching_calls(
    calls: Iterable[CallPattern], name: str, site: CallSite
) -> list[CallPattern]:
    return [call for call in calls if call.name == name and site.has_owner(call.owner)]
