"""The audit of a project's image writers against its guards and exemptions."""

from __future__ import annotations

from collections import Counter
from collections.abc import Callable, Mapping

from render_verify.audit.producers.config import FILE_NAME, Config, Exemption
from render_verify.audit.producers.languages import BY_EXTENSION, LANGUAGES, get_extension
from render_verify.audit.producers.scanner import Scanner, ScanResult, decode_source
from render_verify.audit.producers.tree import SourceTree, UnreadableFileError
from render_verify.results import CheckResult, RunResult, Status
from render_verify.text import format_count

_ROLES = ("guarded", "unguarded", "exempt", "guard")


def audit_producers(
    root: str, config: Config, on_progress: Callable[[int, int], None]
) -> RunResult:
    """Audit the sources under `root`. The first result, ".", has the counts as its metrics."""
    tree = SourceTree(root)
    scans, unread_reasons = _scan_sources(tree, config, on_progress)
    exemptions_by_path, exemption_failures = _check_exemptions(config, scans)
    producers = [
        _check_producer(path, scan, config, exemptions_by_path.get(path))
        for path, scan in scans.items()
        if scan.writes or scan.guard_calls or path in config.guards
    ]
    missing_guards = [
        _describe_missing_guard(path, tree, unread_reasons)
        for path in config.guards
        if path not in scans
    ]
    unread_results = [
        _make_result(path, Status.SKIP, [f"{path}: not read: {reason}"], role="unread")
        for path, reason in sorted({**unread_reasons, **tree.unlisted_directories}.items())
    ]
    roles = Counter(check.metrics["role"] for check in producers)
    not_read = Counter(
        get_extension(path) or "(none)" for path in sorted(tree.files - scans.keys())
    )
    project = _make_result(
        ".",
        Status.PASS if scans else Status.ERROR,
        [],
        role="project",
        files_read=len(scans),
        not_read=dict(not_read.most_common()),
        producers=len(producers),
        **{role: roles[role] for role in _ROLES},
    )
    notes = [
        *_get_configuration_notes(config),
        _format_scope_note(root, tree),
        _format_unread_note(not_read, tree),
        f"{format_count(len(scans), 'file')} read, {format_count(len(producers), 'producer')}: "
        f"{roles['guarded']} guarded, {roles['unguarded']} unguarded, {roles['exempt']} exempt, "
        f"{format_count(roles['guard'], 'guard')}",
    ]
    checks = [project, *unread_results, *producers, *missing_guards, *exemption_failures]
    return RunResult("render-audit", root, checks, notes)


def _scan_sources(
    tree: SourceTree, config: Config, on_progress: Callable[[int, int], None]
) -> tuple[dict[str, ScanResult], dict[str, str]]:
    """Return, by path, the scans of the sources in `tree` and the reasons for unread sources."""
    scanners = {
        language.name: Scanner(
            language,
            config.write_calls.get(language.name, ()),
            config.guard_calls,
            config.flat_checks,
        )
        for language in LANGUAGES
    }
    scans, unread_reasons = {}, {}
    for index, path in enumerate(sorted(tree.files)):
        on_progress(index, len(tree.files))
        if language := BY_EXTENSION.get(get_extension(path)):
            try:
                text = decode_source(tree.read_source(path))
                scans[path] = scanners[language.name].scan_source(text)
            except UnreadableFileError as reason:
                unread_reasons[path] = str(reason)
    return scans, unread_reasons


def _check_exemptions(
    config: Config, scans: Mapping[str, ScanResult]
) -> tuple[dict[str, Exemption], list[CheckResult]]:
    """Return the valid exemptions of `config` by path, and a failure for each invalid one."""
    exemptions_by_path: dict[str, Exemption] = {}
    findings = []
    for exemption in config.exemptions:
        paths = exemption.select_paths(list(scans))
        claimed_count = exemption.png_writes
        actual_count = sum(len(scans[path].writes) for path in paths)
        if paths and actual_count == claimed_count:
            exemptions_by_path = {**dict.fromkeys(paths, exemption), **exemptions_by_path}
            continue
        message = (
            f"false exemption: it claims {format_count(claimed_count, 'image write')}, "
            f"found {actual_count}"
            if paths
            else "stale exemption: it matches no source file that was read"
        )
        reason = f"{exemption.pattern}: {message} (its reason: {exemption.reason})"
        counts = {"claimed_writes": claimed_count, "png_writes": actual_count}
        findings.append(
            _make_result(exemption.pattern, Status.FAIL, [reason], role="exemption", **counts)
        )
    return exemptions_by_path, findings


def _check_producer(
    path: str, scan: ScanResult, config: Config, exemption: Exemption | None
) -> CheckResult:
    status, reasons = Status.PASS, []
    if path in config.guards:
        role = "guard"
        if config.flat_checks and not scan.checks_flatness:
            expected_calls = ", ".join(call.label for call in config.flat_checks)
            status = Status.FAIL
            reasons = [f"{path}: guard with no flat check: it calls none of {expected_calls}"]
    elif not scan.writes:
        role = "guarded"
    elif exemption:
        role, status = "exempt", Status.SKIP
        reasons = [
            f"{path}:{line}: exempt write: {call} ({exemption.reason})"
            for line, call in scan.writes
        ]
    else:
        role, status = "unguarded", Status.FAIL
        suffix = " (the file also calls a guard)" if scan.guard_calls else ""
        reasons = [f"{path}:{line}: unguarded write: {call}{suffix}" for line, call in scan.writes]
    lines = [write.line for write in scan.writes]
    return _make_result(path, status, reasons, role=role, png_writes=len(lines), lines=lines)


def _describe_missing_guard(
    path: str, tree: SourceTree, unread_reasons: Mapping[str, str]
) -> CheckResult:
    if path in tree.files:
        message = f"guard not read: {unread_reasons.get(path, 'its language is not known')}"
    else:
        message = "missing guard: there is no such file, or git ignores it"
    return _make_result(path, Status.FAIL, [f"{path}: {message}"], role="guard")


def _make_result(name: str, status: Status, reasons: list[str], **metrics: object) -> CheckResult:
    return CheckResult(name, "producer", status, reasons, metrics=metrics)


def _get_configuration_notes(config: Config) -> list[str]:
    if config.path is None:
        return [f"no {FILE_NAME} in the root and no --config, so nothing is guarded"]
    if config.guards and not config.flat_checks:
        return ['the guards were not verified; list their "flat_checks" to verify them']
    if config.guard_calls and not config.guards:
        return ['the guard calls were not verified; list the "guards" that define them']
    return []


def _format_scope_note(root: str, tree: SourceTree) -> str:
    if tree.listed_by_git:
        return f"scope: git's tracked and untracked files in {root}, without the ignored ones"
    return f"scope: every file in {root}"


def _format_unread_note(extensions: Counter[str], tree: SourceTree) -> str:
    note = f"not read: {format_count(sum(extensions.values()), 'file')}"
    if extensions:
        note += f" ({', '.join(f'{name} {count}' for name, count in extensions.most_common())})"
    if count := len(tree.unlisted_directories):
        note += f" and {count} {'directory' if count == 1 else 'directories'}"
    return note
