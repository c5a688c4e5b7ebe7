"""The image writes of each language. `HIT` marks each line that must be reported."""

import json

from render_verify.audit.producers.config import Config
from render_verify.audit.producers.findings import audit_producers
from tests.commands import CommandTest, run_tool


class ScannerTest(CommandTest):
    def find_write_lines(self):
        """Return the line numbers of the unguarded writes, by file."""
        report = self.directory / "report.json"
        self.assert_exit(run_tool("render-audit", "producers", self.directory, "--json", report), 0)
        checks = json.loads(report.read_bytes())["checks"]
        return {c["name"]: c["measures"]["lines"] for c in checks if c["status"] == "FAIL"}

    def assert_hits(self, name, source):
        """Scan `source` in this process; the tests in `Files` cover the command."""
        self.write(name, source)
        checks = audit_producers(str(self.directory), Config(), lambda *_: None).checks
        numbers = [n for check in checks if check.name == name for n in check.metrics["lines"]]
        lines = source.split("\n")
        actual = [f"{number}: {lines[number - 1]}" for number in numbers]
        expected = [f"{number}: {line}" for number, line in enumerate(lines, 1) if "HIT" in line]
        self.assertEqual(actual, expected)


class CommentsAndStrings(ScannerTest):
    def test_gdscript(self):
        self.assert_hits(
            "a.gd",
            r'''
# image.save_png(path)
var a = "image.save_png(path) \" image.save_png(path)"
var b = 'image.save_png(path)'
var c = """
image.save_png(path) " image.save_png(path)
"""
var d = "#"; $Sprite.texture.get_data().save_png(HIT)
var e = "\\"; image.save_png_to_buffer() # HIT
''',
        )

    def test_c_and_cpp(self):
        self.assert_hits(
            "a.cpp",
            r"""
// stbi_write_png(p); \
   stbi_write_png(p);
/* stbi_write_png(p);
   /* stbi_write_png(p); */ stbi_write_png(HIT);
auto a = "stbi_write_png(p) \" stbi_write_png(p)";
auto b = R"x(
    )" stbi_write_png(p);
)x"; stbi_write_png(HIT);
auto c = u8R"(\)"; stbi_write_png(HIT, "");
auto d = DIRECTORY"("; stbi_write_png(HIT, ")");
char e = '"'; stbi_write_png(HIT, '"');
char f = '\''; stbi_write_png(HIT, L'"', u8'"');
int g = 1'000; stbi_write_png(HIT, 0xFF'FF);
auto h = "http://host/*"; stbi_write_png(HIT);
#warning don't
stbi_write_png(HIT, 'x');
""",
        )

    def test_csharp(self):
        self.assert_hits(
            "a.cs",
            r'''
/// t.EncodeToPNG()
/* t.EncodeToPNG() */
#region t.EncodeToPNG() /*
var a = "t.EncodeToPNG()" + $"t.EncodeToPNG() {{t.EncodeToPNG()}}";
var b = @"C:\"; t.EncodeToPNG(HIT); var c = "";
var d = @"
    "" t.EncodeToPNG()";
var e = """"
    """ t.EncodeToPNG()
    """";
var f = $"{t.EncodeToPNG(HIT).Length} bytes";
var g = $@"\{t.EncodeToPNG(HIT)}\" + @$"{Name("t.EncodeToPNG()")}";
var h = $$"""{t.EncodeToPNG()}
    {{t.EncodeToPNG(HIT)}}""";
var i = $"{now:hh//mm}" + '"' + t.EncodeToPNG(HIT) + '"'; /* */
''',
        )

    def test_python(self):
        self.assert_hits(
            "a.py",
            r'''
# image.save(path)
"""
image.save(path) \""" image.save(path)
"""
a = 'image.save(path)' + r"\" image.save(path)" + "{image.save(path)}"
b = f"image.save(path) {{image.save(path)}} {names['image.save(path)']}"
c = f"{image.save(HIT)}"
d = Rf"""\{ {1: image.save(HIT)} }
image.save(path)"""
e = f"{size:#x} {size:'>{image.save(HIT)}}"
f = f"{names["#"]}"; image.save(HIT)
g = 1 if"{"else image.save(HIT)
h = "\
image.save(path)"
''',
        )

    def test_javascript(self):
        self.assert_hits(
            "a.tsx",
            r"""
// page.screenshot()
/* page.screenshot() */
a = 'page.screenshot()' + "page.screenshot()" + `
    page.screenshot() \${page.screenshot()} ${`page.screenshot()`}`;
b = `${{ a: `${await page.screenshot(HIT)}` }.a} page.screenshot()`;
c = /page.screenshot()/;
d = /["'`/]\/*/.test(x) && page.screenshot(HIT, "'`");
e = () => { return /* why */ /`/; }; page.screenshot(HIT); // `
f = width / 2 + page.screenshot(HIT) / 2;
g = i++ / size! / page.screenshot(HIT) / "2" / 2;
h = <p>Don't <b onClick={() => page.screenshot(HIT)} /></p>;
""",
        )

    def test_rust(self):
        self.assert_hits(
            "a.rs",
            r"""
//! image.save(path)
/* /* image.save(path) */ image.save(path) */ image.save(HIT);
let a = "
    image.save(path) \" image.save(path)";
let b = r##" "# image.save(path) "##; image.save(HIT);
let c = br"\"; image.save(HIT, "");
fn d<'a>(image: &'a Image) { image.save(HIT); 'outer: loop {} }
fn e<'a>() { image.save(HIT) } fn f<'b>() {}
let g = ('"', '\'', b'"', 'é', '"'); image.save(HIT, '"');
""",
        )

    def test_unclosed_comment_or_string_hides_nothing(self):
        self.assert_hits("a.c", '/* \n" stbi_write_png(HIT);\nR"(\nstbi_write_png(HIT);')

    def test_comment_may_end_the_file(self):
        self.assert_hits("a.py", "image.save(HIT)\n# image.save(path)")


class Definitions(ScannerTest):
    def test_languages_with_a_keyword(self):
        self.assert_hits("a.gd", "static func save_png(path):\n\tsave_png(HIT)")
        self.assert_hits("a.py", "async def write_png(path):\n    write_png(HIT)")
        self.assert_hits("a.rs", "pub fn save_png<P: AsRef<Path>>(p: P) {\n save_png::<P>(HIT) }")

    def test_c_and_cpp(self):
        self.assert_hits(
            "a.h",
            r"""
STBIWDEF int stbi_write_png(char const *filename, int w);
unsigned char *stbi_write_png_to_mem(Pixels, int);
std::vector<Byte> Image::save_png_to_buffer() const;
int write_png(Frame, int);
void PNGAPI
png_write_png(png_structrp png, int transforms);
static bool
Writer::write_png(Frame<3> frame)
{
    return stbi_write_png(HIT);
    if (a) stbi_write_png(HIT);
    else ::stbi_write_png(HIT);
    ok && cv::imwrite(HIT, image);
    ok &= stbi_write_png(HIT);
    int ok = flags & stbi_write_png(HIT);
    count > stbi_write_png(HIT);
    if (stbi_write_png(HIT)) {}
    return *stbi_write_png_to_mem(HIT);
    writer->save_png(HIT);
    TRACE_SCOPE
    stbi_write_png(HIT, w * h);
#ifdef CAPTURE
    stbi_write_png(HIT);
#endif
}
#define write_png(path) nothing
#define SAVE stbi_write_png(HIT)
#define SAVE(path) \
    stbi_write_png(HIT)
""",
        )

    def test_csharp(self):
        self.assert_hits(
            "a.cs",
            """
public static byte[] EncodeToPNG(this Texture2D texture) => null;
Task<byte[]> EncodeToPNG();
byte[]? EncodeToPNG(Texture2D texture);
[DllImport("x")] static extern void SavePng(string path);
byte[] Bytes() => EncodeToPNG(HIT);
await SaveAsPngAsync(HIT);
var encoder = new PngBitmapEncoder(HIT) { Interlace = on };
var bytes = ok ? EncodeToPNG(HIT) : null;
""",
        )

    def test_javascript(self):
        self.assert_hits(
            "a.ts",
            """
export function imwrite(path) {}
declare function imwrite<T>(path, image);
class A { async imwrite(path) {} }
interface B { imwrite(path: string); }
interface C { imwrite(path): void; }
const a = ok ? imwrite(HIT) : null;
if (imwrite(HIT)) {}
await page?.screenshot?.(HIT);
""",
        )


class Calls(ScannerTest):
    def test_call_requires_exact_name_and_arguments(self):
        source = "my_save_png(p)\nsave_png_later(p)\nsave_png = 1\nsave(p)\nsave_png (HIT)"
        self.assert_hits("a.py", source)

    def test_calls_split_over_lines(self):
        self.assert_hits("a.py", "(image\n .save(  # HIT\n path,\n))\nimage. \\\n save(HIT)")
        self.assert_hits("a.js", "page.\n // now\n screenshot /* HIT */\n ({\n path });")
        self.assert_hits("a.rs", "png::Encoder\n ::new(HIT);\njpeg::Encoder::new(file);")

    def test_python_calls_count_when_they_can_write_a_capture(self):
        self.assert_hits(
            "a.py",
            """
image.save(HIT)
image.save("HIT.PNG")
image.save(f"{HIT}.{extension}")
image.save(fp=HIT)
image.save(p := HIT)
image.save(*HIT)
image.save("HIT.jpg", format=chosen)
image.save("HIT.jpg", "PNG")
image.save(HIT if lossless else "a.jpg")
image.save(os.environ.get("HIT", "a.jpg"))
image.save(HIT, comment="a.txt")
cv2.imwrite(HIT, cv2.imread("a.jpg"))
pygame.image.save(surface, "HIT.png")
page.screenshot()  # HIT
snp.save(HIT)
image.save("a.jpg", quality=90)
image.save(directory / f"{name}.webp")
image.save(os.path.join(directory, "a.jpg"))
image.save(buffer, "JPEG")
image.save(buffer, format="JPEG")
cv2.imwrite("a.jpg", image)
cv2.imencode(".jpg", image)
page.screenshot(path="a.jpeg")
figure.savefig("a.pdf")
np.save(path, array)
torch.save(model, path)
record.save()
record.save(commit=False)
""",
        )

    def test_other_languages_calls_count_when_they_can_write_a_capture(self):
        self.assert_hits(
            "a.js",
            """
page.screenshot({ path: 'HIT.png' });
page.screenshot({ path: 'a.jpg', ...HIT });
cy.screenshot('HIT.page');
canvas.toDataURL(); // HIT
page.screenshot({ path: `${name}.jpg` });
page.screenshot({ path, type: 'jpeg' });
canvas.toDataURL('image/webp');
context.save();
""",
        )
        self.assert_hits("a.cs", "b.Save(HIT, ImageFormat.Png);\nb.Save(path, ImageFormat.Jpeg);")
        self.assert_hits("a.rs", "i.write_to(HIT, ImageFormat::Png);\nmessage.write_to(&mut out);")
        self.assert_hits("a.cc", 'cv::imwrite(HIT, m);\ncv::imwrite(dir + "a.exr", m);')


class UncompressedFormats(ScannerTest):
    def test_library_calls(self):
        self.assert_hits(
            "a.cpp",
            """
stbi_write_bmp(HIT);
stbi_write_tga_to_func(HIT);
SDL_SaveBMP(surface, HIT);
ppm_writeppm(HIT);
cv::imwrite("HIT.pgm", image);
image.save(HIT, "BMP");
image::ImageEncoder::encode(HIT, ImageEncoder::Format::PNG, image, "", name);
ImageEncoder::encode(HIT, format, image, "", name);
ImageEncoder::encode(stream, ImageEncoder::Format::EXR, image, "", name);
bool ImageEncoder::encode(std::ostream& stream, Format format) {}
JPEGImageEncoder::encode(source, quality);
stbi_write_jpg(path);
SDL_LoadBMP(path);
""",
        )
        self.assert_hits("a.cs", "t.EncodeToTGA(HIT);\nb.Save(HIT, ImageFormat.Bmp);")
        self.assert_hits("a.py", "i.save('HIT.tga')\ni.save(HIT, format='PPM')")
        self.assert_hits("a.rs", "surface.save_bmp(HIT);\nPnmEncoder::new(HIT);")

    def test_headers_in_c_and_cpp(self):
        self.assert_hits(
            "a.cpp",
            r"""
fprintf(HIT, "P6\n%d %d\n255\n", width, height);
if (ok == 1) fprintf(file,
    "P5 %d %d 255 ", HIT, height);
HIT << "P6" << std::endl;
auto HIT = "P6\n" + std::to_string(width);
fputs("P6", HIT);
unsigned char HIT[54] = {'B', 'M'};
HIT.bfType = 0x4D42;
fwrite("BM", 1, 2, HIT);
fscanf(file, "P6\n%d %d", &width, &height);
if (strcmp(magic, "P6") || magic != "P5\n" || header.bfType == 0x4D42) {}
puts("P5 wins"); puts("P60"); puts("BMX");
auto pins = {"P5", "P6"};
auto source = "fputs(\"P6\n\"); {'B', 'M'}; bfType = 1";
// fputs("P6\n", file); {'B', 'M'}; bfType = 1
""",
        )

    def test_headers_in_other_languages(self):
        self.assert_hits(
            "a.py",
            r"""
HIT.write(b"P6\n%d %d\n255\n" % size)
HIT = f'P6 {width} {height} 255 '
HIT = struct.pack("<2sI", b"BM", size)
for path in paths: HIT.write(b"P6 1 1 255 ")
if data.startswith(b"P6\n") or magic in (b"P5\n", b"P6\n"): pass
""",
        )
        self.assert_hits("a.rs", r'write!(HIT, "P6\n{} {}\n255\n", width, height);')
        self.assert_hits("a.js", "const HIT = `P6\n${width} ${height}\n255\n`;")
        self.assert_hits("a.cs", r'HIT.Write($"P6\n{width} {height}\n255\n");')
        self.assert_hits("a.gd", r'HIT.store_string("P6\n%d %d\n255\n" % size)')

    def test_gettext_catalog_is_not_an_image(self):
        self.assert_hits(
            "a.py",
            """
import gettext, polib
messages = polib.pofile(path)
messages.save(path)
self.template = POFile()
self.template.save(path)
po.save(path)
photo.save(HIT)
""",
        )


class Files(ScannerTest):
    def test_encodings_line_ends_and_letter_case_change_nothing(self):
        source = "write_png(a)\n# é write_png(a)\n'write_png(a)'\nwrite_png(b)\n"
        files = {
            f"{encoding}.py": source.encode(encoding)
            for encoding in ("utf-8-sig", "utf-16", "utf-16-be", "utf-16-le", "utf-32", "latin-1")
        }
        files["crlf.py"] = source.replace("\n", "\r\n")
        files["cr.py"] = source.replace("\n", "\r")
        files["UPPER.PY"] = source
        for name, content in files.items():
            self.write(name, content)
        self.assertEqual(self.find_write_lines(), {name: [1, 4] for name in files})

    def test_repetitive_input_does_not_hang(self):
        """Check inputs on which a quadratic scan would exceed `TIMEOUT_SECONDS`."""
        count = 60_000
        padding = " " * 40 * count
        sources = {
            "regex.js": "=/[" * count + padding,
            "holes.js": "`${" * count + "}" * count + padding,
            "quotes.py": "\\'" * count + padding,
            "comments.c": "/* " * count + padding,
            "raw.cpp": 'R"x( ' * count + padding,
            "nested.rs": "/*" * count + padding,
            "headers.cpp": 'f("P6", ' * (count // 100) + padding,
            "spaces.cs": "SavePng" + padding + ";",
            "open.py": "np.save(" * 10 + "x.save(" * (count // 10) + "(" * count + padding,
        }
        for name, text in sources.items():
            self.write(name, f"{text}\n;imwrite(path); SavePng(path);")
        self.assertEqual(sorted(self.find_write_lines()), sorted(sources))
