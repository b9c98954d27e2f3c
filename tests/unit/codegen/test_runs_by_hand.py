"""What a generator writes when the user runs it gets into no patch, and takes none away."""

import os
from subprocess import CalledProcessError

import pytest

from cubuild.commands.patch import patch
from cubuild.util.errors import FailedError
from cubuild.util.settings import Settings
from tests.helpers import write
from tests.rigs.planning import Planned
from tests.unit.codegen.test_generators import (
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

CODE = "".join(f"line{number:02}\n" for number in range(30))
NEWER = CODE.replace("line02", "newer").replace("line28", "later")
STEPS = pytest.mark.parametrize("step", [save, Planned])


@pytest.fixture
def root(tmp_path):
    write(tmp_path, {"cubuild.yaml": PROJECT, "gen.py": GENERATOR})
    model(tmp_path, a=CODE, b="b\n")
    Planned(tmp_path)
    return tmp_path


def run_by_hand(root, status=0, **files):
    files = {"a": CODE, "b": "b\n", **files}
    model(root, status, **files)
    write(root, {f"gen/{name}.cu": text for name, text in files.items()})


def save_edit(root, old="line15", new="mine"):
    edit(root / "gen/a.cu", old, new)
    save(root)


def changes(root):
    lines = (line for p in sorted(root.glob("patches/gen/*")) for line in p.open())
    return [line.strip() for line in lines if line[0] in "+-" and line[1] not in "+-"]


@STEPS
@pytest.mark.parametrize("files", [{"a": NEWER}, {"b": "newer\n"}, {"c": "new\n"}])
def test_patches_stay_as_they_are(root, step, files):
    save_edit(root)
    run_by_hand(root, **files)
    step(root)
    assert not save(root).saved and changes(root) == ["-line15", "+mine"]
    assert (root / "gen/a.cu").read_text() == files.get("a", CODE).replace("line15", "mine")


@pytest.mark.parametrize("line", ["line03", "line20"])
@pytest.mark.parametrize("files", [{"a": NEWER}, {"b": "newer\n"}, {"c": "new\n"}])
def test_a_later_edit_joins_the_saved_one(root, files, line):
    save_edit(root)
    run_by_hand(root, **files)
    save_edit(root, line, "more")
    assert set(changes(root)) == {"-line15", "+mine", f"-{line}", "+more"}


@STEPS
def test_a_change_to_the_lines_of_a_saved_edit_is_a_conflict(root, step):
    save_edit(root, "line02")
    run_by_hand(root, a=NEWER)
    with pytest.raises(FailedError, match="conflict"):
        step(root)
    assert changes(root) == ["-line02", "+mine"]


@STEPS
def test_a_change_to_the_lines_of_an_unsaved_edit_backs_it_up(root, step):
    edit(root / "gen/a.cu", "line02", "mine")
    Planned(root)
    run_by_hand(root, a=NEWER)
    step(root)
    assert not changes(root) and "mine" in saved_texts(root)


@STEPS
@pytest.mark.parametrize("is_run_first", [True, False])
@pytest.mark.parametrize("keep", [True, False])
def test_an_edit_to_a_line_that_the_generator_changes_is_a_question(root, step, is_run_first, keep):
    run_by_hand(root, a=NEWER)
    write(root, {"gen/a.cu": NEWER if is_run_first else CODE})
    edit(root / "gen/a.cu", "newer" if is_run_first else "line02", "mine")
    for attempt in (step, save, Planned):
        with pytest.raises(FailedError, match=r"(?s)cannot tell.*-newer\n *\+mine.*--discard"):
            attempt(root)
    save(root, "gen/a.cu", discard=not keep)
    Planned(root)
    assert changes(root) == (["-newer", "+mine"] if keep else [])
    assert (root / "gen/a.cu").read_text() == NEWER.replace("newer", "mine" if keep else "newer")


@STEPS
def test_inputs_may_change_again_after_the_run(root, step):
    run_by_hand(root, a=CODE.replace("line02", "newer"))
    model(root, a=NEWER, b="b\n")
    step(root)
    assert not changes(root) and (root / "gen/a.cu").read_text() == NEWER


@STEPS
def test_another_date_is_no_edit(root, step):
    run_by_hand(root, a=f"// Generated on Monday\n{CODE}")
    Planned(root)
    edit(root / "gen/a.cu", "Monday", "Friday")
    step(root)
    assert not save(root).saved and not changes(root)


@STEPS
@pytest.mark.parametrize("was_run", [True, False])
def test_a_new_edit_without_the_saved_one_is_a_question(root, step, was_run):
    save_edit(root)
    write(root, {"gen/a.cu": CODE.replace("line25", "more")})
    for attempt in (step, save, Planned):
        with pytest.raises(FailedError, match=r"(?s)cannot tell.*patch gen/a\.cu.*--regenerated"):
            attempt(root)
    patch(root, [root / "gen/a.cu"], False, Settings(), regenerated=was_run)
    Planned(root)
    save(root)
    assert changes(root) == ["-line15", "+mine"] * was_run + ["-line25", "+more"]


def test_saving_another_files_edit_removes_no_patch_unasked(root):
    save_edit(root)
    run_by_hand(root)
    edit(root / "gen/b.cu", "b", "more")
    with pytest.raises(FailedError, match=r"cannot tell.*gen/a\.cu"):
        save(root)
    Planned(root)
    assert changes(root) == ["-line15", "+mine", "-b", "+more"]
    assert "mine" in (root / "gen/a.cu").read_text()


def test_what_a_failed_run_left_is_saved_only_by_name(root):
    run_by_hand(root, status=1, a="half\n", c="half\n")
    with pytest.raises(FailedError, match=r"(?s)gen/a\.cu.*cannot tell.*gen/c\.cu.*cannot tell"):
        save(root)
    assert not changes(root)
    assert list(save(root, "gen/a.cu").saved) == ["gen/a.cu"]


def test_a_run_that_leaves_an_edited_file_alone_is_not_saved_with_it(root):
    edit(root / "gen/b.cu", "b", "mine")
    Planned(root)
    model(root, a=NEWER, b="b\n")
    write(root, {"gen/a.cu": NEWER})
    save(root)
    Planned(root)
    assert changes(root) == ["-b", "+mine"] and (root / "gen/a.cu").read_text() == NEWER


@pytest.mark.parametrize("discard", [False, True])
def test_an_edit_can_be_saved_or_dropped_after_a_pull_of_other_output(root, discard):
    commit(root, "checkout", "-b", "other")
    run_by_hand(root, a=NEWER)
    commit(root, "checkout", "main")
    edit(root / "gen/b.cu", "b", "mine")
    Planned(root)
    git(root, "merge", "other")
    with pytest.raises(FailedError, match="would undo the hand edit"):
        Planned(root)
    save(root, discard=discard)
    Planned(root)
    assert changes(root) == ([] if discard else ["-b", "+mine"])
    assert (root / "gen/a.cu").read_text() == NEWER


def test_an_interruption_after_the_run_makes_no_edit(root, monkeypatch):
    def interrupt(*_, **__):
        raise KeyboardInterrupt

    model(root, a=NEWER, b="b\n")
    with monkeypatch.context() as patched, pytest.raises(KeyboardInterrupt):
        patched.setattr("cubuild.codegen.generator_runner.GeneratorRun", interrupt)
        Planned(root)
    assert not save(root).saved
    Planned(root)
    assert (root / "gen/a.cu").read_text() == NEWER


@pytest.mark.parametrize("has_patch", [False, True])
@pytest.mark.parametrize(("step", "runs"), [(save, 1), (Planned, 1), (Planned, 10)])
def test_old_output_that_git_restores_is_not_built_as_an_edit(root, step, runs, has_patch):
    if has_patch:
        save_edit(root)
    commit(root)
    for number in range(runs):
        model(root, a=f"{NEWER}{number}\n", b="b\n")
        Planned(root)
    git(root, "restore", "gen")
    with pytest.raises(FailedError, match="hand-edited or out of date"):
        step(root)
    save(root, discard=True)
    Planned(root)
    assert "newer" in (root / "gen/a.cu").read_text() and len(changes(root)) == 2 * has_patch


@STEPS
def test_output_that_git_takes_from_another_branch_is_no_edit(root, step):
    commit(root, "switch", "-c", "other")
    run_by_hand(root, a=NEWER)
    commit(root, "switch", "main")
    git(root, "checkout", "other", "--", "gen")
    with pytest.raises(FailedError, match="hand-edited or out of date"):
        step(root)
    assert not changes(root)


def test_the_patch_of_a_renamed_output_is_a_conflict(root):
    edit(root / "cubuild.yaml", "outputs: gen}", "outputs: [gen/a.cu, gen/b.cu]}")
    edit(root / "gen.py", 'os.mkdir("gen")', "")
    save_edit(root)
    edit(root / "cubuild.yaml", "gen/a.cu", "gen/c.cu")
    for code in (CODE, NEWER):
        model(root, c=code, b="b\n")
        with pytest.raises(FailedError, match=r"gen/a\.cu is no longer generated"):
            Planned(root)
    save(root, "gen/a.cu", discard=True)
    assert Planned(root).sources("p") == {"b.cu", "c.cu"}


@STEPS
def test_a_run_on_inputs_that_were_changed_back_is_not_built_as_an_edit(root, step):
    run_by_hand(root, a=NEWER)
    os.utime(root / "gen/a.cu", (1e9, 1e9))
    model(root, a=CODE, b="b\n")
    with pytest.raises(FailedError, match="hand-edited or out of date"):
        step(root)
    assert not changes(root)


@pytest.mark.parametrize("by_matlab", [False, True])
def test_a_merge_conflict_is_no_edit(root, by_matlab):
    matlab = Matlab(root / "matlab", "linux", dates=True) if by_matlab else None
    root, source = (matlab.root, matlab.source) if matlab else (root, root / "gen/a.cu")

    def generate(word):
        if matlab:
            matlab.generate("(gpu);", f"(gpu); {word}();")
        else:
            run_by_hand(root, a=CODE.replace("line02", word))
        Planned(root)

    commit(root, "checkout", "-b", "other")
    generate("theirs")
    commit(root, "checkout", "main")
    generate("ours")
    commit(root)
    with pytest.raises(CalledProcessError):
        git(root, "merge", "other")
    for step in (Planned, save):
        with pytest.raises(FailedError, match="unresolved merge conflict"):
            step(root)
    generate("merged")
    assert "merged" in source.read_text() and not save(root).saved
    assert not (root / "patches").exists()
