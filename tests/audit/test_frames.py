import json
import os
import struct

from tests import oracle, pictures
from tests.commands import CommandTest, build_command_line, build_environment, needs_unix, run_tool
from tests.terminal import Terminal

CHECKER_PNG = oracle.encode(pictures.checker())
FLAT_PNG = oracle.encode(pictures.flat(), filters=[oracle.PAETH])


class FramesTest(CommandTest):
    def run_audit(self, *arguments):
        return run_tool("render-audit", "frames", *arguments, cwd=self.directory)

    def test_non_flat_frames_pass_and_other_files_are_counted(self):
        sparse = pictures.flat(90, 70)
        sparse[69][89] = (0, 0, 1)
        (
            self.write("shots/a.png", CHECKER_PNG),
            self.write("shots/deep/b.PNG", oracle.encode(sparse)),
        )
        self.write("shots/c.txt", b"")
        result = self.run_audit("shots", "shots/a.png")
        self.assert_exit(result, 0, "2 PNGs: 2 drawn", "1 other file not read (1 .txt)")

    def test_each_finding_is_one_line(self):
        self.write("blank.png", FLAT_PNG)
        self.write("cut.png", CHECKER_PNG[:60])
        self.write("ok.png", CHECKER_PNG)
        self.write("big.png", oracle.encode(pictures.checker(32, 24)))
        result = self.run_audit(".", "--size", "16x12", "--json", "out/report.json")
        counts = "4 PNGs: 1 drawn, 1 flat, 1 wrongly sized, 1 unreadable"
        lines = "big.png: wrong size", "blank.png: flat", "cut.png: unreadable: truncated"
        self.assert_exit(result, 1, *lines, counts)
        self.assertEqual(len(result.stdout.splitlines()), 4)
        report = json.loads((self.directory / "out/report.json").read_text())
        self.assertEqual([c["status"] for c in report["checks"]], ["FAIL", "FAIL", "ERROR", "PASS"])

    def test_large_frame_with_a_stray_pixel_is_flat(self):
        self.write("a.png", oracle.encode(pictures.specks(1)))
        self.assert_exit(self.run_audit("a.png"), 1, "a.png: flat", "but for 1 pixel")

    def test_uncompressed_formats_are_audited(self):
        for name, pixels in ("drawn", bytes(range(0, 240, 5))), ("blank", bytes(48)):
            bmp_header = struct.pack("<2sI4xIIiiHH24x", b"BM", 102, 54, 40, 4, 4, 1, 24)
            self.write(f"{name}.bmp", bmp_header + pixels)
            self.write(f"{name}.pgm", b"P5 8 6 255\n" + pixels)
            self.write(f"{name}.PPM", b"P6 4 4 255\n" + pixels)
            self.write(f"{name}.tga", struct.pack("<2xB9xHHBx", 2, 4, 4, 24) + pixels)
        findings = [f"blank.{suffix}: flat" for suffix in ("bmp", "pgm", "PPM", "tga")]
        self.assert_exit(self.run_audit("."), 1, *findings, "8 images: 4 drawn, 4 flat")

    def test_image_of_unsupported_format_is_reported_by_name(self):
        self.write("ok.png", CHECKER_PNG)
        self.write("photo.jpg", b"\xff\xd8\xff\xe0" + bytes(64))
        self.assert_exit(self.run_audit("."), 2, "photo.jpg: unreadable", "JPEG", "1 unreadable")

    def test_missing_input_exits_2(self):
        self.assert_exit(self.run_audit("."), 2, "no image")
        self.write("ok.png", CHECKER_PNG)
        self.assert_exit(self.run_audit("ok.png", "typo"), 2, "typo")
        self.assert_exit(self.run_audit(".", "--size", "16"), 2, "1280x720")

    @needs_unix("FIFOs")
    def test_links_are_followed_but_loops_and_pipes_do_not_hang(self):
        self.write("elsewhere/blank.png", FLAT_PNG), self.write("shots/ok.png", CHECKER_PNG)
        (self.directory / "shots/linked").symlink_to("../elsewhere")
        (self.directory / "elsewhere/back").symlink_to("../shots")
        os.mkfifo(self.directory / "shots/pipe.png")
        self.assert_exit(
            self.run_audit("shots"), 1, "3 PNGs: 1 drawn, 1 flat", "not a regular file"
        )

    def test_progress_is_printed_only_on_terminal(self):
        self.write("a.png", CHECKER_PNG)
        self.assertEqual(self.run_audit(".").stderr, "")
        command = build_command_line("render-audit", "frames", self.directory)
        with Terminal(command, self.directory, build_environment()) as terminal:
            terminal.expect("1 drawn")
        self.assertIn("reading 0/1", terminal.text)
