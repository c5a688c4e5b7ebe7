"""Keeping users' labels, paths and logs as text wherever they are shown."""

from __future__ import annotations

TYPE_CHECKING = False
if TYPE_CHECKING:
    from collections.abc import Collection

_MAX_LISTED_NAMES = 12


def escape_control_characters(text: str) -> str:
    """Escape control characters and undecodable bytes in `text`, except newlines and tabs."""
    if text.isprintable():
        return text
    return "".join(c if c.isprintable() or c in "\n\t" else ascii(c)[1:-1] for c in text)


def escape_newlines(text: str) -> str:
    """Escape all control characters in `text`, including newlines and tabs."""
    return escape_control_characters(text).replace("\n", "\\n").replace("\t", "\\t")


def format_count(count: int, noun: str, plural_suffix: str = "s") -> str:
    return f"{count} {noun}{'' if count == 1 else plural_suffix}"


def format_size(size: tuple[int, int]) -> str:
    return f"{size[0]}x{size[1]}"


def format_list(names: Collection[str]) -> str:
    """Join the first few `names`, followed by the count of the others."""
    formatted = ", ".join(list(names)[:_MAX_LISTED_NAMES]) or "none"
    return formatted + (
        f" and {len(names) - _MAX_LISTED_NAMES} more" if len(names) > _MAX_LISTED_NAMES else ""
    )


def matches_any_glob(names: Collection[str], globs: Collection[str]) -> bool:
    """Return whether any of `names` matches any of `globs`, as a pattern or literally."""
    from fnmatch import fnmatchcase

    return any(name in globs for name in names) or any(
        fnmatchcase(name, glob) for glob in globs if {*glob} & {*"*?["} for name in names
    )


def find_closest_match(name: str, candidates: Collection[str], min_similarity: float = 0.6) -> str:
    """Return the candidate most similar to `name`, or "" if none reaches `min_similarity`."""
    from difflib import get_close_matches

    return next(iter(get_close_matches(name, candidates, 1, min_similarity)), "")


def format_suggestion(name: str, candidates: Collection[str]) -> str:
    """Return the hint for a `name` that is not one of `candidates`."""
    closest_match = find_closest_match(name, candidates) or find_closest_match(
        name.lower(), candidates
    )
    return (
        f"did you mean {closest_match!r}?" if closest_match else f"known: {format_list(candidates)}"
    )


def escape_ci_commands(text: str) -> str:
    """Escape `text` so that neither a terminal nor a CI runner interprets it as a command."""
    lines = (
        escape_control_characters(text)
        .replace("##[", "##\\[")
        .replace("##vso[", "##vso\\[")
        .split("\n")
    )
    return "\n".join(
        line.replace("::", "\\::", 1) if line.lstrip().startswith("::") else line for line in lines
    )
