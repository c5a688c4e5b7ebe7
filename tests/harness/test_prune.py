"""--prune."""

from tests.commands import needs_links
from tests.harness.frames import FOUR, ONE
from tests.harness.producer import SCENES, ProducerTest
from tests.harness.project import OS_NAME


class PruneTest(ProducerTest):
    def setUp(self):
        super().setUp()
        self.write_manifest(shots=["one", "two"], skip={"two": "later"})
        (
            self.write_references("gpu", **SCENES),
            self.write_references("textures", brick=FOUR),
            self.write_references("inputs", one=ONE, brick=FOUR),
        )

    def run_prune(self, *arguments, **options):
        return self.call("--manifest", "refs/manifest.json", "--prune", *arguments, **options)

    def test_unused_references_are_deleted_from_every_backend_after_confirmation(self):
        before = self.read_stored_files()
        self.assert_exit(self.run_prune(stdin="n\n"), 1, "Delete 2 references?")
        self.assertEqual(self.read_stored_files(), before)
        self.assert_exit(self.run_prune(stdin="y\n"), 0, "deleted 2 references")
        self.assertEqual(
            before.keys() - self.read_stored_files().keys(),
            {"gpu/three.png", f"{OS_NAME}/three.png"},
        )
        self.assert_exit(self.run_prune(), 0, "nothing to prune")

    def test_another_manifests_references_are_used(self):
        self.write_manifest("refs/other.json", shots=["three"])
        self.assertNotIn("unused", self.verify().stdout)
        self.assert_exit(self.run_prune("--force"), 0, "nothing to prune")
        self.write_manifest("refs/other.json", shots=["three"], oops=1)
        self.assert_exit(self.run_prune("--force"), 2, "other.json")
        self.assertNotIn("unused", self.assert_refused([], 0).stdout)

    def test_manifest_in_root_prunes_only_unambiguous_backends(self):
        self.write_manifest("render.json", shots=["one"])
        self.write(self.root / OS_NAME / "old.png", ONE)
        self.write(self.root / OS_NAME / "one.png", ONE)
        arguments = "--manifest", "render.json", "--prune", "--force"
        self.assert_exit(self.call(*arguments), 0, "deleted 1 reference")
        self.assertTrue((self.root / "scenes/two.png").exists())
        self.assert_exit(self.call(*arguments, "--backend", "scenes"), 0, "deleted 2 references")

    def test_only_directories_with_references_are_backends(self):
        self.assert_refused(
            ["--backend", "gup"], 2, f"Other backends have some: gpu, inputs, {OS_NAME}\n"
        )

    @needs_links
    def test_reference_set_linked_outside_is_not_pruned(self):
        shared = self.references.rename(self.root / "shared")
        self.references.symlink_to(shared)
        self.assert_exit(self.run_prune("--force"), 0, "deleted 1 reference", "left")
        self.assertTrue((shared / "three.png").exists())

    @needs_links
    def test_target_of_a_link_is_used(self):
        (self.references / "one.png").unlink()
        (self.references / "one.png").symlink_to("three.png")
        self.assert_exit(self.run_prune("--force"), 0, "deleted 1 reference")
        self.assertTrue((self.references / "one.png").exists())
