"""Configure a CMake build directory, and build targets in it from the current sources."""

from __future__ import annotations

import hashlib
import os
import re
from collections.abc import Iterator, Sequence
from functools import cached_property
from typing import Any

from render_verify.drivers import cmake_project, memo
from render_verify.drivers.base import STATE_SUBDIRECTORY, Driver, LogFunction
from render_verify.drivers.cmake_cache import (
    BuildCache,
    is_configured,
    read_cache,
    read_codemodel,
    read_pairs,
    write_codemodel_query,
)
from render_verify.drivers.cmake_presets import Preset, has_presets, read_presets
from render_verify.drivers.log import read_tail
from render_verify.drivers.stale_sources import SourceRecord, read_record, write_record
from render_verify.errors import RenderVerifyError, SubprocessError
from render_verify.system.files import (
    get_file_signature,
    get_modification_time,
    get_relative_path,
    is_same_file,
    is_within,
    read_file,
    remove_if_present,
    write_file_atomically,
)
from render_verify.system.host import HOST_OS, count_available_cores, normalize_variable_name
from render_verify.system.process import run_process
from render_verify.text import format_list

# Windows allows a command line 32,767 characters, and MSYS launchers quote each argument.
_MAX_ARGUMENT_CHARACTERS = 30_000
_MAKEFILE_RULE = re.compile(r"^(\S+): (.+)/rule$", re.MULTILINE)
_AGGREGATE_TARGET = "render_verify_targets"
# The keys of `Preset.settings` that CMake reads only when it creates the cache.
_INITIAL_SETTING = re.compile(
    r"generator|architecture|toolset|toolchainFile|cacheVariables\.CMAKE_(\w+_COMPILER|TOOLCHAIN_FILE)"
    r"|environment\.(CC|CXX|CFLAGS|CXXFLAGS|LDFLAGS)"
)
_INITIAL_FLAGS = {
    "CFLAGS": "CMAKE_C_FLAGS",
    "CXXFLAGS": "CMAKE_CXX_FLAGS",
    "LDFLAGS": "CMAKE_EXE_LINKER_FLAGS",
}


def split_arguments(arguments: Sequence[str]) -> Iterator[list[str]]:
    """Split `arguments` into as few lists as fit on one command line each."""
    chunk: list[str] = []
    length = 0
    for argument in arguments:
        size = len(f' "{argument}"')
        if chunk and length + size > _MAX_ARGUMENT_CHARACTERS:
            yield chunk
            chunk, length = [], 0
        chunk.append(argument)
        length += size
    yield chunk


def describe_build(targets: Sequence[str]) -> str:
    return f"the build of {format_list(targets)}"


class Build:
    """One build in the build directory of `driver`. The caller holds that directory's lock."""

    def __init__(self, driver: Driver, log: LogFunction) -> None:
        self._root, self._directory, self._log = driver.demo.root, driver.build_directory, log
        self._source_directory = cmake_project.get_source_directory(driver.demo)
        self._state_directory = driver.state_directory
        self._log_path = os.path.join(driver.state_directory, f"{driver.program}.build.log")
        self._preset_record_path = os.path.join(driver.state_directory, "preset.json")
        self._toolchain_record_path = os.path.join(driver.state_directory, "toolchain.json")
        # Outside a repository the root is only the working directory, which may be any directory.
        is_checkout = driver.demo.is_in_demos or os.path.exists(os.path.join(self._root, ".git"))
        self._checkout_directories = [self._root] * is_checkout
        # The build's Job Object ends mspdbsrv.exe, so no other MSVC build may share that server.
        endpoint = f"render-verify-{os.urandom(8).hex()}"
        self.environment = {**driver.environment, "_MSPDBSRV_ENDPOINT_": endpoint}

    @property
    def _cache(self) -> BuildCache:
        return read_cache(self._directory)

    def run(self, targets: list[str], programs: list[str]) -> None:
        """Build `targets`, and every target that produces one of the paths in `programs`."""
        sources, was_requested = (
            SourceRecord(self._directory),
            write_codemodel_query(self._directory),
        )
        if not is_configured(self._directory):
            self._log(f"configuring {self._directory}")
            self.configure_new_directory()
        elif self._cache.source and not self._apply_preset_edits():
            # A failed configure leaves no targets, and Makefiles do not regenerate for a new one.
            model = read_codemodel(self._directory)
            is_current = was_requested and model.targets and model.targets.keys() >= set(targets)
            if not (
                is_current and all(map(model.find_program_targets, self._filter_built(programs)))
            ):
                self._configure_again()
        self._refuse_toolchain_edits()
        built: set[str] = set()
        # A build may regenerate the codemodel, in which another target produces a program.
        while pending := [
            name for name in self._list_targets(targets, programs) if name not in built
        ]:
            if not built:
                self._touch_stale_sources(sources)
            self._log(f"building {format_list(pending)}")
            self._build_own_artifacts(pending)
            built.update(pending)

    def _filter_built(self, programs: list[str]) -> list[str]:
        """Select the `programs` that should be artifacts: missing, or in the build directory."""
        return [p for p in programs if not os.path.exists(p) or is_within(p, self._directory)]

    def _list_targets(self, targets: list[str], programs: list[str]) -> list[str]:
        model = read_codemodel(self._directory)
        producers = (name for path in programs for name in model.find_program_targets(path))
        return list(dict.fromkeys([*targets, *producers]))

    def configure_new_directory(self) -> None:
        remove_if_present(self._preset_record_path)
        remove_if_present(self._toolchain_record_path)
        try:
            if self._preset_name:
                self._configure_from_preset({})
            else:
                directories = "-S", self._source_directory, "-B", self._directory
                self._run_configure([*directories, "-DCMAKE_BUILD_TYPE=Debug"], self._root)
        except BaseException:
            remove_if_present(self._cache.path)  # or the next run would keep its invalid values
            raise

    def _configure_again(self) -> None:
        self.run_step(["cmake", self._directory], f"configuring {self._directory}")

    def _run_configure(self, arguments: list[str], working_directory: str) -> None:
        step = f"configuring {self._directory}"
        self.run_step(["cmake", *arguments], step, self.environment, working_directory)

    @cached_property
    def _preset_name(self) -> str:
        """The only preset of this build directory, else `<os>-<configuration>`, if CMake has it."""
        source_directory = self._cache.source or self._source_directory
        if not has_presets(source_directory):
            return ""
        presets, name = read_presets(source_directory), f"{HOST_OS}-{self._cache.configuration}"
        owners = [n for n, p in presets.items() if is_same_file(p.build_directory, self._directory)]
        is_conventional = is_same_file(self._directory, os.path.join(source_directory, "build"))
        if len(owners) == 1 and not is_conventional:
            name = owners[0]
        step = f"reading the presets of {source_directory}"
        try:
            self.run_step(["cmake", "--list-presets"], step, self.environment, source_directory)
        except SubprocessError:
            if is_configured(self._directory) and not os.path.exists(self._preset_record_path):
                return ""  # a directory that follows no preset needs no readable ones
            raise
        listed = (line.split()[:1] for line in read_file(self._log_path).splitlines())
        return name if [f'"{name}"'.encode()] in listed else ""

    @property
    def _preset(self) -> Preset:
        presets = read_presets(self._cache.source or self._source_directory)
        return presets.get(self._preset_name) or Preset("", {}, {}, 0)

    def _apply_preset_edits(self) -> bool:
        """Configure again if the directory's preset has changed, and return whether it has."""
        preset, name, cache = self._preset, self._preset_name, self._cache
        if not preset.edit_time:  # there is no preset
            return False
        preset_directory = preset.build_directory or os.path.join(cache.source, "build")
        record_time = get_modification_time(self._preset_record_path)
        # The record does not cover a configure that the user ran after it was written.
        is_edited = record_time < os.stat(cache.path).st_mtime_ns <= preset.edit_time
        if (record := read_record(self._preset_record_path)).get("name") == name:
            previous = record["settings"]
            is_edited |= previous != preset.settings or not record["is_applied"]
        elif (
            is_same_file(preset_directory, self._directory)
            and preset.settings.get("generator", cache.generator) == cache.generator
        ):
            previous = self._infer_previous_settings() if is_edited else preset.settings
            self._save_preset_record(previous, is_applied=not is_edited)
        else:
            self._log(
                f"note: {self._directory} was not configured from the preset {name}, so the "
                f"preset's variables are not applied; remove {cache.path} to apply them"
            )
            return False
        for key in sorted(filter(_INITIAL_SETTING.fullmatch, {*previous, *preset.settings})):
            if previous.get(key) != preset.settings.get(key):
                raise self._make_old_cache_error(f"{key} of the preset {name}")
        if is_edited:
            self._log(f"configuring {self._directory} again, because the preset {name} has changed")
            self._configure_from_preset(previous)
        return is_edited

    def _infer_previous_settings(self) -> dict[str, Any]:
        """Return the preset's settings, without the flag variables that the cache does not hold."""
        preset, entries = self._preset, self._cache.entries
        unapplied = {
            f"environment.{variable}"
            for variable, entry in _INITIAL_FLAGS.items()
            if entry in entries
            and f"cacheVariables.{entry}" not in preset.settings
            and preset.environment.get(variable, "").strip() not in entries[entry]
        }
        return {key: value for key, value in preset.settings.items() if key not in unapplied}

    def _refuse_toolchain_edits(self) -> None:
        """A toolchain file's compilers and initial flags go only into a new cache."""
        name = self._cache.entries.get("CMAKE_TOOLCHAIN_FILE", "")
        paths = (os.path.join(start, name) for start in (self._directory, self._cache.source))
        if path := next(filter(os.path.isfile, paths), None):
            record = {"sha256": hashlib.sha256(read_file(path)).hexdigest()}
            if not (previous := read_record(self._toolchain_record_path)):
                write_record(self._toolchain_record_path, record)
            elif previous != record:
                raise self._make_old_cache_error(path)

    def _make_old_cache_error(self, subject: str) -> RenderVerifyError:
        return RenderVerifyError(
            f"{subject} has changed, but CMake applies it only to a new cache; "
            f"remove {self._cache.path}"
        )

    def _configure_from_preset(self, previous: dict[str, Any]) -> None:
        """Apply the preset, and unset the cache variables that only its `previous` settings had."""
        name, settings = self._preset_name, self._preset.settings
        arguments = ["--preset", name, "-B", self._directory]
        for field, _, variable in (key.partition(".") for key in previous.keys() - settings.keys()):
            arguments += [f"-U{variable}"] * (field == "cacheVariables")
        self._save_preset_record({**previous, **settings}, is_applied=False)
        self._run_configure(arguments, self._cache.source or self._source_directory)
        self._save_preset_record(settings, is_applied=True)

    def _save_preset_record(self, settings: dict[str, Any], is_applied: bool) -> None:
        record = {"name": self._preset_name, "settings": settings, "is_applied": is_applied}
        write_record(self._preset_record_path, record)

    def _touch_stale_sources(self, sources: SourceRecord) -> None:
        """Make the build tool see every source that changed without a later mtime."""
        if not self._cache.source:
            return
        model = read_codemodel(self._directory)
        directories = [*self._checkout_directories, self._cache.source]
        directories += [d for d in model.source_directories if not is_within(d, self._directory)]
        default_state_directory = os.path.join(self._root, "build", STATE_SUBDIRECTORY)
        if stale := sources.find_stale_files(directories, [default_state_directory]):
            generated = model.list_generated_files()  # a touched output would seem up to date
            stale = [path for path in stale if os.path.realpath(path) not in generated]
        if stale:
            untouched = sources.touch_files(stale)
            names = format_list([get_relative_path(p, self._root) for p in untouched or stale])
            action = "rebuilding cleanly, as touching is impossible" if untouched else "touched"
            self._log(f"{names} changed without a later mtime; {action}")
            if untouched:
                self.run_step(self._get_build_command(["clean"]), f"cleaning {self._directory}")
            self._configure_again()
        sources.save()

    def _build_own_artifacts(self, targets: list[str]) -> None:
        """Build `targets`, and relink any artifact that another build directory has overwritten."""
        record_path = os.path.join(self._state_directory, "artifacts.json")
        record = read_record(record_path)
        for path in read_codemodel(self._directory).list_external_artifacts(targets):
            if record.get(path) != list(get_file_signature(path)):
                remove_if_present(os.path.realpath(path))
        self.build_targets(targets)
        if paths := read_codemodel(self._directory).list_external_artifacts(targets):
            write_record(record_path, {**record, **{p: get_file_signature(p) for p in paths}})

    def build_targets(self, targets: list[str]) -> None:
        step = describe_build(targets)
        if len(targets) > 1 and self._cache.generator == "Unix Makefiles":
            self.run_step(self._get_build_command(["cmake_check_build_system"]), step)
            if makefile := self._write_aggregate_makefile(targets):
                argv = self._get_build_command([_AGGREGATE_TARGET])
                return self.run_step([*argv, "--", "-f", makefile], step)
        for chunk in split_arguments(targets):
            self.run_step(self._get_build_command(chunk), step)

    def _write_aggregate_makefile(self, targets: list[str]) -> str:
        """Write one rule that builds `targets` as `all` would, or return "" if one has no rule.

        CMake's top-level Makefile builds its goals serially, and for each one it checks and parses
        the rules of all targets, which takes quadratic time.
        """
        rules = read_pairs(os.path.join(self._directory, "CMakeFiles", "Makefile2"), _MAKEFILE_RULE)
        if not rules.keys() >= set(targets):
            return ""
        outer, inner = (f"{STATE_SUBDIRECTORY}/{name}.make" for name in ("outer", "inner"))
        prerequisites = " ".join(f"{rules[target]}/all" for target in targets)
        for path, text in (
            # The top-level Makefile forbids parallel jobs, so only a recursive call can have them.
            (outer, f"{_AGGREGATE_TARGET}:\n\t$(MAKE) -s -f {inner} $@\n"),
            (inner, f"include CMakeFiles/Makefile2\n{_AGGREGATE_TARGET}: {prerequisites}\n"),
        ):
            content = f"{text}.PHONY: {_AGGREGATE_TARGET}\n".encode(errors="surrogateescape")
            write_file_atomically(os.path.join(self._directory, path), content)
        return outer

    def _get_build_command(self, targets: list[str]) -> list[str]:
        argv = ["cmake", "--build", self._directory, "--target", *targets]
        if self._cache.is_multi_config:
            argv += "--config", "Debug"
        if "CMAKE_BUILD_PARALLEL_LEVEL" not in self._preset_environment:
            argv += "--parallel", str(count_available_cores())
        return argv

    @property
    def _preset_environment(self) -> dict[str, str]:
        variables = self._preset.environment.items()
        return {**self.environment, **{normalize_variable_name(k): v for k, v in variables}}

    def run_step(
        self,
        argv: list[str],
        step: str,
        environment: dict[str, str] | None = None,
        working_directory: str = "",
    ) -> None:
        """Run `argv`, by default in the root and the preset's environment. Errors name `step`."""
        environment = environment or self._preset_environment
        with open(self._log_path, "w+b") as output:
            result = run_process(argv, working_directory or self._root, environment, 0, output)
            memo.clear_results()
            if result.code != 0:
                tool = os.path.basename(argv[0])
                message = f"{step} failed: {tool} {result.describe()}; see {self._log_path}"
                raise SubprocessError(message, read_tail(output))
