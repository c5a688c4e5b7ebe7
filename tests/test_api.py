import contextlib
import hashlib
import importlib.util
import io
import random

import render_verify
from render_verify import FrameRefused, PngError, RenderVerifyError, read_png, save_frame
from tests import oracle, pictures
from tests.commands import REPOSITORY, CommandTest

PIXELS = oracle.flatten(pictures.checker())
CHECKER = oracle.encode(pictures.checker())


class NamesTest(CommandTest):
    def test_only_public_names_are_exported(self):
        for name in render_verify.__all__:
            self.assertEqual(getattr(render_verify, name).__name__, name)
            self.assertIn(name, dir(render_verify))
        self.assertFalse(hasattr(render_verify, "open_image"))


class ReadAndWriteTest(CommandTest):
    def write_image(self, width, height, pixels, pixel_bytes, module=render_verify):
        path = self.directory / "new" / "image.png"
        module.write_png(path, width, height, pixels, pixel_bytes)
        return path

    def test_what_is_written_reads_back(self):
        rng = random.Random(0)
        for pixel_bytes, width in ((size, width) for size in (3, 4) for width in (1, 7, 400)):
            rows = [rng.randbytes(width * pixel_bytes) for _ in range(3)]
            pixels = b"".join(rows[index] for index in (0, 0, 0, 1, 2, 2, 0))
            path = self.write_image(width, 7, bytearray(pixels), pixel_bytes)
            self.assertEqual(oracle.flatten(oracle.decode(path.read_bytes())), pixels)
            self.assertEqual(read_png(path), (width, 7, pixel_bytes, pixels))

    def test_grey_reads_back_as_colour(self):
        self.assertEqual(read_png(self.write_image(2, 1, b"\1\2", 1)), (2, 1, 3, b"\1\1\1\2\2\2"))

    def test_bad_arguments_write_nothing(self):
        for arguments in (2, 2, bytes(11), 3), (0, 2, b"", 3), (1, 1, bytes(5), 5):
            with self.assertRaisesRegex(RenderVerifyError, "image.png"):
                self.write_image(*arguments)
        self.assertEqual(list(self.directory.iterdir()), [])

    def test_script_is_a_module_for_metric_scripts(self):
        spec = importlib.util.spec_from_file_location(
            "rc", REPOSITORY / "scripts/render-compare.py"
        )
        module = importlib.util.module_from_spec(spec)
        spec.loader.exec_module(module)
        path = self.write_image(16, 12, PIXELS, 3, module)
        self.assertEqual(module.read_png(str(path)), (16, 12, 3, PIXELS))


class CompareTest(CommandTest):
    def test_large_images_give_one_result_on_one_core_or_two(self):
        rng, size = random.Random(0), (1024, 700)
        paths = [self.directory / name for name in ("a.png", "b.png")]
        for path in paths:
            with contextlib.redirect_stdout(io.StringIO()):
                save_frame(path, rng.randbytes(size[0] * size[1] * 3), size)
        one, two = (render_verify.compare_files(*paths, jobs=jobs) for jobs in (1, 2))
        self.assertFalse(one)
        self.assertEqual(one.metrics(), two.metrics())


class GuardedSaveTest(CommandTest):
    def save_guarded(self, *args, **options):
        self.path = self.directory / "shot.png"
        with contextlib.redirect_stdout(io.StringIO()) as self.printed:
            return save_frame(self.path, *args, **options)

    def test_png_is_saved_as_it_is(self):
        digest = self.save_guarded(CHECKER, expected_size=(16, 12))
        self.assertEqual(self.path.read_bytes(), CHECKER)
        self.assertEqual(digest, hashlib.sha256(CHECKER).hexdigest())
        self.assertEqual(self.printed.getvalue(), f"FRAME_SAVED {self.path} sha256={digest}\n")

    def test_pixels_with_a_size(self):
        self.save_guarded(PIXELS, (16, 12))
        self.assertEqual(oracle.decode(self.path.read_bytes()), pictures.checker())

    def test_rejected_frame_raises_and_preserves_old_file(self):
        self.save_guarded(CHECKER)
        for error, cause, arguments, options in (
            (FrameRefused, "flat", [oracle.encode(pictures.flat())], {}),
            (FrameRefused, "flat", [b"\1\2\3\4" * 6, (3, 2)], {}),
            (FrameRefused, "expected=32x24.*HiDPI", [CHECKER], {"expected_size": (32, 24)}),
            (FrameRefused, "expected=16x13", [CHECKER], {"expected_size": (16, 13)}),
            (FrameRefused, "expected=17x12", [CHECKER], {"expected_size": (17, 12)}),
            (FrameRefused, "flat", [oracle.flatten(pictures.specks(31)), (256, 256)], {}),
            (FrameRefused, "need", [b"\0\0\0\xff" * 12, (8, 6)], {}),
            (FrameRefused, "flat", [b"\1\2\3" * 48, (6, 6)], {}),
            (PngError, "truncated", [CHECKER[:-1]], {}),
            (PngError, "not a PNG", [PIXELS], {}),
            (RenderVerifyError, "need", [PIXELS + b"?", (16, 12)], {}),
        ):
            with self.assertRaisesRegex(error, f"shot.png: .*{cause}"):
                self.save_guarded(*arguments, **options)
            self.assertEqual(self.printed.getvalue(), "")
            self.assertEqual([path.read_bytes() for path in self.directory.iterdir()], [CHECKER])
