import json
import re
import shutil
import subprocess
import sys
from contextlib import suppress
from pathlib import Path

import pytest

from cubuild.commands.clean import clean
from cubuild.commands.import_ import import_code
from cubuild.commands.patch import patch
from cubuild.util.errors import FailedError, InputError
from cubuild.util.settings import Settings
from tests.helpers import cubuild, write
from tests.rigs.gpu_coder import component, under
from tests.rigs.planning import Listener, Planned

GENERATOR = """
import json, os, signal, sys
open("runs", "a").write("x")
os.mkdir("gen")
model = json.load(open("model.json"))
for name, text in model["files"].items():
    open(f"gen/{name}", "w").write(text)
if model["status"] == "kill":
    os.kill(os.getppid(), signal.SIGKILL)
sys.exit(model["status"])
"""
PROJECT = f"""
name: p
generate:
  code: {{run: [{sys.executable}, -S, gen.py], inputs: [gen.py, model.json], outputs: gen}}
artifacts: {{p: {{kind: static, sources: gen/*.cu}}}}
"""
CODE = "one\ntwo\nlaunch\nthree\nfour\nfive\nsix\nseven\n"


def model(root, status=0, **files):
    files = {f"{name}.cu": text for name, text in files.items()}
    write(root, {"model.json": json.dumps({"files": files, "status": status})})


def edit(path, old, new):
    text = path.read_bytes()
    assert old.encode() in text
    path.write_bytes(text.replace(old.encode(), new.encode()))


def save(root, *files, discard=False):
    return patch(root, [root / each for each in files], discard, Settings())


def runs(root):
    return len((root / "runs").read_text())


@pytest.fixture
def root(tmp_path):
    write(tmp_path, {"cubuild.yaml": PROJECT, "gen.py": GENERATOR})
    model(tmp_path, a=CODE, b="b\n")
    Planned(tmp_path)
    return tmp_path


def test_it_runs_when_and_only_when_its_inputs_or_command_change(root):
    (root / "gen.py").touch()
    clean(root, None, Settings())
    planned = Planned(root, "host")
    assert runs(root) == 1
    assert {f"{root}/{path}" for path in ("model.json", "gen/a.cu", "patches")} <= planned.watched
    model(root, a=CODE, c="c\n")
    assert Planned(root).sources("p") == {"a.cu", "c.cu"}
    edit(root / "cubuild.yaml", "-S, gen.py", "-S, gen.py, more")
    Planned(root)
    assert runs(root) == 3
    shutil.rmtree(root / "gen")
    assert Planned(root).sources("p") == {"a.cu", "c.cu"}


def test_a_failed_run_leaves_the_last_good_output_and_is_tried_again(root):
    model(root, 3, a="half", c="half")
    for _ in range(2):
        with pytest.raises(FailedError, match=r"cubuild\.yaml:4: .*status 3"):
            Planned(root)
    assert runs(root) == 3
    assert {p.name: p.read_text() for p in root.glob("gen/*")} == {"a.cu": CODE, "b.cu": "b\n"}


def test_a_killed_run_is_undone(root):
    model(root, "kill", a="half")
    cubuild("bundle", cwd=root, status=-9)
    model(root, a=CODE, b="b\n")
    assert "cut short" in Planned(root).said
    assert (root / "gen/a.cu").read_text() == CODE


def test_the_users_own_files_among_the_outputs_stay(root):
    write(root, {"gen/notes.txt": "mine", "gen/timer.h": "timer\n"})
    assert list(save(root).saved) == ["gen/timer.h"]
    model(root, a=CODE)
    Planned(root)
    assert (root / "gen/notes.txt").read_text() == "mine"
    shutil.rmtree(root / "gen")
    Planned(root)
    assert (root / "gen/timer.h").read_text() == "timer\n"


def test_generators_run_after_those_that_they_read(tmp_path):
    copy = f"[{sys.executable}, -c, 'import shutil, sys; shutil.copy(*sys.argv[1:])'"
    project = f"""
    name: p
    generate:
      last: {{run: {copy}, mid/a.cu, out/a.cu], inputs: mid/*.cu, outputs: out/a.cu}}
      first: {{run: {copy}, a.txt, mid/a.cu], inputs: a.txt, outputs: mid/a.cu}}
    artifacts: {{p: {{kind: static, sources: out/*.cu}}}}
    """
    for text in ("1", "2"):
        Planned(write(tmp_path, {"cubuild.yaml": project, "a.txt": text}))
        assert (tmp_path / "out/a.cu").read_text() == text


@pytest.mark.parametrize("output", [".", "../x", "/x", "build/gen", "gen/*.cu", "gen.py"])
def test_outputs_that_would_delete_other_files_are_rejected(root, output):
    edit(root / "cubuild.yaml", "outputs: gen", f"outputs: {output}")
    with pytest.raises(InputError, match=r"generate\.code\.outputs"):
        Planned(root)


def test_an_unsaved_edit_is_built_and_stops_regeneration(root):
    edit(root / "gen/a.cu", "launch\n", "launch\nsync\n")
    Planned(root)
    clean(root, None, Settings())
    model(root, a=f"zero\n{CODE}")
    with pytest.raises(FailedError, match=r"hand edit in gen/a\.cu\n.*cubuild patch"):
        Planned(root)
    assert save(root).saved == {"gen/a.cu": "patches/gen/a.cu.patch"}
    Planned(root)
    assert (root / "gen/a.cu").read_text().startswith("zero\none\ntwo\nlaunch\nsync\n")


def test_patches_apply_in_a_fresh_checkout_and_can_be_removed(root):
    edit(root / "gen/a.cu", "launch\n", "launch\nsync\n")
    save(root)
    for folder in ("gen", ".cubuild"):
        shutil.rmtree(root / folder)
    edit(root / "patches/gen/a.cu.patch", "\n", "\r\n")
    Planned(root)
    assert "launch\nsync\n" in (root / "gen/a.cu").read_text()
    shutil.rmtree(root / "patches")
    Planned(root)
    assert ((root / "gen/a.cu").read_text(), runs(root)) == (CODE, 2)


def test_an_edit_stays_when_the_records_are_gone(root):
    edit(root / "gen/a.cu", "launch", "mine")
    shutil.rmtree(root / ".cubuild")
    edit(root / "gen.py", 'os.mkdir("gen")', "")
    with pytest.raises(FailedError, match=r"(?s)cannot tell.*\+mine"):
        Planned(root)
    assert "mine" in (root / "gen/a.cu").read_text()
    save(root, discard=True)
    Planned(root)
    assert (root / "gen/a.cu").read_text() == CODE and "mine" in saved_texts(root)


@pytest.mark.parametrize("resolution", ["redo", "discard"])
def test_a_conflict_stops_every_build_until_it_is_resolved(root, resolution):
    edit(root / "gen/a.cu", "launch\n", "launch\nsync\n")
    save(root)
    model(root, a=CODE.replace("launch", "start"))
    for attempt in (Planned, Planned, save):
        with pytest.raises(FailedError, match=r"(?s)a\.cu\.patch: conflict.*\+sync"):
            attempt(root)
    if resolution == "redo":
        edit(root / "gen/a.cu", "start\n", "start\nsync\n")
    save(root, "gen/a.cu", discard=resolution == "discard")
    Planned(root)
    assert ("sync" in (root / "gen/a.cu").read_text()) == (resolution == "redo")
    assert "+sync" in saved_texts(root)
    assert runs(root) == 2


def test_a_patch_for_a_file_that_has_gone_and_a_damaged_patch_are_named(root):
    edit(root / "gen/b.cu", "b", "mine")
    save(root)
    model(root, a=CODE)
    with pytest.raises(FailedError, match=r"gen/b\.cu is no longer generated"):
        Planned(root)
    save(root, "gen/b.cu", discard=True)
    write(root, {"patches/gen/a.cu.patch": "@@ -1,3 +1,3 @@\n one\n"})
    with pytest.raises(InputError, match=r"a\.cu\.patch:1: the patch is damaged"):
        Planned(root)


class Matlab:
    """Regenerates outside cubuild. With no `dates`, its banners have none."""

    def __init__(self, root, dialect, dates):
        self.root, self.source, self._dialect = root, root / "code/scale.cu", dialect
        self._dates = iter(range(9)) if dates else None
        self._folder = "code"
        self.generate()
        import_code(root, root / "code", Settings())

    def generate(self, old="", new=""):
        date = self._dates and next(self._dates)
        files = under(self._folder, component(dialect=self._dialect, date=date))
        if not self._dates:
            files = {p: re.sub(rb".*enerated on.*", b"", text) for p, text in files.items()}
        write(self.root, files)
        edit(self.source, old, new)

    def move(self, folder):
        (self.root / self._folder).rename(self.root / folder)
        project = self.root / "cubuild.yaml"
        project.write_text(re.sub(rf"\b{self._folder}\b", folder, project.read_text()))
        self._folder, self.source = folder, self.root / folder / "scale.cu"

    def add_sync(self):
        edit(self.source, "(gpu);", "(gpu); sync();")


@pytest.fixture(params=["linux", "windows", None])
def matlab(tmp_path, request):
    return Matlab(tmp_path / "project", request.param, dates=True)


@pytest.mark.parametrize("step", [save, Planned])
def test_an_edit_that_cubuild_has_seen_survives_matlab(matlab, step):
    matlab.add_sync()
    step(matlab.root)
    for factor in ("3.0F", "4.0F"):
        matlab.generate("2.0F", factor)
        Planned(matlab.root)
        assert all(word in matlab.source.read_text() for word in (factor, "sync()"))
    assert not save(matlab.root).saved
    assert "4.0F" not in (matlab.root / "patches/code/scale.cu.patch").read_text()


def test_patch_straight_after_matlab_keeps_the_edit(matlab):
    matlab.add_sync()
    save(matlab.root)
    matlab.generate()
    assert not save(matlab.root).removed
    assert "sync()" in matlab.source.read_text()


def test_what_matlab_changes_is_no_hand_edit(matlab):
    for factor in ("3.0F", "4.0F"):
        matlab.generate("2.0F", factor)
        Planned(matlab.root)
    matlab.generate("2.0F", "4.0F")
    assert not Planned(matlab.root).said
    assert not save(matlab.root).saved


def test_an_edit_in_a_copied_project_is_detected(matlab, tmp_path_factory):
    copy = tmp_path_factory.mktemp("copy") / "p"
    shutil.copytree(matlab.root, copy, copy_function=shutil.copy)
    edit(copy / "code/scale.cu", "2.0F", "9.0F")
    assert list(save(copy).saved) == ["code/scale.cu"]


def test_an_edit_to_untracked_output_is_backed_up(matlab):
    matlab.generate()
    matlab.add_sync()
    listener = Listener()
    patch(matlab.root, [], False, Settings(reporter=listener))
    assert "cannot be told from generated code" in listener.text
    assert "sync()" in saved_texts(matlab.root)


def test_a_conflict_with_matlab(matlab):
    edit(matlab.source, "2.0F", "9.0F")
    save(matlab.root)
    matlab.generate("2.0F", "3.0F")
    with pytest.raises(FailedError, match=r"(?s)no longer fits code/scale\.cu.*9\.0F"):
        Planned(matlab.root)


def test_a_saved_edit_can_be_edited_further_and_taken_out(matlab):
    edit(matlab.source, "2.0F", "9.0F")
    save(matlab.root)
    edit(matlab.source, "9.0F", "8.0F")
    Planned(matlab.root)
    assert "8.0F" in matlab.source.read_text()
    assert save(matlab.root).saved
    edit(matlab.source, "8.0F", "2.0F")
    assert save(matlab.root).removed == ("code/scale.cu",)
    assert not (matlab.root / "patches").exists()


@pytest.mark.parametrize("committed_with_the_edit", [True, False])
def test_imported_code_in_a_fresh_checkout(matlab, committed_with_the_edit):
    matlab.add_sync()
    save(matlab.root)
    expected = matlab.source.read_text().count("sync()")
    shutil.rmtree(matlab.root / ".cubuild")
    if not committed_with_the_edit:
        matlab.generate()
    Planned(matlab.root)
    assert matlab.source.read_text().count("sync()") == expected
    assert not save(matlab.root).saved


@pytest.mark.parametrize("step", [save, Planned])
def test_edits_follow_a_folder_that_moves(matlab, step):
    root = matlab.root
    matlab.add_sync()
    step(root)
    matlab.move("../moved")
    Planned(root)
    matlab.generate("2.0F", "3.0F")
    Planned(root)
    assert all(word in matlab.source.read_text() for word in ("3.0F", "sync()"))
    (only,) = (root / "patches").rglob("*.patch")
    assert "+++ b/../moved/scale.cu" in only.read_text()


def test_a_patch_that_a_move_leaves_behind_stops_the_build(matlab):
    matlab.add_sync()
    save(matlab.root)
    matlab.move("moved")
    matlab.generate()
    with pytest.raises(FailedError, match=r"code/scale\.cu is no longer generated"):
        Planned(matlab.root)
    (matlab.root / "patches/code").rename(matlab.root / "patches/moved")
    Planned(matlab.root)
    assert "sync()" in matlab.source.read_text()


def test_a_patch_that_a_generator_leaves_behind_stops_the_build(root):
    Planned(root)
    edit(root / "gen/a.cu", "launch", "mine")
    save(root)
    for name in ("gen.py", "cubuild.yaml"):
        text = (root / name).read_text()
        (root / name).write_text(re.sub(r'gen(?=["/}])', "out", text))
    with pytest.raises(FailedError, match=r"gen/a\.cu is no longer generated"):
        Planned(root)
    patch(root, [root / "gen/a.cu"], True, Settings())
    Planned(root)


def test_patch_says_when_it_has_nothing_to_compare_with(matlab):
    shutil.rmtree(matlab.root / ".cubuild")
    listener = Listener()
    patch(matlab.root, [], False, Settings(reporter=listener))
    assert "had not seen this code before" in listener.text


def test_a_generator_never_sees_a_boards_password(root, monkeypatch):
    monkeypatch.setenv("CUBUILD_SSH_PASSWORD", "sesame")
    edit(root / "gen.py", "sys.exit(", 'open("seen", "w").write(str(os.environ)); sys.exit(')
    Planned(root)
    seen = (root / "seen").read_text()
    assert "PATH" in seen and "sesame" not in seen


def git(root, *arguments):
    identity = ["-c", "user.name=user", "-c", "user.email=user@example.org"]
    return subprocess.run(["git", *identity, *arguments], cwd=root, check=True, capture_output=True)


def commit(root, *also):
    write(root, {".gitignore": "build\nruns\n"})
    git(root, "init", "-b", "main")
    git(root, "add", ".")
    git(root, "commit", "-m", "work", "--allow-empty")
    if also:
        git(root, *also)


def saved_texts(root):
    return "".join(p.read_text() for p in root.glob(".cubuild/saved/**/*") if p.is_file())


@pytest.fixture
def linux(tmp_path):
    return Matlab(tmp_path / "project", "linux", dates=True)


def test_a_tool_that_rewrites_every_file_makes_an_edit(linux):
    for file in linux.root.glob("code/*.*"):
        file.write_bytes(file.read_bytes().replace(b"2.0F", b"7.5F").replace(b"on : ", b"on: "))
    Planned(linux.root)
    linux.generate()
    Planned(linux.root)
    assert "7.5F" in linux.source.read_text()


@pytest.mark.parametrize("leave", ["commit", "stash", "reset"])
@pytest.mark.parametrize("regenerate", [False, True])
def test_git_carries_no_edit_into_another_branch(linux, leave, regenerate):
    root = linux.root
    commit(root, "checkout", "-b", "experiment")
    linux.generate("2.0F", "3.0F")
    Planned(root)
    linux.add_sync()
    Planned(root)
    git(
        root,
        *{"commit": ["commit", "-am", "try"], "reset": ["reset", "--hard"]}.get(leave, [leave]),
    )
    git(root, "checkout", "main")
    if regenerate:
        linux.generate()
    if regenerate and leave == "reset":
        with pytest.raises(FailedError, match=r"(?s)Git or MATLAB.*--regenerated.*--discard"):
            Planned(root)
        save(root, "code/scale.cu", discard=True)
    Planned(root)
    assert "sync()" not in linux.source.read_text() and not (root / "patches").exists()
    assert "sync()" in saved_texts(root)


@pytest.mark.parametrize("keep", [True, False])
@pytest.mark.parametrize("project", ["root", "linux"])
def test_a_patch_that_a_checkout_leaves_behind_is_not_applied_unasked(request, project, keep):
    made = request.getfixturevalue(project)
    root, path = (made, "gen/a.cu") if project == "root" else (made.root, "code/scale.cu")
    commit(root, "checkout", "-b", "experiment")
    (root / path).write_text((root / path).read_text() + "// mine\n")
    save(root)
    git(root, "commit", "-am", "without the patch")
    git(root, "checkout", "main")
    with pytest.raises(FailedError, match=r"(?s)another branch.*git add.*--discard"):
        Planned(root)
    if keep:
        git(root, "add", f"patches/{path}.patch")
    else:
        save(root, path, discard=True)
    Planned(root)
    assert ("// mine" in (root / path).read_text()) == keep


def test_an_edit_that_git_or_matlab_removed_can_be_put_back(linux):
    commit(linux.root)
    linux.add_sync()
    Planned(linux.root)
    linux.generate("2.0F", "3.0F")
    commit(linux.root)
    with pytest.raises(FailedError, match="Git or MATLAB"):
        Planned(linux.root)
    cubuild("patch", "--regenerated", cwd=linux.root)
    assert all(word in linux.source.read_text() for word in ("3.0F", "sync()"))


def test_an_edit_before_the_first_build_of_a_worktree_becomes_a_patch(linux, tmp_path):
    commit(linux.root, "worktree", "add", tmp_path / "other")
    edit(tmp_path / "other/code/scale.cu", "2.0F", "9.0F")
    assert list(save(tmp_path / "other").saved) == ["code/scale.cu"]


def test_an_edit_to_a_generators_committed_output_becomes_a_patch(root):
    edit(root / "gen.py", 'os.mkdir("gen")', 'os.makedirs("gen", exist_ok=True)')
    commit(root)
    shutil.rmtree(root / ".cubuild")
    edit(root / "gen/a.cu", "launch", "mine")
    assert list(save(root).saved) == ["gen/a.cu"]
    assert "+mine" in (root / "patches/gen/a.cu.patch").read_text()


@pytest.mark.parametrize("step", [save, Planned])
def test_a_checkout_of_a_generators_output_is_no_edit(root, step):
    commit(root, "checkout", "-b", "other")
    model(root, a=CODE.replace("launch", "start"), b="b\n")
    Planned(root)
    commit(root, "checkout", "main")
    step(root)
    assert (root / "gen/a.cu").read_text() == CODE and not (root / "patches").exists()


def on_a_branch_with_a_patch(root, folder, make_edit):
    """Save an edit to ignored code on another branch, then go back."""
    write(root, {".git/info/exclude": f"{folder}/\n"})
    commit(root, "checkout", "-b", "other")
    make_edit()
    save(root)
    commit(root, "checkout", "main")


def test_a_rule_that_ignores_generated_code_does_not_ignore_its_patches(root):
    on_a_branch_with_a_patch(root, "gen", lambda: edit(root / "gen/a.cu", "launch", "mine"))
    Planned(root)
    assert (root / "gen/a.cu").read_text() == CODE
    assert b"+mine" in git(root, "show", "other:patches/gen/a.cu.patch").stdout


@pytest.mark.parametrize("by_matlab", [False, True])
def test_patch_saves_no_other_branchs_edit_and_its_remedy_works(root, by_matlab):
    file, old = root / "gen/a.cu", "launch"
    if by_matlab:
        file, old = Matlab(root := root / "project", "linux", dates=True).source, "2.0F"
    generated = file.read_bytes()
    on_a_branch_with_a_patch(root, file.parent.name, lambda: edit(file, old, "theirs"))
    file.write_bytes(file.read_bytes() + b"mine\n")
    with pytest.raises(FailedError, match="--discard"):
        save(root)
    save(root, file, discard=True)
    assert file.read_bytes() == generated and "mine" in saved_texts(root)


@pytest.mark.parametrize("code", [CODE, f"{CODE}eight\n"])
def test_a_saved_edit_survives_a_run_of_the_generator_by_hand(root, code):
    edit(root / "gen/a.cu", "launch", "mine")
    save(root)
    model(root, a=code, b="b\n")
    write(root, {"gen/a.cu": code})
    Planned(root)
    assert (root / "gen/a.cu").read_text() == code.replace("launch", "mine")
    assert not save(root).saved


@pytest.mark.parametrize("builds_first", [False, True])
def test_a_run_of_the_generator_by_hand_is_no_edit(root, builds_first):
    model(root, a=f"{CODE}eight\n", b="b\n")
    write(root, {"gen/a.cu": f"{CODE}eight\n"})
    if builds_first:
        Planned(root)
    assert not save(root).saved


def test_an_edit_after_a_run_by_hand_is_saved_without_the_generators_change(root):
    code = CODE.replace("launch", "newer")
    model(root, a=code, b="b\n")
    write(root, {"gen/a.cu": f"{code}mine\n"})
    Planned(root)
    save(root)
    model(root, a=CODE, b="b\n")
    Planned(root)
    assert (root / "gen/a.cu").read_text() == f"{CODE}mine\n"


def test_a_saved_edit_can_be_removed_while_the_generator_is_due(root):
    edit(root / "gen/a.cu", "launch", "mine")
    save(root)
    edit(root / "gen/a.cu", "mine", "launch")
    model(root, a=f"{CODE}eight\n", b="b\n")
    assert save(root).removed == ("gen/a.cu",)


def test_an_edit_in_place_of_the_saved_one_stops_the_generator(root):
    edit(root / "gen/a.cu", "launch", "mine")
    save(root)
    write(root, {"gen/a.cu": f"{CODE}another\n"})
    model(root, a=f"zero\n{CODE}")
    with pytest.raises(FailedError, match="would undo the hand edit"):
        Planned(root)
    assert (root / "gen/a.cu").read_text() == f"{CODE}another\n"


def test_an_unsaved_edit_that_a_run_by_hand_removes_is_backed_up(root):
    edit(root / "gen/a.cu", "launch", "mine")
    Planned(root)
    write(root, {"gen/a.cu": f"{CODE}eight\n"})
    Planned(root)
    assert "mine" in saved_texts(root)


def test_an_edit_is_not_carried_into_code_that_git_restores_from_another_branch(linux):
    commit(linux.root, "checkout", "-b", "other")
    linux.generate("2.0F", "3.0F")
    commit(linux.root, "checkout", "main")
    linux.add_sync()
    Planned(linux.root)
    git(linux.root, "restore", "--source=other", "code")
    with pytest.raises(FailedError, match="Git or MATLAB"):
        Planned(linux.root)


def test_with_no_dates_cubuild_asks_who_wrote_a_file(tmp_path):
    matlab = Matlab(tmp_path, "linux", dates=False)
    matlab.add_sync()
    assert "--regenerated" in Planned(tmp_path).said
    matlab.generate("2.0F", "3.0F")
    with pytest.raises(FailedError, match=r"(?s)no date.*--regenerated"):
        Planned(tmp_path)
    patch(tmp_path, [], False, Settings(), regenerated=True)
    for factor in ("3.0F", "4.0F"):
        assert all(word in matlab.source.read_text() for word in (factor, "sync()"))
        matlab.generate("2.0F", "4.0F")
        Planned(tmp_path)


@pytest.mark.parametrize("status", [0, 3])
def test_a_file_saved_during_a_run_is_backed_up(root, status):
    model(root, status, a=CODE, glue="an hour of work")  # the same as a save from an editor
    with suppress(FailedError):
        Planned(root)
    model(root, a=CODE)
    Planned(root)
    assert "an hour of work" in saved_texts(root)


TOOLS = {
    "tools/__init__.py": "",
    "tools/__main__.py": "from . import gen\n",
    "tools/gen.py": "import helper, os\nos.system('printf x >> runs; echo > a.cu')\n"
    "open(os.path.join('data', 'model.json'))\n",
    "helper.py": "",
    "data/model.json": "",
    "my gen.sh": "#!/bin/sh\n. ./common.sh\nprintf x >> runs; echo > a.cu\n",
    "common.sh": "",
    "Makefile": "all:\n\tsh 'my gen.sh'\n",
}


@pytest.mark.parametrize(
    ("run", "changed"),
    [
        ("[sh, my gen.sh]", "my gen.sh"),
        ("[./my gen.sh]", "common.sh"),
        ("""[sh, -c, "true && sh 'my gen.sh' <helper.py"]""", "helper.py"),
        ("[sh, my gen.sh, --model=data/model.json]", "data/model.json"),
        ("[sh, my gen.sh, data]", "data/model.json"),
        ("[make]", "common.sh"),
        *((f"[{sys.executable}, -S, -m, tools]", file) for file in list(TOOLS)[:5]),
    ],
)
def test_files_that_a_generator_names_are_implicit_inputs(tmp_path, run, changed):
    project = re.sub(r"code: .*", f"code:\n    run: {run}\n    outputs: a.cu", PROJECT)
    write(tmp_path, {**TOOLS, "cubuild.yaml": project.replace("gen/*", "a")})
    (tmp_path / "my gen.sh").chmod(0o755)
    Planned(tmp_path)
    assert str(tmp_path / changed) in Planned(tmp_path).watched
    assert runs(tmp_path) == 1
    write(tmp_path, {changed: TOOLS[changed] + "# more\n"})
    for _ in range(2):
        Planned(tmp_path)
    assert runs(tmp_path) == 2


def test_a_scripts_mode_is_an_input(root):
    (root / "gen.py").chmod(0o755)
    Planned(root)
    assert runs(root) == 2


@pytest.mark.parametrize("has_records", [True, False])
def test_the_edits_of_the_first_release_are_kept(tmp_path, has_records):
    files = json.loads((Path(__file__).parents[2] / "released/edits.json").read_text())
    write(tmp_path, {path: text.encode() for path, text in files.items()})
    if not has_records:
        shutil.rmtree(tmp_path / ".cubuild")
    old_patch = (tmp_path / "patches/code/f.cu.patch").read_text()
    Planned(tmp_path)
    source = tmp_path / "code/f.cu"
    text = source.read_text().replace(" - 50.0", "").replace(" + 7.0", "")
    source.write_text(text.replace("01-Mar", "09-Mar").replace("\n\n", "\n\n\n"), newline="")
    if has_records:
        edit(
            source,
            "y = x * 2.0;\n  return y;\n}\n\n\ndouble b",
            "y = x * 3.0;\n  return y;\n}\n\n\ndouble b",
        )
        with pytest.raises(FailedError, match=r"(?s)conflict.*in steering.*50\.0"):
            Planned(tmp_path)
        assert "50.0" not in source.read_text() and "+ 7.0" in source.read_text()
        assert old_patch in saved_texts(tmp_path) and "dropped" in saved_texts(tmp_path)
    else:
        source.write_text(text.replace("01-Mar", "09-Mar").replace("//\n", "//\n//\n", 1))
        Planned(tmp_path)
        assert source.read_text().index("50.0") < source.read_text().index("brake")
        assert list(save(tmp_path).saved) == ["code/f.cu"]
        assert "@@ in steering" in (tmp_path / "patches/code/f.cu.patch").read_text()


def test_a_generators_output_is_captured_in_bounded_memory(root, monkeypatch):
    monkeypatch.setattr("cubuild.util.capture.CAPTURE_LIMIT", 100)
    chatter = 'print("first", "x" * 10**6, flush=True); print("last", file=sys.stderr)'
    edit(root / "gen.py", 'os.mkdir("gen")', f'os.mkdir("gen"); {chatter}')
    said = Planned(root).said
    assert "first" in said and "last" in said and len(said) < 1000


@pytest.mark.parametrize("keep_old", [True, False])
def test_an_edit_follows_a_folder_that_is_moved_or_copied_before_it_is_seen(linux, keep_old):
    linux.move("v2")
    if keep_old:
        shutil.copytree(linux.root / "v2", linux.root / "code")
    linux.add_sync()
    assert list(save(linux.root).saved) == ["v2/scale.cu"]
    linux.generate("2.0F", "3.0F")
    Planned(linux.root)
    assert "sync()" in linux.source.read_text()


@pytest.mark.parametrize("step", [save, Planned])
def test_an_edit_in_a_folder_that_another_replaces_is_a_conflict(linux, step):
    root = linux.root
    linux.add_sync()
    step(root)
    linux.move("v2")
    shutil.copytree(root / "v2", root / "code")
    linux.generate("2.0F", "3.0F")
    for _ in range(2):
        with pytest.raises(FailedError, match=r"patches/code/scale\.cu\.patch: conflict"):
            Planned(root)
    (root / "patches/code").rename(root / "patches/v2")
    Planned(root)
    assert all(word in linux.source.read_text() for word in ("3.0F", "sync()"))


def test_an_edit_that_removes_the_date_survives_matlab(linux):
    generated = linux.source.read_bytes()
    linux.add_sync()
    linux.source.write_bytes(re.sub(rb".*enerated on.*\n", b"", linux.source.read_bytes()))
    save(linux.root)
    linux.source.write_bytes(re.sub(rb"(enerated on.*)", rb"\1 PM", generated))
    Planned(linux.root)
    assert "sync()" in linux.source.read_text()


@pytest.mark.parametrize("step", [save, Planned])
def test_an_added_header_comes_back_when_matlab_empties_the_folder(linux, step):
    write(linux.root, {"code/mine.h": "#define MINE 1\n"})
    linux.source.write_bytes(linux.source.read_bytes() + b'#include "mine.h"\n')
    step(linux.root)
    shutil.rmtree(linux.root / "code")
    linux.generate("2.0F", "3.0F")
    Planned(linux.root)
    assert (linux.root / "code/mine.h").read_text() == "#define MINE 1\n"
    assert not save(linux.root).saved


def test_a_listed_source_among_generated_code_gets_a_backup_and_no_patch(linux):
    files = {"code/mine.cpp": '#include "mine.h"\n', "code/mine.h": "#define MINE 1\n"}
    sources = "gpu_coder: code\n    sources: [code/m*.cpp, main.cpp]"
    edit(linux.root / "cubuild.yaml", "gpu_coder: code", sources)
    write(linux.root, {**files, "main.cpp": ""})
    assert not save(linux.root).saved
    assert not save(linux.root, discard=True).discarded
    (linux.root / "code/mine.cpp").rename(linux.root / "code/moved.cpp")
    assert not Planned(linux.root).said
    shutil.rmtree(linux.root / "code")
    linux.generate()
    edit(linux.root / "cubuild.yaml", "code/m*.cpp, ", "")
    assert "code/moved.cpp is gone" in Planned(linux.root).said
    assert all(text in saved_texts(linux.root) for text in files.values())
    assert not list(linux.root.glob("code/m*.*"))


def test_an_edit_to_a_header_that_no_generated_source_includes_is_kept(linux):
    def generate_header():
        banner = linux.source.read_text().partition("#include")[0]
        write(linux.root, {"code/scale_limits.h": f"{banner}#define GAIN 1\n"})

    generate_header()
    Planned(linux.root)
    edit(linux.root / "code/scale_limits.h", "GAIN 1", "GAIN 2")
    Planned(linux.root)
    linux.generate()
    generate_header()
    Planned(linux.root)
    assert "GAIN 2" in (linux.root / "code/scale_limits.h").read_text()


def test_patch_applies_no_patch_that_a_checkout_left_behind(root):
    commit(root, "checkout", "-b", "experiment")
    edit(root / "gen/a.cu", "launch", "mine")
    edit(root / "gen/b.cu", "b", "mine")
    save(root)
    git(root, "commit", "-am", "try")
    git(root, "checkout", "main")
    with pytest.raises(FailedError, match=r"(?s)a\.cu.*another branch.*b\.cu"):
        save(root)
    with pytest.raises(FailedError, match=r"^Git has replaced gen/b\.cu"):
        save(root, "gen/a.cu", discard=True)
    assert list(save(root, "gen/b.cu", discard=True).discarded) == ["gen/b.cu"]
    Planned(root)
    assert not any("mine" in each.read_text() for each in root.glob("gen/*"))


def test_an_unrelated_edit_resolves_no_conflict_unless_the_file_is_named(linux):
    linux.add_sync()
    save(linux.root)
    linux.generate("(gpu);", "(other);")
    with pytest.raises(FailedError, match="conflict"):
        Planned(linux.root)
    linux.source.write_bytes(b"int mine;\n" + linux.source.read_bytes())
    with pytest.raises(FailedError, match=r"(?s)conflict.*sync"):
        save(linux.root)
    assert save(linux.root, "code/scale.cu").saved
    Planned(linux.root)


def test_an_added_header_stays_on_its_branch(linux):
    commit(linux.root, "checkout", "-b", "experiment")
    write(linux.root, {"code/mine.h": "#define MINE 1\n"})
    linux.source.write_bytes(linux.source.read_bytes() + b'#include "mine.h"\n')
    Planned(linux.root)
    commit(linux.root, "checkout", "main")
    linux.generate("2.0F", "3.0F")
    Planned(linux.root)
    assert not (linux.root / "code/mine.h").exists()
    assert "#define MINE" in saved_texts(linux.root)


@pytest.mark.parametrize("has_git", [False, True])
def test_an_edit_made_before_new_code_was_seen_is_backed_up_when_it_goes(matlab, has_git):
    root = matlab.root
    matlab.generate()
    matlab.add_sync()
    if has_git:
        commit(root)
    Planned(root)
    matlab.generate()
    said = Planned(root).said
    backup = re.search(r"cannot tell.*copy the edit from (\S+)", said)[1]
    assert "sync()" in (root / backup).read_text()
    assert not Planned(root).said


@pytest.mark.parametrize("is_seen_first", [False, True])
def test_an_edit_in_a_file_that_matlab_drops_is_backed_up(linux, is_seen_first):
    helper = linux.root / "code/helper.h"
    helper.write_text("// MathWorks\n" + ("" if is_seen_first else "int mine;\n"))
    linux.generate('#include "scale.h"', '#include "scale.h"\n#include "helper.h"')
    Planned(linux.root)
    helper.write_text("// MathWorks\nint mine;\n")
    Planned(linux.root)
    helper.unlink()
    linux.generate()
    assert "helper.h" in Planned(linux.root).said
    assert "int mine;" in saved_texts(linux.root)


def pull(root, files, **outputs):
    """Pull a commit that was made in a clone, with a model that writes `outputs`."""
    commit(root, "clone", ".", ".git/clone")
    clone = write(root / ".git/clone", files)
    model(clone, **{"a": CODE, "b": "b\n", **outputs})
    commit(clone)
    git(root, "pull", "--ff-only", clone)


@pytest.mark.parametrize("code", [CODE, f"zero\n{CODE}"])
def test_pulled_output_is_no_edit_even_with_another_date(root, code):
    model(root, a=f"// Generated on Monday\n{CODE}", b="b\n")
    Planned(root)
    pull(root, {"gen/a.cu": f"// Generated on Friday\n{code}"}, a=f"// Generated on Monday\n{code}")
    assert "gen/a.cu" not in Planned(root).said
    assert not save(root).saved and not saved_texts(root)
    assert not git(root, "status", "--porcelain").stdout


def test_other_comments_in_pulled_output_stop_nothing(root):
    pull(root, {"gen/a.cu": f"/* made in\n   /home/me */\n{CODE}"})
    Planned(root)
    assert not git(root, "status", "--porcelain").stdout
    model(root, a=f"zero\n{CODE}")
    Planned(root)
    assert "/home/me" in saved_texts(root)


@pytest.mark.parametrize("keep", [True, False])
@pytest.mark.parametrize("code", [CODE, f"zero\n{CODE}"])
def test_pulled_output_that_the_generator_does_not_write_stops_the_build(root, code, keep):
    theirs = code.replace("launch", "theirs")
    pull(root, {"gen/a.cu": theirs}, a=code)
    choices = r"(?s)cannot tell.*\+theirs.*patch gen/a\.cu.*--discard gen/a\.cu"
    for attempt in (save, Planned, Planned):
        with pytest.raises(FailedError, match=choices):
            attempt(root)
    assert not git(root, "status", "--porcelain").stdout
    git(root, "checkout", "HEAD~")
    Planned(root)
    git(root, "checkout", "main")
    with pytest.raises(FailedError, match=choices):
        Planned(root)
    save(root, "gen/a.cu", discard=not keep)
    Planned(root)
    assert (root / "gen/a.cu").read_text() == (theirs if keep else code)
    assert (root / "patches").exists() == keep


@pytest.mark.parametrize("command", ["reset --hard", "restore gen", "rm -rf gen"])
def test_a_seen_edit_that_leaves_a_generators_output_is_backed_up(root, command):
    commit(root)
    edit(root / "gen/a.cu", "launch", "mine")
    Planned(root)
    git(root, *command.split())
    assert "has left gen/a.cu" in Planned(root).said
    assert "mine" in saved_texts(root) and not Planned(root).said


def test_an_edit_that_git_restored_before_matlab_ran_does_not_come_back_unasked(linux):
    commit(linux.root)
    linux.add_sync()
    Planned(linux.root)
    git(linux.root, "restore", "code/scale.cu")
    linux.generate()
    with pytest.raises(FailedError, match="either Git or MATLAB"):
        Planned(linux.root)
    assert "sync()" not in linux.source.read_text()


@pytest.mark.parametrize("how", ["discard", "delete"])
def test_dropping_a_patch_keeps_what_the_generator_now_writes(root, how):
    fixed = CODE.replace("launch", "fixed")
    edit(root / "gen/a.cu", "launch", "fixed")
    save(root)
    model(root, a=fixed)
    Planned(root)
    if how == "discard":
        save(root, "gen/a.cu", discard=True)
    else:
        (root / "patches/gen/a.cu.patch").unlink()
    Planned(root)
    assert (root / "gen/a.cu").read_text() == fixed


@pytest.mark.parametrize("link", ["mkdir gen/sub; ln -sr own/x.h gen/sub", "ln -sr own gen/sub"])
def test_no_file_is_restored_through_a_link_that_the_run_made(root, link):
    write(root, {"gen/sub/x.h": "among the outputs", "own/x.h": "outside"})
    edit(root / "gen.py", 'os.mkdir("gen")', f'os.system("rm -r gen; mkdir gen; {link}")')
    Planned(root)
    assert (root / "own/x.h").read_text() == "outside"
    assert [p.read_text() for p in root.glob(".cubuild/saved/*/gen/sub/x.h")] == [
        "among the outputs"
    ]


def test_an_edit_under_outputs_that_were_renamed_can_be_discarded(root):
    edit(root / "gen/a.cu", "launch", "edited")
    write(root, {"gen.py": GENERATOR.replace('"gen', '"out')})
    write(root, {"cubuild.yaml": PROJECT.replace("gen}", "out}").replace("gen/", "out/")})
    with pytest.raises(FailedError, match=r"would undo the hand edit in gen/a\.cu"):
        Planned(root)
    assert (
        "edited" in (root / save(root, "gen/a.cu", discard=True).discarded["gen/a.cu"]).read_text()
    )
    assert Planned(root).sources("p") == {"a.cu", "b.cu"}


def test_adding_places_to_a_patch_saves_no_unclear_change(root):
    edit(root / "gen/a.cu", "launch", "mine")
    file = root / save(root).saved["gen/a.cu"]
    file.write_text(text := re.sub(", place .*", "", file.read_text()))
    Planned(root)
    write(root, {"gen/a.cu": f"{CODE}another\n"})
    with pytest.raises(FailedError, match="cannot tell"):
        save(root)
    assert file.read_text() == text
