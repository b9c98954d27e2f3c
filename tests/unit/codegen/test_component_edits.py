"""Hand edits in a `gpu_coder` folder, beside generators, branches and moved files."""

import shutil

import pytest

from cubuild.commands.patch import patch
from cubuild.util.errors import FailedError
from cubuild.util.settings import Settings
from tests.helpers import cubuild, write
from tests.rigs.planning import Planned
from tests.unit.codegen.test_generators import Matlab, commit, edit, git, save


@pytest.fixture
def matlab(tmp_path):
    return Matlab(tmp_path / "project", "linux", dates=True)


@pytest.mark.parametrize("check", ["true", "grep -q sync code/scale.cu"])
def test_a_generator_reads_the_component_with_its_edits(matlab, check):
    matlab.add_sync()
    save(matlab.root)
    write(matlab.root, {"copy.sh": f"{check} && cp code/scale.cu copy.txt"})
    with (matlab.root / "cubuild.yaml").open("a") as file:
        file.write("generate: {copy: {run: [sh, copy.sh], outputs: copy.txt}}\n")
    matlab.generate("2.0F", "3.0F")
    Planned(matlab.root)
    assert all(word in (matlab.root / "copy.txt").read_text() for word in ("3.0F", "sync()"))


def test_a_patch_does_not_cross_to_a_branch_on_which_matlab_runs_first(matlab):
    commit(matlab.root, "checkout", "-b", "trial")
    matlab.add_sync()
    save(matlab.root)
    git(matlab.root, "commit", "-am", "without the new patch")
    git(matlab.root, "checkout", "main")
    matlab.generate("2.0F", "3.0F")
    with pytest.raises(FailedError, match="another branch"):
        Planned(matlab.root)
    patch(matlab.root, [matlab.source], True, Settings())
    Planned(matlab.root)
    assert "3.0F" in matlab.source.read_text() and "sync()" not in matlab.source.read_text()


@pytest.mark.parametrize("choice", ["--discard", "--regenerated"])
def test_an_added_header_that_was_removed_comes_back_only_if_asked(matlab, choice):
    header = write(matlab.root, {"code/tuning.h": "#define GAIN 3\n"}) / "code/tuning.h"
    edit(matlab.source, '#include "scale.h"', '#include "scale.h"\n#include "tuning.h"')
    save(matlab.root)
    header.unlink()
    with pytest.raises(FailedError, match="MATLAB has not run"):
        save(matlab.root)
    cubuild("patch", choice, "code/tuning.h", cwd=matlab.root)
    save(matlab.root)
    is_kept = (matlab.root / "patches/code/tuning.h.patch").exists()
    assert header.exists() == is_kept == (choice == "--regenerated")


def test_what_a_generator_changes_in_place_is_no_hand_edit(matlab):
    with (matlab.root / "cubuild.yaml").open("a") as file:
        file.write("generate: {fix: {run: [sh, fix.sh], outputs: done.txt}}\n")
    for factor in ("5.0F", "6.0F"):
        write(matlab.root, {"fix.sh": f"sed -i s/2.0F/{factor}/ code/scale.cu; : >done.txt"})
        matlab.generate()
        Planned(matlab.root)
        assert factor in matlab.source.read_text()


def commit_header(matlab):
    Planned(matlab.root)
    commit(matlab.root)
    write(matlab.root, {"code/mine.h": '#include "gain.h"\n', "code/gain.h": "#define GAIN 3\n"})
    edit(matlab.source, '#include "scale.h"', '#include "scale.h"\n#include "mine.h"')
    commit(matlab.root)
    Planned(matlab.root)


def empty_and_generate(matlab):
    shutil.rmtree(matlab.root / "code")
    matlab.generate("2.0F", "3.0F")
    Planned(matlab.root)


@pytest.mark.parametrize("is_saved", [False, True])
def test_a_committed_header_that_only_an_edit_includes_is_kept(matlab, is_saved):
    commit_header(matlab)
    if is_saved:
        assert set(save(matlab.root).saved) == {"code/scale.cu", "code/mine.h", "code/gain.h"}
    empty_and_generate(matlab)
    assert (matlab.root / "code/gain.h").read_text() == "#define GAIN 3\n"
    assert not save(matlab.root).saved


def test_discarding_edits_deletes_no_committed_header(matlab):
    commit_header(matlab)
    save(matlab.root, discard=True)
    assert (matlab.root / "code/mine.h").exists()


def test_a_header_that_was_committed_after_its_patch_is_not_turned_back(matlab, tmp_path):
    commit_header(matlab)
    save(matlab.root)
    commit(matlab.root)
    edit(matlab.root / "code/gain.h", "GAIN 3", "GAIN 4")
    commit(matlab.root)
    git(tmp_path, "clone", matlab.root, "clone")
    Planned(tmp_path / "clone")
    empty_and_generate(matlab)
    for root in (tmp_path / "clone", matlab.root):
        assert (root / "code/gain.h").read_text() == "#define GAIN 4\n"
        assert list(save(root).saved) == ["code/gain.h"]
    edit(matlab.root / "code/gain.h", "GAIN 4", "GAIN 5")
    save(matlab.root)
    git(matlab.root, "commit", "-m", "only the patches", "patches")
    empty_and_generate(matlab)
    assert (matlab.root / "code/gain.h").read_text() == "#define GAIN 5\n"
