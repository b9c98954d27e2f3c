"""Hand edits through a team's clones, merges and copies of generated code."""

import re
import shutil
from contextlib import suppress

import pytest

from cubuild.commands.import_ import import_code
from cubuild.commands.patch import patch
from cubuild.util.errors import FailedError
from cubuild.util.settings import Settings
from tests.helpers import cubuild, write
from tests.rigs.gpu_coder import banner, component, under
from tests.rigs.matlab_layouts import simulink_model
from tests.rigs.planning import Planned
from tests.unit.codegen.test_generators import (
    CODE,
    GENERATOR,
    PROJECT,
    Matlab,
    commit,
    edit,
    git,
    model,
    save,
    saved_texts,
)

PATCH = "patches/code/scale.cu.patch"
HELPER = "int helper()\n{\n  return 1;\n}\n"


@pytest.fixture
def matlab(tmp_path):
    return Matlab(tmp_path / "project", "linux", dates=True)


@pytest.fixture
def undated(tmp_path):
    return Matlab(tmp_path / "project", "linux", dates=False)


@pytest.fixture
def root(tmp_path):
    root = write(tmp_path / "project", {"cubuild.yaml": PROJECT, "gen.py": GENERATOR})
    model(root, a=CODE)
    Planned(root)
    return root


def clone(root):
    git(root.parent, "clone", root, "clone")
    return root.parent / "clone"


def generate(root, date, folder="code", **options):
    write(root, under(folder, component(date=date, **options)))


def changed_lines(root, name=PATCH):
    return re.findall(r"(?m)^\+(?!\+\+) *(.*)", (root / name).read_text())


def test_a_later_ignore_rule_hides_no_patch(matlab):
    matlab.add_sync()
    save(matlab.root)
    write(matlab.root, {".gitignore": "code/\n"})
    git(matlab.root, "init")
    git(matlab.root, "add", ".")
    assert PATCH in git(matlab.root, "ls-files").stdout.decode()
    save(matlab.root, "code/scale.cu", discard=True)
    assert not (matlab.root / "patches").exists()


@pytest.mark.parametrize("is_saved", [False, True])
def test_an_edit_in_a_file_that_newer_code_left_behind_is_not_dropped_silently(matlab, is_saved):
    generate(matlab.root, "1", extra={"old.cu": banner("1") + HELPER})
    Planned(matlab.root)
    edit(matlab.root / "code/old.cu", "return 1", "return 2")
    (save if is_saved else Planned)(matlab.root)
    generate(matlab.root, "2")
    if is_saved:
        with pytest.raises(FailedError, match=r"old\.cu is no longer generated"):
            Planned(matlab.root)
        save(matlab.root, "code/old.cu", discard=True)
    said = Planned(matlab.root).said
    assert "return 2" in saved_texts(matlab.root)
    assert is_saved or "an unsaved hand edit has left code/old.cu" in said


def test_a_patched_file_may_be_excluded(matlab):
    edit(matlab.root / "code/scale_initialize.cu", "{}", "{ setup(); }")
    save(matlab.root)
    exclude = "gpu_coder: code\n    exclude: code/scale_initialize.cu"
    edit(matlab.root / "cubuild.yaml", "gpu_coder: code", exclude)
    assert "scale_initialize.cu" not in Planned(matlab.root).sources("scale")


def test_a_patch_of_a_shared_utility_that_is_gone_is_a_conflict(tmp_path):
    import_code(write(tmp_path, simulink_model()), tmp_path / "plant_ert_rtw", Settings())
    utility = tmp_path / "slprj/ert/_sharedutils/limit.cpp"
    edit(utility, "u < upper", "u <= upper")
    save(tmp_path)
    utility.unlink()
    with pytest.raises(FailedError, match=r"limit\.cpp is no longer generated"):
        Planned(tmp_path)


def test_a_clone_that_switches_folders_reports_the_old_folders_patch(matlab):
    edit(matlab.root / "code/rt_nonfinite.cu", "> DBL_MAX", ">= DBL_MAX")
    save(matlab.root)
    commit(matlab.root)
    generate(other := clone(matlab.root), "7", "newer")
    edit(other / "cubuild.yaml", "gpu_coder: code", "gpu_coder: newer")
    with pytest.raises(FailedError, match="another folder has replaced"):
        Planned(other)


def test_an_unsaved_edit_joins_a_patch_that_came_meanwhile(matlab):
    matlab.add_sync()
    save(matlab.root)
    theirs = (matlab.root / PATCH).read_text()
    save(matlab.root, "code/scale.cu", discard=True)
    edit(matlab.source, "+ 1.0F", "+ 5.0F")
    Planned(matlab.root)
    write(matlab.root, {PATCH: theirs})
    matlab.generate()
    Planned(matlab.root)
    assert all(each in matlab.source.read_text() for each in ("sync()", "+ 5.0F"))


@pytest.mark.parametrize("how", ["--rebase", "--no-rebase"])
def test_a_committed_edit_stays_one_when_a_pull_brings_newer_code(matlab, how):
    commit(matlab.root)
    mine = clone(matlab.root)
    matlab.generate("2.0F", "3.0F")
    commit(matlab.root)
    Planned(mine)
    edit(mine / "code/scale.cu", "? 0.0F", "? 9.0F")
    Planned(mine)
    commit(mine, "pull", how, "--no-edit")
    assert "has left" not in Planned(mine).said
    save(mine)
    assert changed_lines(mine) == ["return rtIsInf(output) ? 9.0F : output;"]


def test_an_edit_outlasts_a_stash_and_then_matlab(matlab):
    commit(matlab.root)
    matlab.add_sync()
    Planned(matlab.root)
    git(matlab.root, "stash")
    git(matlab.root, "stash", "pop")
    Planned(matlab.root)
    matlab.generate()
    Planned(matlab.root)
    assert "sync()" in matlab.source.read_text()


def test_code_that_was_first_seen_with_a_branchs_edit_is_not_taken_as_generated(matlab):
    commit(matlab.root, "checkout", "-b", "trial")
    matlab.add_sync()
    commit(matlab.root)
    Planned(other := clone(matlab.root))
    git(other, "checkout", "main")
    assert not save(other, discard=True).discarded
    assert "sync()" not in (other / "code/scale.cu").read_text()
    git(other, "checkout", "trial")
    assert list(save(other).saved) == ["code/scale.cu"]


@pytest.mark.parametrize("size", [0, 380])
def test_a_file_that_was_seen_half_copied_gets_its_patch_once_it_is_whole(matlab, size):
    matlab.add_sync()
    save(matlab.root)
    saved = (matlab.root / PATCH).read_text()
    matlab.generate("2.0F", "3.0F")
    whole = matlab.source.read_bytes()
    matlab.source.write_bytes(whole[:size])
    with pytest.raises(FailedError, match="conflict"):
        Planned(matlab.root)
    matlab.source.write_bytes(whole)
    assert not save(matlab.root).saved
    assert "sync()" in matlab.source.read_text() and (matlab.root / PATCH).read_text() == saved


@pytest.mark.parametrize("value", ["0.0F", "9.0F"])
def test_a_replacement_that_also_hits_the_banners_time_is_an_edit(matlab, value):
    generate(matlab.root, "01-Feb-2024 10:32:00")
    Planned(matlab.root)
    for file in (matlab.root / "code").glob("*.cu"):
        file.write_text(file.read_text().replace("32", "64").replace("0.0F", value))
    save(matlab.root)
    assert not any("generated on" in line for line in changed_lines(matlab.root))
    generate(matlab.root, "02-Feb-2024 11:00:00")
    Planned(matlab.root)
    assert all(each in matlab.source.read_text() for each in ("real64_T *gpu", "11:00:00", value))


def test_a_makefiles_old_date_makes_no_edit_of_new_code(undated):
    makefile = undated.root / "code/scale_rtw.mk"
    dated = b"## Generated on : Mon Mar 02 10:00:00 2026\n" + makefile.read_bytes()
    makefile.write_bytes(dated)
    patch(undated.root, [], False, Settings(), regenerated=True)
    undated.add_sync()
    save(undated.root)
    undated.generate("2.0F", "3.0F")
    makefile.write_bytes(dated)
    Planned(undated.root)
    assert all(each in undated.source.read_text() for each in ("sync()", "3.0F"))
    undated.generate("(gpu);", "(other);")
    makefile.write_bytes(dated)
    with pytest.raises(FailedError, match="an earlier change to it is gone"):
        Planned(undated.root)


def test_undated_code_can_be_edited_before_a_clones_first_build(undated):
    commit(undated.root)
    edit((other := clone(undated.root)) / "code/scale.cu", "? 0.0F", "? 9.0F")
    assert list(save(other).saved) == ["code/scale.cu"]


def test_undated_code_that_a_pull_brought_gets_into_no_patch(undated):
    commit(undated.root)
    Planned(mine := clone(undated.root))
    undated.generate("2.0F", "3.0F")
    commit(undated.root)
    git(mine, "pull")
    edit(mine / "code/scale.cu", "? 0.0F", "? 9.0F")
    save(mine)
    assert changed_lines(mine) == ["return rtIsInf(output) ? 9.0F : output;"]


def test_the_backup_of_undated_code_is_the_old_code(undated):
    shutil.rmtree(undated.root / ".cubuild")
    undated.add_sync()
    Planned(undated.root)
    undated.generate("2.0F", "3.0F")
    Planned(undated.root)
    patch(undated.root, [], False, Settings(), regenerated=True)
    assert "sync()" in saved_texts(undated.root)


def test_an_edit_in_an_undated_file_that_is_dropped_is_backed_up(undated):
    edit(file := undated.root / "code/rt_nonfinite.cu", "> DBL_MAX", ">= DBL_MAX")
    Planned(undated.root)
    undated.generate("2.0F", "3.0F")
    file.unlink()
    edit(undated.root / "code/scale_rtw.mk", "rt_nonfinite.cu", "scale.cu")
    Planned(undated.root)
    assert ">= DBL_MAX" in saved_texts(undated.root)


def test_a_file_that_was_added_on_a_branch_does_not_follow_its_uncommitted_patch(root):
    commit(root, "checkout", "-b", "trial")
    save(write(root, {"gen/own.cu": HELPER}))
    git(root, "add", "gen")
    git(root, "commit", "-m", "own")
    git(root, "checkout", "main")
    with pytest.raises(FailedError, match="another branch"):
        Planned(root)
    save(root, "gen/own.cu", discard=True)
    assert Planned(root).sources("p") == {"a.cu"}


def test_a_killed_run_restores_no_file_of_another_branch(root):
    commit(write(root, {"gen/own.h": "main\n"}), "checkout", "-b", "trial")
    commit(write(root, {"gen/own.h": "trial\n", "gen/trial.cu": ""}))
    model(root, "kill", a="half")
    cubuild("bundle", cwd=root, status=-9)
    git(root, "checkout", "-f", "main")
    assert Planned(root).sources("p") == {"a.cu"}
    assert (root / "gen/own.h").read_text() == "main\n"


def test_a_generated_script_that_the_command_names_keeps_its_edit_in_a_clone(tmp_path):
    script = "mkdir -p gen; : >gen/a.cu; echo K = 2 >$1"
    project = "name: p\ngenerate: {g: {run: [sh, gen.sh, gen/k.py], outputs: gen}}\n"
    project += "artifacts: {p: {kind: static, sources: gen/a.cu}}"
    Planned(root := write(tmp_path / "project", {"cubuild.yaml": project, "gen.sh": script}))
    commit(root)
    other = write(clone(root), {"gen/k.py": "K = 7\n"})
    assert list(save(other).saved) == ["gen/k.py"]
    Planned(other)
    assert "generating" not in Planned(other).said
    assert (other / "gen/k.py").read_text() == "K = 7\n"


@pytest.mark.parametrize(
    ("before", "after", "is_edit"),
    [
        ("// Generated at 2026-03-01T10:00:00", "// Generated at 2026-03-09T11:30:00", False),
        ("/* Date: Mon Mar  2 9:00:00 2026 */", "/* Date: Tue Apr 14 10:01:02 2026 */", False),
        ("# Created 2026-03-01 by gen", "# Created 2026-03-01 by hand", True),
        ("/* built 10:00 */ int n = 1;", "/* built 10:00 */ int n = 2;", True),
        ("// Generated 2026-03-01, sensor 4711", "// Generated 2026-03-01, sensor 4712", True),
        ("// Calibration date: 2026-03-01", "// Calibration date: 2026-03-09", True),
        ("# if 0 // generated 2026-03-01", "# if 1 // generated 2026-03-01", True),
        ('#define BUILD_DATE "2026-03-01"', '#define BUILD_DATE "2026-03-09"', True),
    ],
)
def test_the_time_of_a_run_by_hand_is_no_edit(root, before, after, is_edit):
    model(root, a=f"{before}\n{CODE}")
    Planned(root)
    edit(root / "gen/a.cu", before, after)
    assert bool(save(root).saved) == is_edit


def test_an_editors_hidden_copy_gets_no_patch(root):
    assert not save(write(root, {"gen/.ipynb_checkpoints/a-checkpoint.cu": CODE})).saved


def test_an_edit_that_was_amended_into_the_codes_first_commit_stays_one(matlab):
    commit(matlab.root)
    matlab.add_sync()
    git(matlab.root, "commit", "-am", "amended", "--amend")
    edit((other := clone(matlab.root)) / "code/scale.cu", "? 0.0F", "? 9.0F")
    commit(other)
    git(matlab.root, "pull", other)
    save(matlab.root)
    assert {line[-7:] for line in changed_lines(matlab.root)} == {"sync();", "output;"}


def test_a_fix_that_matlab_now_writes_itself_is_no_edit(matlab):
    commit(matlab.root)
    Planned(mine := clone(matlab.root))
    edit(mine / "code/scale.cu", "2.0F", "3.0F")
    Planned(mine)
    commit(mine)
    matlab.generate("2.0F", "3.0F")
    commit(matlab.root)
    git(mine, "pull", "--no-rebase", "--no-edit")
    assert not save(mine).saved


def test_a_first_patch_of_committed_code_adds_no_file_that_would_block_a_pull(matlab):
    commit(matlab.root)
    matlab.add_sync()
    assert save(matlab.root).saved and not (matlab.root / "patches/.gitignore").exists()


def test_an_added_header_may_get_a_date(matlab):
    write(matlab.root, {"code/tuning.h": "#define GAIN 3\n"})
    edit(matlab.source, '#include "scale.h"', '#include "scale.h"\n#include "tuning.h"')
    save(matlab.root)
    write(matlab.root, {"code/tuning.h": "#define GAIN 3\n// table generated on 2 May\n"})
    assert list(save(matlab.root).saved) == ["code/tuning.h"]


def test_a_source_that_an_edit_takes_out_of_the_build_is_still_followed(tmp_path):
    generate(tmp_path, "1", dialect=None, extra={"more.cpp": banner("1") + HELPER})
    import_code(tmp_path, tmp_path / "code", Settings())
    Planned(write(tmp_path, {"code/more.cpp": HELPER.replace("1", "2")}))
    generate(tmp_path, "2", dialect=None, extra={"more.cpp": banner("2") + HELPER})
    with suppress(FailedError):
        Planned(tmp_path)
    assert "return 2;" in (tmp_path / "patches/code/more.cpp.patch").read_text()


@pytest.mark.parametrize("step", ["chmod -R a+r gen", "sed -i s/unused/other/ gen/*.sh"])
def test_a_script_among_the_outputs_stays_an_input_when_the_run_touches_it(tmp_path, step):
    project = "name: p\ngenerate: {g: {run: [sh, gen/gen.sh], outputs: gen}}\n"
    project += "artifacts: {p: {kind: static, sources: gen/a.cu}}"
    write(tmp_path, {"cubuild.yaml": project, "gen/gen.sh": f"cp model gen/a.cu; {step}"})
    for text in ("1", "2", "3"):
        Planned(write(tmp_path, {"model": text}))
        assert (tmp_path / "gen/a.cu").read_text() == text


def test_a_hunk_that_an_edit_beside_it_blocks_is_a_conflict(matlab):
    edit(matlab.source, "cudaFree(gpu);", "cudaFree(gpu); check();")
    save(matlab.root)
    commit(matlab.root)
    matlab.generate()
    commit(matlab.root)
    edit(matlab.source, "? 0.0F", "? 9.0F")
    for attempt in (Planned, Planned, save):
        with pytest.raises(FailedError, match=r"(?s)conflict.*check\(\)"):
            attempt(matlab.root)
    edit(matlab.source, "cudaFree(gpu);", "cudaFree(gpu); check();")
    save(matlab.root)
    assert {line[-7:] for line in changed_lines(matlab.root)} == {"heck();", "output;"}


def test_a_formatter_before_a_clones_first_build_drops_no_hunk(matlab):
    commit(matlab.root)
    matlab.add_sync()
    save(matlab.root)
    git(matlab.root, "add", "patches")
    git(matlab.root, "commit", "-m", "only the patch")
    source = (other := clone(matlab.root)) / "code/scale.cu"
    source.write_text(source.read_text().replace("\n  ", "\n\t"))
    with pytest.raises(FailedError, match=r"(?s)conflict.*sync"):
        Planned(other)
    save(other, discard=True)
    Planned(other)
    assert "sync()" in source.read_text()


def test_a_patch_that_was_changed_and_committed_is_applied(matlab):
    edit(matlab.source, "2.0F", "9.0F")
    save(matlab.root)
    commit(matlab.root)
    edit(matlab.root / PATCH, "9.0F", "7.0F")
    commit(matlab.root)
    Planned(matlab.root)
    assert "7.0F" in matlab.source.read_text()


def test_an_edit_that_was_committed_after_new_code_is_an_edit(matlab):
    commit(matlab.root)
    matlab.generate("2.0F", "3.0F")
    commit(matlab.root)
    edit(matlab.source, "? 0.0F", "? 9.0F")
    commit(matlab.root)
    save(matlab.root)
    assert changed_lines(matlab.root) == ["return rtIsInf(output) ? 9.0F : output;"]


def test_redoing_one_hunk_settles_no_other_that_adds_the_same_line(root):
    def code(gain, *guarded):
        return "".join(
            f"int {name}(int x)\n{{\n  x *= {gain};\n{'  clamp(x);' * (name in guarded)}\n}}\n"
            + "\n" * 8
            for name in ("steer", "brake")
        )

    model(root, a=code(2))
    Planned(root)
    save(write(root, {"gen/a.cu": code(2, "steer", "brake")}))
    model(root, a=code(3))
    with pytest.raises(FailedError, match="conflict"):
        Planned(root)
    with pytest.raises(FailedError, match="conflict"):
        save(write(root, {"gen/a.cu": code(3, "steer")}))
    assert save(write(root, {"gen/a.cu": code(3, "steer", "brake")})).saved


def test_an_unrelated_stash_makes_no_edit_of_an_outdated_output(root):
    commit(write(root, {"notes": "1"}))
    git(write(root, {"notes": "2"}), "stash")
    model(root, a=CODE, b="b\n")
    Planned(root)
    commit(root)
    commit(other := write(clone(root), {"gen/a.cu": CODE.replace("launch", "start")}))
    git(root, "pull", other)
    with pytest.raises(FailedError, match="out of date"):
        Planned(root)


def test_an_edited_output_of_a_stashed_model_is_not_built(root):
    commit(root)
    model(root, a=CODE.replace("launch", "start"))
    Planned(root)
    edit(root / "gen/a.cu", "one", "mine")
    git(root, "stash", "push", "--", ":!gen")
    with pytest.raises(FailedError, match="out of date"):
        Planned(root)


@pytest.mark.parametrize("is_committed", [False, True])
def test_a_run_keeps_a_later_edit_of_an_added_file(root, is_committed):
    save(write(root, {"gen/own.cu": HELPER, "notes": "1"}))
    commit(root)
    edit(root / "gen/own.cu", "return 1", "return 2")
    git(root, "stash")
    git(root, "stash", "pop")
    git(write(root, {"notes": "2"}), "stash", "push", "notes")
    model(root, a=CODE, c="c\n")
    if is_committed:
        commit(root, "checkout", "-b", "trial")
    with suppress(FailedError):
        Planned(root)
    assert "return 2" in (root / "gen/own.cu").read_text()


def test_saving_on_another_branch_keeps_an_added_file(root):
    save(write(root, {"gen/own.cu": HELPER}))
    commit(root, "checkout", "-b", "trial")
    model(root, a=CODE.replace("launch", "start"))
    Planned(root)
    commit(root, "checkout", "main")
    assert not save(root).saved
    assert (root / "gen/own.cu").read_text() == HELPER


def test_a_pulled_edit_back_to_an_earlier_output_is_not_overwritten(root):
    model(root, a=CODE.replace("launch", "start"))
    Planned(root)
    commit(root)
    commit(other := write(clone(root), {"gen/a.cu": CODE}))
    git(root, "pull", other)
    with pytest.raises(FailedError, match="hand-edited or out of date"):
        Planned(root)
    assert (root / "gen/a.cu").read_text() == CODE


def test_a_checkout_that_left_the_file_alone_makes_no_commit_gits_work(root):
    edit(root / "gen/a.cu", "launch", "start")
    save(root)
    commit(root, "checkout", "-b", "trial")
    edit(root / "gen/a.cu", "start", "launch")
    commit(root)
    assert save(root).removed == ("gen/a.cu",)


@pytest.mark.parametrize("how", ["pull", "merge"])
def test_a_committed_edit_that_arrives_with_new_code_is_an_edit(matlab, how):
    commit(matlab.root)
    Planned(mine := clone(matlab.root))
    matlab.generate("2.0F", "3.0F")
    commit(matlab.root)
    edit((edited := matlab.root if how == "pull" else mine) / "code/scale.cu", "? 0.0F", "? 9.0F")
    commit(edited)
    git(mine, "pull", "--no-rebase", "--no-edit")
    save(mine)
    assert changed_lines(mine) == ["return rtIsInf(output) ? 9.0F : output;"]


@pytest.mark.parametrize(("old", "new"), [("16", "8"), ("20", "50")])
def test_a_replacement_may_hit_any_digits_of_the_date(matlab, old, new):
    code = banner("16-Feb-2024 11:11:11") + HELPER.replace("1", old)
    generate(matlab.root, "16-Feb-2024 11:11:11", extra={"more.cu": code})
    Planned(matlab.root)
    write(matlab.root, {"code/more.cu": code.replace(old, new)})
    save(matlab.root)
    assert changed_lines(matlab.root, "patches/code/more.cu.patch") == [f"return {new};"]


def test_a_stash_of_one_path_is_gits_work(matlab):
    commit(matlab.root)
    matlab.add_sync()
    Planned(matlab.root)
    git(matlab.root, "stash", "push", "--", "code")
    Planned(matlab.root)
    matlab.generate("2.0F", "3.0F")
    Planned(matlab.root)
    assert "sync()" not in matlab.source.read_text()


@pytest.mark.parametrize("how", [["checkout"], ["merge", "--no-commit", "--no-ff"]])
def test_undated_code_of_another_branch_is_no_edit_beside_a_dated_makefile(undated, how):
    makefile = undated.root / "code/scale_rtw.mk"
    makefile.write_bytes(dated := b"## Generated on : Mon Mar 02 2026\n" + makefile.read_bytes())
    patch(undated.root, [], False, Settings(), regenerated=True)
    commit(undated.root, "checkout", "-b", "newer")
    undated.generate("2.0F", "3.0F")
    makefile.write_bytes(dated)
    commit(undated.root, "checkout", "main")
    Planned(mine := clone(undated.root))
    git(mine, *how, "origin/newer")
    commit(mine)
    assert not save(mine).saved


def test_a_pulled_patch_that_fits_its_file_is_no_conflict(matlab):
    commit(matlab.root)
    Planned(mine := clone(matlab.root))
    matlab.generate("2.0F", "3.0F")
    Planned(matlab.root)
    edit(matlab.source, "? 0.0F", "? 8.0F")
    commit(matlab.root)
    edit(matlab.source, "? 8.0F", "? 9.0F")
    save(matlab.root)
    commit(matlab.root)
    git(mine, "pull")
    Planned(mine)
    assert "? 9.0F" in (mine / "code/scale.cu").read_text()
