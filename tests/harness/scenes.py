"""A project whose viewer is launched once for each scene."""

import json
import shutil
import sys

from tests.harness.frames import ONE, THREE, TWO
from tests.harness.producer import ProducerTest
from tests.harness.project import UPDATE

# Acts as its scene file says. The key "vk" holds what differs when API is "vk".
VIEWER = """
import json, os, sys, time
def wait_until(condition):
    deadline = time.monotonic() + 120
    while not condition() and time.monotonic() < deadline:
        time.sleep(0.01)
with open(sys.argv[1]) as file:
    scene = json.load(file)
scene.update(scene.get(os.environ.get("API"), {}))
out = next((text[6:] for text in sys.argv if text.startswith("--out=")), ".")
with open(os.path.join(os.environ["CALLS"], str(os.getpid())), "w") as file:
    json.dump({"argv": sys.argv[1:], "cwd": os.getcwd(), "api": os.environ.get("API")}, file)
wait_until(lambda: len(os.listdir(os.environ["CALLS"])) >= scene.get("wait_for_calls", 0))
for name, content in scene["files"].items():
    os.makedirs(os.path.dirname(os.path.join(out, name)), exist_ok=True)
    with open(os.path.join(out, name), "wb") as file:
        file.write(bytes.fromhex(content))
print(scene.get("log", ""), flush=True)
sys.exit(scene.get("exit", 0))
"""
VIEWER_COMMAND = [sys.executable, "-S", "viewer.py", "{scene}", "--out={screenshot_dir}"]
VARIANTS = {"gl": {}, "vk": {"env": {"API": "vk"}, "demo_args": ["--validate"]}}
FRAMES = {"a": ONE, "b": TWO, "sub/c": THREE}


def encode_files(files):
    return {"files": {name: frame.hex() for name, frame in files.items()}}


class SceneTest(ProducerTest):
    """The scenes and the references are `FRAMES`."""

    def setUp(self):
        super().setUp()
        shutil.rmtree(self.references)
        self.calls = self.directory / "calls"
        self.write(self.root / "viewer.py", VIEWER)
        self.write_references(**FRAMES)
        for name, frame in FRAMES.items():
            self.write_scene(name, frame)

    def write_scene(self, name, files, **behaviour):
        """Write a scene that saves `files`: one frame, or frames by file name."""
        files = {"any name.png": files} if isinstance(files, bytes) else files
        scene = {**encode_files(files), **behaviour}
        self.write(self.root / "assets" / f"{name}.scene", json.dumps(scene))

    def write_manifest(self, path="refs/manifest.json", **keys):
        keys = {"command": VIEWER_COMMAND, "scenes": ["assets/**/*.scene"], **keys}
        self.write(self.root / path, json.dumps(keys))

    def call(self, *arguments, env=None, **options):
        shutil.rmtree(self.calls, ignore_errors=True)
        self.calls.mkdir()
        return super().call(*arguments, env={"CALLS": str(self.calls), **(env or {})}, **options)

    def read_calls(self):
        """Return the viewer's calls during the last command, sorted by their arguments."""
        calls = [json.loads(path.read_text()) for path in self.calls.iterdir()]
        return sorted(calls, key=lambda call: call["argv"])

    def list_references(self):
        paths = self.references.rglob("*.png")
        return sorted(path.relative_to(self.references).as_posix()[:-4] for path in paths)

    def reset_references(self, *arguments):
        shutil.rmtree(self.references)
        self.assert_exit(self.verify(*UPDATE, *arguments), 0)
