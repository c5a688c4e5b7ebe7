"""`--prune`: listing what it would delete, and asking."""

from __future__ import annotations

from render_verify.cli.console import print_line
from render_verify.cli.verify.arguments import Arguments
from render_verify.cli.verify.observer import ConsoleObserver, log_error, log_info
from render_verify.cli.verify.prompts import prompt_confirmation
from render_verify.pipeline.prune import apply_prune, plan_prune
from render_verify.results import EXIT_FAILURE, EXIT_OK
from render_verify.text import escape_newlines, format_count


def prune_references(arguments: Arguments) -> int:
    options, observer = arguments.options, ConsoleObserver()
    plan = plan_prune(options, observer)
    for note in plan.notes:
        log_info(note)
    if not plan.references:
        log_info("nothing to prune" + ": every reference is used" * (not plan.notes))
        return EXIT_OK
    state = "remove" if options.shot_globs else "unused"
    count = format_count(len(plan.references), "reference")
    print_line("\n".join(f"  {state}  {escape_newlines(r.path)}" for r in plan.references))
    if not arguments.force and (error_message := prompt_confirmation(f"Delete {count}?")):
        log_error(f"{error_message}; the references are unchanged")
        return EXIT_FAILURE
    apply_prune(plan, options, observer)
    log_info(f"deleted {count}")
    return EXIT_OK
