"""The benchmark installs every peer and fills its tables. Needs pip, npm, node, cc and stb."""

import re
import subprocess

from tests import oracle, pictures
from tests.commands import CommandTest, build_command_line


class BenchmarkCheck(CommandTest):
    def test_every_row_has_a_figure_for_every_tool(self):
        for name in "abc":
            old = self.write(f"old/{name}.png", oracle.encode(pictures.checker()))
            new = self.write(f"new/{name}.png", oracle.encode(pictures.checker(dark=(99, 0, 0))))
        directories = new.parent, old.parent
        flags = "--dense", new, old, "--runs", 1, "--scratch", self.directory

        def list_rows(*arguments):
            """Return the name of each row, and how many peers have a figure in it."""
            command = build_command_line("benchmark", *directories, *flags, *arguments)
            result = subprocess.run(command, capture_output=True, text=True)
            self.assertEqual(result.returncode, 0, result.stderr)
            rows = re.findall(r"^\| (.+?) \| [\d.]+ m?s \|(.*)$", result.stdout, re.M)
            return [(name, cells.count("x) |")) for name, cells in rows]

        changes = "none", "all"
        whole_runs = [f"{kind} captures, {n} changed" for kind in ("PPM", "PNG") for n in changes]
        whole_runs.append("PPM captures, stb's references, none changed")
        plain = [f"3 shots, {count} changed" for count in ("none", "two", "all")]
        textured = "3 textured shots, all changed"
        waits = [f"wait after the demo: {name}" for name in (plain[2], textured)]
        comparisons = [*waits, *plain, "one changed pair", "one dense pair", textured]
        expected = [*((name, 2) for name in whole_runs), *((name, 4) for name in comparisons)]
        self.assertEqual(list_rows("--textured", *directories), expected)
        *steps, last_row = list_rows("--row", "textured", "--row", "scale-200")
        self.assertEqual((len(steps), last_row), (8, ("12 textured shots, all changed", 4)))
