"""Render-regression testing on the standard library alone."""

import sys

# Before any other import: an older Python's traceback would exit 1, like a failed render.
if sys.version_info < (3, 9):  # noqa: UP036
    sys.stderr.write("render-verify needs Python 3.9 or later\n")
    sys.exit(2)

TYPE_CHECKING = False
if TYPE_CHECKING:
    from render_verify.compare.pair import Comparison, Flat, Measured, ShapeMismatch, compare_files
    from render_verify.compare.policy import Thresholds
    from render_verify.errors import FrameRefused, PngError, RenderVerifyError
    from render_verify.formats import read_png
    from render_verify.png.files import write_png
    from render_verify.references.writer import save_frame
else:

    def __getattr__(name: str) -> object:
        """The public names are imported on first use, so a command loads only what it needs."""
        from importlib import import_module

        if name not in __all__:
            raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
        module_names = "errors", "formats", "png.files", "compare.pair", "references.writer"
        modules = (vars(import_module(f"{__name__}.{module}")) for module in module_names)
        return next(names[name] for names in modules if name in names)

    def __dir__() -> "list[str]":
        return [*globals(), *__all__]


__version__ = "0.3.0"

__all__ = [
    "Comparison",
    "Flat",
    "FrameRefused",
    "Measured",
    "PngError",
    "RenderVerifyError",
    "ShapeMismatch",
    "Thresholds",
    "compare_files",
    "read_png",
    "save_frame",
    "write_png",
]
