"""Launch records made by hand, so that evaluating and planning need no process."""

import hashlib
import json
import random
import zlib
from unittest import mock

from render_verify.capture.bundle import FrameRecord, LaunchRecord
from render_verify.formats import read_image_size
from render_verify.manifest import loading, project
from render_verify.manifest.model import PassId
from render_verify.pipeline.accept import prepare_accept
from render_verify.pipeline.model import RunOptions
from render_verify.pipeline.preparation import plan_suite
from render_verify.pipeline.run import finish_suite
from render_verify.pipeline.stored_runs import OpenedRun
from render_verify.pipeline.suites import create_suite
from render_verify.pipeline.update import plan_update, request_full_update
from tests import oracle
from tests.commands import CommandTest


class BundleTest(CommandTest):
    def write_manifest(self, shots=("one",), **keys):
        document = {"demo": "demo", "command": ["never-run"], "shots": shots, **keys}
        path = self.write("refs/manifest.json", json.dumps(document))
        self.manifest = loading.load_manifest(str(path), str(self.directory))

    def write_references(self, backend="gpu", **frames):
        for stem, frame in frames.items():
            self.write(f"refs/{backend}/{stem}.png", frame)

    def make_launch(self, frames, name="", directory="1", crashes=(), errors=()):
        """Return the record of a launch of the pass `name` that saved `frames`, by stem."""
        records = []
        for stem, data in frames.items():
            path = self.write(f"bundle/{directory}/{stem}.png", data)
            details = hashlib.sha256(data).hexdigest(), len(data), read_image_size(data)
            records.append(FrameRecord(stem, str(path), f"{stem}.png", *details))
        log = str(self.write("bundle/run.log", ""))
        return LaunchRecord(PassId(name), log, list(crashes), list(errors), 0, False, records)

    def evaluate(self, *launches, is_updating=False):
        """Return the checks by name. Each launch is a record, or the first pass's frames."""
        records = [
            launch if isinstance(launch, LaunchRecord) else self.make_launch(launch, "", str(index))
            for index, launch in enumerate(launches)
        ]
        build_directory = str(self.directory / "build")
        self.options = options = RunOptions(
            build_directory=build_directory,
            backend="gpu",
            is_updating=is_updating,
            exports_bundle=True,  # so that an empty set is no error
        )
        suite = create_suite("demo", project.create_demo(self.manifest, None), options)
        pass_ids = {capture_pass.id for capture_pass in suite.manifest.passes}
        plan = plan_suite(suite, pass_ids, options, mock.Mock())
        evaluation = plan.evaluation._replace(diff_directory=str(self.directory / "diffs"))
        self.plan = plan._replace(evaluation=evaluation)
        self.suite_run = finish_suite(self.plan, [records], options, mock.Mock(), {})
        return {check.name: check for check in self.suite_run.result.checks}

    def get_statuses(self, *launches):
        return {name: check.status.value for name, check in self.evaluate(*launches).items()}

    def plan_update(self, *launches, accept=None):
        """Plan a full update or, with the list `accept`, an accept of a verifying run."""
        self.evaluate(*launches, is_updating=accept is None)
        run, options = self.suite_run, self.options._replace(is_updating=True)
        if accept is None:
            return plan_update([request_full_update(run)], ())
        opened = OpenedRun(run.suite, run.stored)
        return plan_update(prepare_accept([opened], accept, options, mock.Mock()), ())

    def list_written_stems(self, *launches, accept=None):
        plan = self.plan_update(*launches, accept=accept)
        self.assertFalse(plan.is_refused, [check.reasons for check in plan.blockers])
        return [write.spec.stem for write in plan.writes]

    def assert_update_refused(self, launch, reason):
        plan = self.plan_update(launch)
        self.assertTrue(plan.is_refused)
        self.assertIn(reason, plan.blockers[0].reasons[0])


def make_frame_with_bad_checksum():
    """Return a drawn frame with a wrong Adler-32, which only reading all of it can find."""
    rng = random.Random(0)
    stream = zlib.compress(b"".join(b"\0" + rng.randbytes(4 * 250) for _ in range(260)))
    corrupt = stream[:-1] + bytes([stream[-1] ^ 1])
    return oracle.assemble(
        [oracle.header(250, 260, 8, oracle.RGBA), (b"IDAT", corrupt), (b"IEND", b"")]
    )
