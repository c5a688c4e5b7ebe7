"""The package keeps the layers that docs/development.md describes."""

import ast
import re
import unittest
from importlib.util import resolve_name

from tests.commands import REPOSITORY

# A layer may import those after it. `__init__` is the public API; the last four are modules.
LAYERS = (
    *("cli", "__init__", "report", "pipeline", "references", "evaluation", "capture", "drivers"),
    *("manifest", "audit", "compare", "formats", "png", "system"),
    *("jsonfile", "results", "text", "errors"),
)
SOURCES = {
    path.relative_to(REPOSITORY).with_suffix("").parts: path.read_text(encoding="utf-8")
    for path in (REPOSITORY / "render_verify").rglob("*.py")
}


def iter_imported_names(module_path, source):
    """Yield the absolute dotted name of everything that `source` imports, at any depth."""
    for node in ast.walk(ast.parse(source)):
        if isinstance(node, ast.Import):
            yield from (alias.name for alias in node.names)
        elif isinstance(node, ast.ImportFrom):
            module = "." * node.level + (node.module or "")
            module = resolve_name(module, ".".join(module_path[:-1]))
            yield from (f"{module}.{alias.name}" for alias in node.names)


def find_forbidden_imports(module_path, source):
    layer, forbidden_names = module_path[1], []
    for name in iter_imported_names(module_path, source):
        package, member, *_ = *name.split("."), ""
        if package == "render_verify" and member != "__version__":
            imported_layer = member if member in LAYERS else "__init__"
            if LAYERS.index(imported_layer) < LAYERS.index(layer):
                forbidden_names.append(name)
        elif package == "argparse" and layer != "cli":
            forbidden_names.append(name)
    return forbidden_names


class LayoutTest(unittest.TestCase):
    def test_every_module_belongs_to_layer(self):
        self.assertEqual({path[1] for path in SOURCES}.difference(LAYERS), set())

    def test_modules_import_only_lower_layers_and_only_cli_imports_argparse(self):
        violations = {path: find_forbidden_imports(path, text) for path, text in SOURCES.items()}
        self.assertEqual({path: names for path, names in violations.items() if names}, {})

    def test_every_form_of_import_is_detected(self):
        for source in (
            "import render_verify.cli.console",
            "import os, render_verify.cli as cli",
            "from render_verify import cli",
            "from render_verify import save_frame",
            "def load():\n    from render_verify.cli.console import Progress",
            "from ..cli import console",
            "import argparse",
            "from argparse import Namespace",
        ):
            names = find_forbidden_imports(("render_verify", "png", "files"), source)
            self.assertEqual(len(names), 1, source)
        self.assertTrue(find_forbidden_imports(("render_verify", "text"), "from . import png"))

    def test_only_irreden_driver_names_fleet_tools(self):
        modules = [path[-1] for path, text in SOURCES.items() if re.search("fleet-|ir-run", text)]
        self.assertEqual(modules, ["irreden"])
