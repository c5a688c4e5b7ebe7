from unittest import mock

from render_verify.compare.policy import Policy
from render_verify.evaluation import content_heuristics
from render_verify.evaluation.content_heuristics import find_suspect_content
from render_verify.manifest.model import CheckSpec
from render_verify.png.decode import Image
from tests import oracle, pictures
from tests.commands import CommandTest

SPEC = CheckSpec("a", "a", "shot", "a", Policy())


def encode_checker(dark, light):
    kind = oracle.RGBA if len(dark) == 4 else oracle.RGB
    return oracle.encode(pictures.checker(dark=dark, light=light), kind)


OPAQUE = encode_checker((10, 20, 30), (200, 180, 160))
TRANSPARENT = encode_checker((10, 20, 30, 0), (200, 180, 160, 0))
NEARLY_TRANSPARENT = encode_checker((10, 20, 30, 0), (200, 180, 160, 1))
ALPHA_PATTERN = encode_checker((0, 0, 0, 40), (0, 1, 0, 255))


class SuspectContentTest(CommandTest):
    def get_reasons(self, capture, reference=None, *other_backends):
        paths = [str(self.write(f"{i}.png", data)) for i, data in enumerate(other_backends)]
        image = reference and Image(reference, "")
        return "; ".join(find_suspect_content(SPEC, Image(capture, ""), image, paths))

    def test_alpha_that_falls_to_zero_is_suspect(self):
        for reference in OPAQUE, NEARLY_TRANSPARENT:
            self.assertIn("alpha is 0 everywhere", self.get_reasons(TRANSPARENT, reference))
        self.assertIn("every other backend", self.get_reasons(TRANSPARENT, None, OPAQUE))
        self.assertEqual(self.get_reasons(NEARLY_TRANSPARENT, OPAQUE), "")
        self.assertEqual(self.get_reasons(TRANSPARENT, TRANSPARENT), "")
        self.assertEqual(self.get_reasons(TRANSPARENT), "")

    def test_pattern_only_in_alpha_is_suspect_unless_established(self):
        for reference in OPAQUE, None:
            self.assertIn("only its alpha", self.get_reasons(ALPHA_PATTERN, reference))
        self.assertEqual(self.get_reasons(ALPHA_PATTERN, ALPHA_PATTERN), "")
        self.assertEqual(self.get_reasons(encode_checker((0, 0, 0, 9), (0, 0, 0, 9))), "")

    def test_four_quadrants_are_not_suspect(self):
        rows = [[(left, 0, 0)] * 128 + [(left, 99, 0)] * 128 for left in (0, 200)]
        self.assertEqual(self.get_reasons(oracle.encode([rows[0]] * 128 + [rows[1]] * 128)), "")

    def test_only_corrupt_or_missing_backend_file_is_skipped(self):
        self.assertEqual(self.get_reasons(OPAQUE, None, OPAQUE[:50]), "")
        missing = [str(self.directory / "missing.png")]
        self.assertEqual(find_suspect_content(SPEC, Image(OPAQUE, ""), None, missing), [])
        for error in MemoryError, PermissionError:
            patch = mock.patch.object(content_heuristics, "open_image", side_effect=error)
            with patch, self.assertRaises(error):
                self.get_reasons(OPAQUE, None, OPAQUE)
