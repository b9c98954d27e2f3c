"""A file in bin/ that cubuild did not write is never lost."""

import shutil

import pytest

from tests.helpers import cubuild, write

PROJECT = "name: p\nartifacts: {app: {kind: executable, sources: a.c, data: [DATA]}}"
COPY = "build/host/bin/tuning.ini"


def built(root, data="tuning.ini"):
    write(root, {"cubuild.yaml": PROJECT.replace("DATA", data)})
    return cubuild("build", cwd=root).stderr


def saved(root):
    return [path.read_text() for path in root.glob(f".cubuild/saved/*/{COPY}")]


@pytest.fixture
def root(tmp_path):
    return write(tmp_path / "p", {"a.c": "int main(void) { return 0; }", "tuning.ini": "first"})


@pytest.mark.parametrize(
    "step", [built, lambda root: built(root, ""), lambda root: cubuild("clean", cwd=root).stderr]
)
def test_a_changed_copy_is_set_aside(root, step):
    built(root)
    write(root, {COPY: "tuned"})
    assert f".cubuild/saved/1/{COPY}" in step(root)
    assert saved(root) == ["tuned"]


def test_the_users_own_file_is_set_aside_when_data_takes_its_name(root):
    built(root, "")
    built(write(root, {COPY: "mine"}))
    assert (saved(root), (root / COPY).read_text()) == (["mine"], "first")


def test_an_untouched_copy_is_simply_replaced_or_removed(root, tmp_path):
    built(root)
    moved = shutil.copytree(root, tmp_path / "moved", copy_function=shutil.copy)
    built(write(moved, {"tuning.ini": "second"}))
    assert (moved / COPY).read_text() == "second"
    cubuild("clean", cwd=moved)
    assert not (moved / ".cubuild").exists() and not (moved / "build").exists()
