"""render-verify."""

from __future__ import annotations

import sys
from collections.abc import Sequence

from render_verify.cli.command import run_command
from render_verify.cli.verify.arguments import Arguments, parse_arguments
from render_verify.evaluation.bundles import TOOL


def main(argv: Sequence[str] | None = None) -> int:
    return run_command(
        TOOL, lambda: _dispatch(parse_arguments(sys.argv[1:] if argv is None else argv))
    )


def _dispatch(arguments: Arguments) -> int:
    """Run the action that `arguments` ask for. Each is imported only then, to start sooner."""
    if arguments.changes_revision is not None:
        from render_verify.cli.verify.changes import list_changes

        return list_changes(arguments, arguments.changes_revision)
    if arguments.should_prune:
        from render_verify.cli.verify.prune import prune_references

        return prune_references(arguments)
    if arguments.options.is_updating:
        from render_verify.cli.verify.update import update_references

        return update_references(arguments)
    from render_verify.cli.verify.verify import verify_suites

    return verify_suites(arguments)
