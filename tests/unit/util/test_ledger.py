import shutil

from cubuild.commands.bundle import bundle
from cubuild.commands.clean import clean
from cubuild.util.ledger import Ledger
from cubuild.util.settings import Settings
from tests.helpers import write


def test_nothing_is_removed_through_a_link_that_replaced_a_folder(tmp_path):
    write(tmp_path, {"models/w.bin": "w", "disk/host/bin/app": ""})
    (tmp_path / "build").symlink_to("disk")
    (tmp_path / "build/host/bin/models").symlink_to(tmp_path / "models")
    ledger = Ledger(tmp_path)
    ledger.add(["build/host/bin/app", "build/host/bin/models/w.bin"])
    assert ledger.remove(ledger.under("build")) == ["build/host/bin/app"]
    assert (tmp_path / "models/w.bin").exists()


def test_a_folder_in_the_place_of_a_product_is_kept(tmp_path):
    ledger = Ledger(tmp_path)
    ledger.add(["build/host/bin/app", "build/host/obj"])
    write(tmp_path, {"build/host/bin/app/notes.txt": "mine", "build/host/obj/a.o": ""})
    assert "build/host/bin/app" not in ledger
    assert ledger.remove(ledger.under("build")) == ["build/host/obj"]
    assert (tmp_path / "build/host/bin/app/notes.txt").read_text() == "mine"
    ledger.add(["dist/p.tar.gz"])
    write(tmp_path, {"dist/p.tar.gz/notes.txt": "mine"})
    assert ledger.remove(ledger.under("dist")) == []


PROJECT = {"cubuild.yaml": "name: p\nartifacts: {a: {kind: executable, sources: a.c}}", "a.c": ""}


def saved(root):
    return [path.read_text() for path in sorted(root.glob(".cubuild/saved/*/**/*.*"))]


def test_the_users_file_in_dist_is_set_aside(tmp_path):
    bundle(write(tmp_path, {**PROJECT, "dist/p.tar.gz": "mine"}))
    bundle(write(tmp_path, {"dist/p.tar.gz": "replaced"}))
    clean(write(tmp_path, {"dist/p.tar.gz": "signed"}), None, Settings())
    assert saved(tmp_path) == ["mine", "replaced", "signed"]


def test_cubuilds_own_file_in_dist_gets_no_backup(tmp_path):
    bundle(write(tmp_path, PROJECT))
    bundle(write(tmp_path, {"a.c": "int a;"}))
    shutil.rmtree(tmp_path / "build")
    bundle(tmp_path)
    clean(tmp_path, None, Settings())
    assert {each.name for each in tmp_path.iterdir()} == PROJECT.keys()


def test_a_result_of_a_run_by_hand_in_place_of_a_tests_output_is_set_aside(tmp_path):
    ledger, path = Ledger(tmp_path), "build/host/bin/result.txt"
    for later in ("test", "first", "second"):
        with ledger.writing([path]):
            write(tmp_path, {path: "test"})
        write(tmp_path, {path: later})
    clean(tmp_path, None, Settings())
    assert saved(tmp_path) == ["first", "second"]


def test_an_output_that_two_tests_write_gets_no_backup(tmp_path):
    ledger, path = Ledger(tmp_path), "build/host/bin/result.txt"
    for _ in range(2):
        with ledger.writing([path, path]):
            write(tmp_path, {path: "test"})
    assert saved(tmp_path) == []
