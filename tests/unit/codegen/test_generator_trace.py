"""What a generator's programs are seen to use, wherever it lies and however its name is made."""

import os
import shutil
import subprocess

import pytest

from tests.helpers import run, write
from tests.rigs.planning import Planned
from tests.unit.codegen.test_generator_inputs import PYTHON, SHELL, generated, project

POOL = """
from multiprocessing import Pool
def read(name): return open(f'../models/{name}').read()
if __name__ == '__main__':
    with Pool(1) as pool: print(*pool.map(read, 'a'))
"""
ALL_MODELS = "import glob\nprint(*(open(f).read() for f in sorted(glob.glob('../models/*'))))"


def git(folder, *words):
    identity = ("-c", "user.name=a", "-c", "user.email=a@b")
    subprocess.run(["git", *identity, *words], cwd=folder, check=True, capture_output=True)


@pytest.mark.parametrize(
    ("command", "script", "changed"),
    [
        ("[sh, -c, 'sh gen.sh ../models >gen/0.cu']", "cat $1/*", "../models/a"),
        (SHELL, "cd ..; d=mod; cat ${d}els/*", "../models/b"),
        (PYTHON, ALL_MODELS, "../models/b"),
        (PYTHON, POOL, "../models/a"),
        (SHELL, "n=b; [ ! -f cfg/$n ] || cat cfg/$n", "cfg/b"),
        (SHELL, "for d in m/*; do cat $d/spec || true; done", "m/b/spec"),
        (SHELL, "n=a; cat .hidden/$n build/export/$n", ".hidden/a"),
        (SHELL, "n=a; cat .hidden/$n build/export/$n", "build/export/a"),
        (SHELL, "PYTHONPATH=$(dirname $PWD)/lib python3 -c 'import m; print(m.v)'", "../lib/m.py"),
    ],
)
def test_no_output_is_stale(tmp_path, command, script, changed):
    names = ("../models/a", "m/a/spec", "m/b/other", ".hidden/a", "build/export/a", "cfg/a")
    files = {**dict.fromkeys(names, ""), "../lib/m.py": "v = 0", "gen.sh": script, "gen.py": script}
    root = project(tmp_path / "p", files, command)
    assert "changed" not in generated(root)
    watched, file = Planned(root).watched, os.path.normpath(root / changed)
    assert {file, os.path.dirname(file)} & watched
    assert "changed" in generated(root, {changed: "v = 'changed'"})
    write(root, {"notes.md": "", "src/main.cu": "", "../other/file": "", "dist/p.zip": ""})
    assert "generating" not in Planned(root).said


def test_where_a_link_leads_is_an_input(tmp_path):
    project(tmp_path, {"gen.sh": "readlink now"}, SHELL)
    for target in ("one", "two"):
        (tmp_path / "now").unlink(missing_ok=True)
        (tmp_path / "now").symlink_to(target)
        assert generated(tmp_path) == target


def test_another_repository_and_a_tag_in_a_folder_are_inputs(tmp_path):
    root = project(tmp_path / "p", {"gen.sh": "git -C ../lib describe --tags"}, SHELL)
    git(write(tmp_path / "lib", {"a": ""}), "init")
    for tag in ("rel/1", "rel/2"):
        git(tmp_path / "lib", "commit", "--allow-empty", "-m", tag)
        git(tmp_path / "lib", "tag", tag)
        assert generated(root) == tag
    assert str(tmp_path / "lib/.git/refs/tags/rel") in Planned(root).watched


def test_the_files_that_git_lists_are_inputs(tmp_path):
    git(project(tmp_path, {"gen.sh": "git ls-files m", "m/a": ""}, SHELL), "init")
    assert generated(tmp_path) == ""
    git(tmp_path, "add", "m")
    assert generated(tmp_path) == "m/a"


@pytest.mark.parametrize(
    ("script", "name"),
    [("printenv MODE", "MODE"), ("perl -e 'print $ENV{mode}'", "mode"), ("perl show", "MODE")],
)
def test_a_variable_is_an_input_in_any_language(tmp_path, monkeypatch, script, name):
    project(tmp_path, {"gen.sh": script, "show": "%all = %ENV; print $all{MODE}"}, SHELL)
    for value in "12":
        monkeypatch.setenv(name, value)
        assert generated(tmp_path) == value


def test_a_programs_installation_counts_but_not_its_preferences(tmp_path, monkeypatch):
    home, tool = tmp_path / "home", tmp_path / "tool"
    write(tmp_path, {"home/.tool/recent": "", "tool/share/version": "1", "tool/bin/.keep": ""})
    shutil.copy(shutil.which("cat"), tool / "bin/show")
    monkeypatch.setenv("HOME", str(home))
    script = f"t={tool}; $t/bin/show $t/share/* ~/.tool/rec*; date >~/.tool/log"
    root = project(tmp_path / "p", {"gen.sh": script}, SHELL)
    assert generated(root) == "1"
    assert "generating" not in Planned(write(root, {"../home/.tool/recent": "\n"})).said
    assert generated(root, {"../tool/share/version": "22"}) == "22"


def test_programs_behave_as_they_do_untraced(tmp_path, monkeypatch):
    source = """
        #include <errno.h>
        #include <fcntl.h>
        #include <stdio.h>
        #include <sys/stat.h>
        int main(void) {
          struct stat status;
          int is_missing = open("none", O_RDONLY) == -1 && errno == ENOENT;
          fstat(open("made", O_CREAT | O_WRONLY, 0500), &status);
          printf("%d %o", is_missing, status.st_mode & 0777);
        }
    """
    monkeypatch.setenv("CUBUILD_HOME", str(tmp_path / "a home"))
    root = project(tmp_path / "p", {"gen.sh": "./tool 2>&1", "tool.c": source}, SHELL)
    run("cc", "-fsanitize=address", "tool.c", "-o", "tool", cwd=root)
    assert generated(root) == "1 500"
    assert list((tmp_path / "a home/helpers").iterdir())


def test_with_no_c_compiler_the_projects_files_still_count(tmp_path, monkeypatch):
    (tmp_path / "bin").mkdir()
    for name in ("sh", "cat"):
        (tmp_path / "bin" / name).symlink_to(shutil.which(name))
    monkeypatch.setenv("CUBUILD_HOME", str(tmp_path / "home"))
    monkeypatch.setenv("PATH", str(tmp_path / "bin"))
    root = project(tmp_path / "p", {"gen.sh": "n=a; cat data/$n", "data/a": "1"}, SHELL)
    assert generated(root) == "1"
    assert generated(root, {"data/a": "2"}) == "2"
    assert not list(tmp_path.glob("home/helpers/*"))


def test_a_users_link_among_the_outputs_stays_while_it_leads_nowhere(tmp_path):
    root = project(tmp_path, {"gen.sh": "cat model", "model": "1"}, SHELL)
    (root / "cubuild.yaml").write_text(
        (root / "cubuild.yaml")
        .read_text()
        .replace("gen/0.cu}", "gen}")
        .replace("gen/*", "gen/*.cu")
    )
    (root / "gen").mkdir()
    assert generated(root) == "1"
    (root / "gen/weights").symlink_to("/unmounted/weights")
    assert generated(root, {"model": "2"}) == "2"
    assert os.readlink(root / "gen/weights") == "/unmounted/weights"
