"""Finding programs, quoting printed commands and expanding wildcards."""

import json
import os
import subprocess
from unittest import mock

from render_verify.system import shell
from tests.commands import TIMEOUT_SECONDS, CommandTest
from tests.harness.programs import WINDOWS, write_program

as_windows = mock.patch.object(shell, "_WINDOWS", True)


class ShellTest(CommandTest):
    def test_printed_line_survives_this_systems_shell(self):
        echo = write_program(
            self.directory / "e", "import json, sys; print(json.dumps(sys.argv[1:]))"
        )
        arguments = [
            "a&b",
            "a;b",
            "a$b",
            "$a",
            "a%OS%b",
            "5%",
            "@a",
            "#a",
            "a b",
            "",
            "it's",
            "(a)",
        ]
        arguments += ["a^b", "a|b", "a,b", "日本", "C:\\a b\\", "C:\\$a\\b", "--accept=-a b", 'a"b']
        line = shell.format_command_line([str(echo), *arguments])
        result = subprocess.run(line, shell=True, capture_output=True, timeout=TIMEOUT_SECONDS)
        self.assertEqual(json.loads(result.stdout), arguments, line)

    @as_windows
    def test_forms_that_powershell_reads_as_cmd_does(self):
        forms = {
            "night:zoom-1.5": "night:zoom-1.5",
            "日本": "日本",
            **{
                argument: f'"{argument}"'
                for argument in ("a&b", "a;b", "@a", "#a", "a,b", "5%", "a$", "a\\b")
            },
            "cost$big one": 'cost"$"big" "one',
            "C:\\$a\\b": 'C:"\\$"a\\b',
            "a%OS%": 'a"%"OS"%"',
        }
        self.assertEqual({argument: shell.quote_argument(argument) for argument in forms}, forms)

    def test_wildcards_are_expanded_only_where_the_shell_leaves_them(self):
        files = [str(self.write(f"[a]/{name}", "")) for name in ("1.png", "2.png", "3.txt")]
        patterns = [
            str(self.directory / "[a]" / name) for name in ("*.png", "?.txt", "*.jpg", "4.png")
        ]
        with as_windows:
            self.assertEqual(shell.expand_wildcards(patterns), [*files, *patterns[2:]])
        self.assertEqual(shell.expand_wildcards(patterns) == patterns, not WINDOWS)

    def test_find_program_returns_first_executable_on_path(self):
        path = os.pathsep.join(str(self.directory / name) for name in "abc")
        for name in ("fleet-run", "cmake"):
            self.write(f"a/{name}", "notes")
            self.assertIsNone(shell.find_program(name, path))
            first, _ = (write_program(self.directory / directory / name, "") for directory in "bc")
            self.assertEqual(shell.find_program(name, path), str(first))
            with mock.patch.dict(os.environ, PATH=path):
                self.assertEqual(shell.find_program(name), str(first))
