"""Finding PPM, PGM and BMP headers that source code writes without an image library."""

from __future__ import annotations

import re
from collections.abc import Iterator

from render_verify.audit.producers.calls import Source
from render_verify.audit.producers.lexer import LITERAL

# A file that contains none of these has no header, and need not be masked.
_MAGIC_PATTERNS = {
    "P5": re.compile(r"""P5(?<=["'`]P5)"""),
    "P6": re.compile(r"""P6(?<=["'`]P6)"""),
    "BM": re.compile(r"""BM(?<=["'`]BM)(?=["'`])"""),
    "'B', 'M'": re.compile(r"'B', ?'M'"),
    "bfType": re.compile(r"bfType\s*=(?!=)"),
}
# After P5 or P6, this text continues a header, unlike the rest of a label such as "P5 wins".
_HEADER_CONTINUATION = re.compile(r"""\\[nr]|\n| [\d%{$#"'`]""")
_WRITE_OPERATION = re.compile(r"<<|(?:write|print|puts|pack)\w*!?\s*\(", re.I)
_READ_OPERATION = re.compile(
    r"[=!]=\s*\w*$|\b(?:in|case)\b[\s\w(\[{,\"]*$"
    r"|(?:scanf|cmp|compare|equals?|starts_?with|match|find|assert)\w*!?\s*\([^()]*$",
    re.I,
)
_CONTEXT_CHARACTERS = 200
_MAX_OPENER_LENGTH = 4  # as in C#'s `$"""`


def may_contain_header(text: str) -> bool:
    return any(pattern.search(text) for pattern in _MAGIC_PATTERNS.values())


def iter_header_writes(source: Source) -> Iterator[tuple[int, str]]:
    """Yield the offset and a label of each header that `source` writes, not reads or compares."""
    for magic, pattern in _MAGIC_PATTERNS.items():
        for match in pattern.finditer(source.text):
            if _is_header_write(source, magic, match):
                yield match.start(), f"{magic} header"


def _is_header_write(source: Source, magic: str, match: re.Match[str]) -> bool:
    if magic == "bfType":
        return source.code.startswith(magic, match.start())
    if magic == "'B', 'M'":
        return source.code[match.start() + len("'B'")] == ","
    context = source.code[max(0, match.start() - _CONTEXT_CHARACTERS) : match.start()]
    if not 0 < len(context) - len(context.rstrip(LITERAL)) <= _MAX_OPENER_LENGTH:
        return False  # The magic number is in a comment, or is quoted inside a longer string.
    # A line that ends in an opening bracket, a comma or `<<` continues on the next line.
    statement = re.split(r"[;\n]", re.sub(r"(?<=[(,<])\s+", " ", context.rstrip(LITERAL)))[-1]
    if _READ_OPERATION.search(statement):
        return False
    is_bare = source.text[match.end()] in "\"'`"
    if is_bare:
        return bool(_WRITE_OPERATION.search(statement))
    return bool(_HEADER_CONTINUATION.match(source.text, match.end()))
