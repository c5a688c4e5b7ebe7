"""Masking comments and strings, in time linear in the length of the source."""

from __future__ import annotations

import re
from collections.abc import Callable, Sequence
from functools import cached_property, lru_cache
from typing import NamedTuple

LITERAL = '"'
LINE_END = r"\n"  # the only closer that is not masked
_LOOKBEHIND_CHARACTERS = 8


class TokenRule(NamedTuple):
    """One kind of comment or string, as regular expressions without groups.

    `closer` and `interpolation` may be functions of the opener's text. `opener` starts with a plain
    character, which lets `re` skip from one such character to the next.
    """

    opener: str
    closer: str | Callable[[str], str]
    skip: str = ""  # text that cannot close the token, such as an escape
    interpolation: str | Callable[[str], str] = ""  # starts interpolated code, which `}` ends
    has_format_specs: bool = False  # `:` ends that code as well
    preceded_by: str = ""  # how the code before the opener must end
    is_single_line: bool = False
    is_nestable: bool = False
    is_comment: bool = False


class _OpenToken(NamedTuple):
    """An open comment or string. `stops` matches the text that can end or interrupt it."""

    rule: TokenRule
    stops: re.Pattern[str]


class _Interpolation:
    def __init__(self, open_token: _OpenToken) -> None:
        self.open_token = open_token
        self._depth = 0

    def is_ended_by(self, delimiter: str) -> bool:
        if self._depth == 0 and (
            delimiter == "}" or (delimiter == ":" and self.open_token.rule.has_format_specs)
        ):
            return True
        self._depth = max(0, self._depth + (delimiter in "([{") - (delimiter in ")]}"))
        return False


class Lexer:
    def __init__(self, rules: Sequence[TokenRule]) -> None:
        self._rules = rules
        # The empty group after each opener says which one matched.
        self._openers = "|".join(f"{rule.opener}()" for rule in rules)

    @cached_property
    def _code_pattern(self) -> re.Pattern[str]:
        return re.compile(self._openers)

    @cached_property
    def _interpolation_pattern(self) -> re.Pattern[str]:
        return re.compile(self._openers + r"|[(\[{}\]):]")

    def mask_comments_and_strings(self, source: str) -> str:
        """Return `source` with comments as spaces and strings as `LITERAL`, at the same offsets.

        An unclosed token remains code, so that an unmatched quote hides no call.
        """
        pieces: list[str] = []
        interpolations: list[_Interpolation] = []
        unclosed_until: dict[TokenRule, int] = {}
        copied_offset = position = 0
        last_code = ""
        while token := (
            self._interpolation_pattern if interpolations else self._code_pattern
        ).search(source, position):
            start, position = token.span()
            if token.lastindex:
                open_token = _compile_open_token(self._rules[token.lastindex - 1], token[0])
            elif interpolations[-1].is_ended_by(token[0]):
                open_token = interpolations.pop().open_token
            else:
                continue
            rule = open_token.rule
            if unclosed_until and start < unclosed_until.get(rule, 0):
                continue
            code = source[copied_offset:start]
            pieces.append(code)
            copied_offset = start
            last_code = code.rstrip() or last_code
            if rule.preceded_by and not re.search(
                rule.preceded_by, last_code[-_LOOKBEHIND_CHARACTERS:]
            ):
                continue
            stop, end = _find_token_end(open_token, source, position)
            if stop == "unclosed":
                unclosed_until[rule] = end
                continue
            if rule.closer == LINE_END:
                end -= 1
            pieces.append((" " if rule.is_comment else LITERAL) * (end - start))
            copied_offset = position = end
            if stop == "interpolation":
                interpolations.append(_Interpolation(open_token))
                last_code = ""
            elif not rule.is_comment:
                last_code = LITERAL
        pieces.append(source[copied_offset:])
        return "".join(pieces)


@lru_cache(maxsize=256)
def _compile_open_token(rule: TokenRule, opener: str) -> _OpenToken:
    stops = {
        "closer": rule.closer,
        "interpolation": rule.interpolation,
        "nested": rule.opener if rule.is_nestable else "",
        "unclosed": LINE_END if rule.is_single_line else "",
    }
    patterns = [rule.skip] if rule.skip else []
    patterns += [
        f"{stop(opener) if callable(stop) else stop}(?P<{name}>)"
        for name, stop in stops.items()
        if stop
    ]
    return _OpenToken(rule, re.compile("|".join(patterns), re.DOTALL))


def _find_token_end(open_token: _OpenToken, source: str, position: int) -> tuple[str, int]:
    """Return the kind of stop that ends `open_token` after `position`, and its end offset."""
    depth = 0
    while stop := open_token.stops.search(source, position):
        kind, position = stop.lastgroup, stop.end()
        if kind == "nested":
            depth += 1
        elif kind == "closer" and depth:
            depth -= 1
        elif kind:
            return kind, position
    return "unclosed", len(source)
