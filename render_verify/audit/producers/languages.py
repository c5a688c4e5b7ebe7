"""The table of languages: their comments, their strings and their calls that write an image."""

from __future__ import annotations

import os
import re
from collections.abc import Callable
from typing import NamedTuple

from render_verify.audit.producers import definitions
from render_verify.audit.producers.calls import CallPattern, CallSite, FormatArguments
from render_verify.audit.producers.lexer import LINE_END, Lexer, TokenRule


class Language(NamedTuple):
    name: str
    extensions: tuple[str, ...]
    lexer: Lexer
    is_definition: Callable[[CallSite], bool]
    writes: tuple[CallPattern, ...]


_ESCAPE = r"\\."
_DOUBLED_BRACE = r"\{\{"
_LINE_COMMENT = TokenRule("//", LINE_END, is_comment=True)
_HASH_COMMENT = TokenRule("#", LINE_END, is_comment=True)
_BLOCK_COMMENT = TokenRule(r"/\*", r"\*/", is_comment=True)
_SCRIPT_QUOTES = ('"""', "'''", '"', "'")


def _make_quote_rule(quote: str, condition: str = "") -> TokenRule:
    return TokenRule(quote + condition, quote, skip=_ESCAPE, is_single_line=len(quote) == 1)


def _make_f_string_rule(quote: str) -> TokenRule:
    prefixes = ("[ftFT]", "[ftFT][rR]", "[rR][ftFT]")
    prefixed = "|".join(rf"(?<=\b{prefix}{quote})" for prefix in prefixes)
    rule = _make_quote_rule(quote, f"(?:{prefixed})")
    return rule._replace(
        skip=rf"\\[^{{]|{_DOUBLED_BRACE}", interpolation=r"\{", has_format_specs=True
    )


_C_RULES = (
    _LINE_COMMENT._replace(skip=r"\\\n"),
    _BLOCK_COMMENT,
    TokenRule(
        r'"(?:(?<=\bR")|(?<=\b[uUL]R")|(?<=\bu8R"))[^\s()\\"]{0,16}\(',
        lambda opener: re.escape(f'){opener[1:-1]}"'),
    ),
    _make_quote_rule('"'),
    # After a digit, an apostrophe separates digits.
    _make_quote_rule("'", r"(?:(?<![0-9a-fA-F]')|(?<=\bu8')|(?<=\bcase'))"),
)
_CSHARP_RULES = (
    _LINE_COMMENT,
    _BLOCK_COMMENT,
    # These directives take arbitrary text, as in `#region Don't touch`.
    _HASH_COMMENT._replace(opener=r"#(?:region|endregion|warning|error)\b"),
    TokenRule(
        r'\$\${0,15}"{3,32}',
        lambda opener: opener.lstrip("$"),
        interpolation=lambda opener: r"\{" * opener.count("$"),
        has_format_specs=True,
    ),
    TokenRule('"""' + '"{0,29}', lambda opener: opener),
    *(
        TokenRule(
            opener, '"', skip=f'""|{_DOUBLED_BRACE}', interpolation=r"\{", has_format_specs=True
        )
        for opener in (r'\$@"', r'@\$"')
    ),
    TokenRule(
        r'\$"',
        '"',
        skip=f"{_ESCAPE}|{_DOUBLED_BRACE}",
        interpolation=r"\{",
        has_format_specs=True,
        is_single_line=True,
    ),
    TokenRule('@"', '"', skip='""'),
    _make_quote_rule('"'),
    _make_quote_rule("'"),
)
_GDSCRIPT_RULES = (
    _HASH_COMMENT,
    *(TokenRule(quote, quote, skip=_ESCAPE) for quote in _SCRIPT_QUOTES),
)
_PYTHON_RULES = (
    _HASH_COMMENT,
    *(rule(quote) for quote in _SCRIPT_QUOTES for rule in (_make_f_string_rule, _make_quote_rule)),
)
_JAVASCRIPT_RULES = (
    _LINE_COMMENT,
    _BLOCK_COMMENT,
    _make_quote_rule('"'),
    _make_quote_rule("'"),
    TokenRule("`", "`", skip=_ESCAPE, interpolation=r"\$\{"),
    # A slash starts a regular expression where an expression is expected, and divides elsewhere.
    TokenRule(
        "/",
        "/",
        skip=r"\\[^\n]|\[(?:\\[^\n]|[^\]\\\n])*\]?",
        is_single_line=True,
        preceded_by=r"(?:^|[(,=:\[&|?{;*%~^]|=>|(?<![\w)\]])!|(?<!\+)\+|(?<!-)-"
        r"|(?<![\w$.])(?:return|typeof|case|else|in|of|void|yield|await|throw))$",
    ),
)
_RUST_RULES = (
    _LINE_COMMENT,
    _BLOCK_COMMENT._replace(is_nestable=True),
    TokenRule(r'r(?:(?<=\br)|(?<=\b[bc]r))#{0,255}"', lambda opener: opener[:0:-1]),
    TokenRule('"', '"', skip=_ESCAPE),
    # Any other apostrophe starts a lifetime or a label.
    _make_quote_rule("'", r"(?=\\|[^\n]')"),
)

_BY_PATH = FormatArguments(path_index=0)
_BY_PATH_OR_FORMAT = FormatArguments(path_index=0, format_index=1)
_PNG_BY_DEFAULT = FormatArguments(path_index=0, defaults_to_png=True)


def _parse_calls(names: str, formats: FormatArguments | None = None) -> tuple[CallPattern, ...]:
    return tuple(CallPattern.from_label(name, formats) for name in names.split())


_GDSCRIPT_WRITES = _parse_calls("save_png save_png_to_buffer")
_C_WRITES = (
    *_parse_calls("""
        stbi_write_png stbi_write_png_to_func stbi_write_png_to_mem
        png_write_png png_write_image png_write_row png_write_rows
        png_image_write_to_file png_image_write_to_stdio png_image_write_to_memory
        lodepng_encode_file lodepng_encode24_file lodepng_encode32_file
        lodepng_encode lodepng_encode_memory lodepng_encode24 lodepng_encode32 lodepng::encode
        spng_encode_image fpng_encode_image_to_file fpng_encode_image_to_memory
        IMG_SavePNG IMG_SavePNG_RW IMG_SavePNG_IO SDL_SavePNG
        cairo_surface_write_to_png cairo_surface_write_to_png_stream
        save_png save_png_to_buffer write_png
        stbi_write_bmp stbi_write_bmp_to_func stbi_write_tga stbi_write_tga_to_func
        SDL_SaveBMP SDL_SaveBMP_RW SDL_SaveBMP_IO IMG_SaveBMP IMG_SaveTGA
        SaveToTGAFile SaveToTGAMemory imageWritePng imageWriteTga write_tga_file
        ppm_writeppm ppm_writeppminit pgm_writepgm pgm_writepgminit pnm_writepnm pnm_writepnminit
        SOIL_save_image SOIL_save_screenshot
    """),
    *_parse_calls("ImageEncoder::encode", FormatArguments(format_index=1)),
    *_parse_calls("imwrite .saveToFile TakeScreenshot", _BY_PATH),
    *_parse_calls("ExportImage", FormatArguments(path_index=1)),
    *_parse_calls("imencode", FormatArguments(format_index=0)),
    *_parse_calls(".save", _BY_PATH_OR_FORMAT),
)
_CSHARP_WRITES = (
    *_parse_calls("""
        EncodeToPNG EncodeArrayToPNG EncodeNativeArrayToPNG CaptureScreenshot
        SavePng SavePngToBuffer SaveAsPng SaveAsPngAsync WritePng PngBitmapEncoder
        EncodeToTGA EncodeArrayToTGA EncodeNativeArrayToTGA WriteBmp WriteTga BmpBitmapEncoder
        SaveAsBmp SaveAsBmpAsync SaveAsTga SaveAsTgaAsync SaveAsPbm SaveAsPbmAsync SDL_SaveBMP
    """),
    *_parse_calls("ImWrite", _BY_PATH),
    *_parse_calls(".Save .SaveAsync", _BY_PATH_OR_FORMAT),
    *_parse_calls(".ScreenshotAsync", _PNG_BY_DEFAULT),
)
_ARRAY_MODULES = ("np", "numpy", "jnp", "torch")
_GETTEXT_NAMES = ("gettext", "po", "pofile", "po_file", "potfile", "pot_file", "mofile", "mo_file")
_PYTHON_WRITES = (
    *_parse_calls("""
        write_png save_png write_to_png png.Writer SDL_SaveBMP
        save_screenshot get_screenshot_as_file get_screenshot_as_png
    """),
    *_parse_calls("imwrite imsave savefig .write_image save_image", _BY_PATH),
    *_parse_calls("imencode", FormatArguments(format_index=0)),
    *_parse_calls(".screenshot", _PNG_BY_DEFAULT),
    *_parse_calls(
        ".save", _BY_PATH_OR_FORMAT._replace(excluded_owners=_ARRAY_MODULES + _GETTEXT_NAMES)
    ),
)
_JAVASCRIPT_WRITES = (
    *_parse_calls("""
        PNG.sync.write .createPNGStream .toPNG .takeScreenshot .saveScreenshot .toHaveScreenshot
    """),
    *_parse_calls("imwrite .toFile", _BY_PATH),
    *_parse_calls(".screenshot", _PNG_BY_DEFAULT),
    *_parse_calls(
        ".toDataURL .convertToBlob", FormatArguments(format_index=0, defaults_to_png=True)
    ),
    *_parse_calls(".toBlob", FormatArguments(format_index=1, defaults_to_png=True)),
    *_parse_calls(".toBuffer", FormatArguments(format_index=0)),
)
_RUST_WRITES = (
    *_parse_calls("""
        save_png write_png write_to_png encode_png encode24_file encode32_file
        PngEncoder::new PngEncoder::new_with_quality png::Encoder::new
        save_bmp BmpEncoder::new TgaEncoder::new PnmEncoder::new
    """),
    *_parse_calls("imwrite .save save_buffer save_to_disk", _BY_PATH),
    *_parse_calls(".save_with_format .write_to", FormatArguments(format_index=1)),
    *_parse_calls(
        "save_buffer_with_format write_buffer_with_format", FormatArguments(format_index=5)
    ),
)

_C_EXTENSIONS = (
    *(".c", ".cc", ".cpp", ".cxx", ".c++", ".cppm", ".ixx", ".cu", ".mm"),
    *(".h", ".hh", ".hpp", ".hxx", ".h++", ".inl", ".ipp", ".tpp", ".cuh"),
)

LANGUAGES = (
    Language(
        "gdscript",
        (".gd",),
        Lexer(_GDSCRIPT_RULES),
        definitions.make_keyword_matcher("func"),
        _GDSCRIPT_WRITES,
    ),
    Language(
        "c++",
        _C_EXTENSIONS,
        Lexer(_C_RULES),
        definitions.is_c_style_definition,
        _C_WRITES,
    ),
    Language(
        "c#",
        (".cs", ".csx"),
        Lexer(_CSHARP_RULES),
        definitions.is_c_style_definition,
        _CSHARP_WRITES,
    ),
    Language(
        "python",
        (".py", ".pyw", ".pyi"),
        Lexer(_PYTHON_RULES),
        definitions.make_keyword_matcher("def", "class"),
        _PYTHON_WRITES,
    ),
    Language(
        "javascript",
        (".js", ".mjs", ".cjs", ".jsx", ".ts", ".mts", ".cts", ".tsx"),
        Lexer(_JAVASCRIPT_RULES),
        definitions.is_javascript_definition,
        _JAVASCRIPT_WRITES,
    ),
    Language(
        "rust", (".rs",), Lexer(_RUST_RULES), definitions.make_keyword_matcher("fn"), _RUST_WRITES
    ),
)
BY_EXTENSION = {extension: language for language in LANGUAGES for extension in language.extensions}


def get_extension(path: str) -> str:
    return os.path.splitext(path)[1].lower()
