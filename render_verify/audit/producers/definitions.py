"""Distinguishing definitions and declarations from calls. An ambiguous site is a call."""

from __future__ import annotations

import re
from collections.abc import Callable

from render_verify.audit.producers.calls import CallSite

_TOKEN = re.compile(r"[\w$]+|\S")
_STATEMENT_BREAK = re.compile(r"[;{}\n]")
_BODY = re.compile(r"\s*(?:(?:const|noexcept|override|final)\s*)*\{")
# Keywords that precede an expression in C, C++ or C#. Any other identifier is part of a type.
_C_EXPRESSION_KEYWORDS = frozenset(
    {"return", "else", "do", "case", "throw", "new", "delete", "sizeof", "not", "and", "or", "xor"}
    | {"co_await", "co_return", "co_yield", "await", "in", "is", "out", "ref", "when", "select"}
    | {"where"}
)
_C_TYPE = re.compile(r"\w[\w:<>,*&\[\] ]*[*&>\]]")
_C_PARAMETER = re.compile(
    r"\s*(?:void\s*\)|(?:const|struct|unsigned)\b|([\w:]+)(?:[*&]+ | [*&]*)\w+\s*[,)])"
)
_TYPED_PARAMETER = re.compile(r"\s*(?:\.\.\.)?[\w$]+\??\s*:")
_METHOD_PREFIX_TOKENS = ("", "{", "}", ";", ",", "abstract", "async", "private", "public", "static")


def _get_last_tokens(code: str) -> list[str]:
    """Return the last two tokens of `code`, padded with "" on the left."""
    return ["", "", *_TOKEN.findall(" ".join(code.rsplit(None, 2)[-2:]))][-2:]


def make_keyword_matcher(*keywords: str) -> Callable[[CallSite], bool]:
    """Return a predicate that is true for a site that directly follows one of `keywords`."""
    return lambda site: _get_last_tokens(site.code_before)[1] in keywords


def is_javascript_definition(site: CallSite) -> bool:
    second_previous, previous = _get_last_tokens(site.code_before)
    if previous == "function" or (second_previous, previous) == ("function", "*"):
        return True
    if previous == ".":
        return False
    has_return_type = previous in _METHOD_PREFIX_TOKENS and site.code_after.lstrip().startswith(":")
    return has_return_type or bool(
        _BODY.match(site.code_after) or _TYPED_PARAMETER.match(site.code_inside)
    )


def is_c_style_definition(site: CallSite) -> bool:
    before = site.code_before.rstrip(" \t")
    if before.rstrip().endswith((".", "->")):
        return False
    while before.endswith("::"):
        before = before[:-2].removesuffix(_get_scope_name(before[:-2]))
    head = _STATEMENT_BREAK.split(before)[-1].strip()
    if head.startswith("#"):
        return head[1:].strip() == "define"
    previous = _get_last_tokens(before)[1]
    if previous in _C_EXPRESSION_KEYWORDS:
        return False
    if _BODY.match(site.code_after):
        return True
    if head and (previous.isidentifier() or _is_c_type(head)):
        return True
    # The type may be on the line above, but so may a macro or `#endif`: the parameters decide.
    parameter = _C_PARAMETER.match(site.code_inside)
    may_end_type = previous.isidentifier() or previous in ("*", "&", ">", "]", "?")
    return may_end_type and parameter is not None and parameter[1] not in _C_EXPRESSION_KEYWORDS


def _get_scope_name(code: str) -> str:
    name = _get_last_tokens(code)[1]
    return name if name.isidentifier() else ""


def _is_c_type(head: str) -> bool:
    tokens = _TOKEN.findall(head)
    has_type_syntax = bool(_C_TYPE.fullmatch(head)) and "&&" not in head
    return (
        has_type_syntax
        and head.count("<") == head.count(">")
        and tokens[0] not in _C_EXPRESSION_KEYWORDS
    )
