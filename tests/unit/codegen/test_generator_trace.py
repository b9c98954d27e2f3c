"""What a generator's programs are seen to use, wherever it lies and however its name is made."""

import os
import shutil
import sqlite3
import subprocess
import sys
from contextlib import closing

import pytest

from tests.helpers import run, write
from tests.rigs.planning import Planned
from tests.unit.codegen.test_generator_inputs import PYTHON, SHELL, generated, project
from tests.unit.codegen.test_generators import edit

POOL = """
from multiprocessing import Pool
def read(name): return open(f'../models/{name}').read()
if __name__ == '__main__':
    with Pool(1) as pool: print(*pool.map(read, 'a'))
"""
EDITOR = """
import sqlite3, sys
database = sqlite3.connect('db', isolation_level=None)
for line in sys.stdin: print(database.execute(line))
"""
OWN_ENVIRONMENT = "import subprocess\nsubprocess.run(['cat', '../mod' + 'els/a'], env={})"
SCRATCH = "t=$(mktemp -d); d=mod; m=$PWD/../${d}els; "
VALUE_TOOL = {
    "tool/main.c": 'int value(void), printf(); int main(void) { printf("%d", value()); }',
    "tool/value.c": "int value(void) { return 1; }",
}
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
        (SHELL, 'd=mod; env -i /bin/sh -c "cat ../${d}els/*"', "../models/a"),
        (SHELL, "d=mod; LD_PRELOAD=libm.so.6 cat ../${d}els/*", "../models/a"),
        (SHELL, "d=mod; unset LD_PRELOAD; cat ../${d}els/*", "../models/a"),
        (SHELL, "d=mod; ln -f ../${d}els/a .link; sort .link; rm .link", "../models/a"),
        (SHELL, SCRATCH + "ln -s $m $t/m; (cd $t; cat m/a); rm -r $t", "../models/a"),
        (SHELL, SCRATCH + "ln -s $m $t/m; ln -s m $t/n; cat $t/n/*; rm -r $t", "../models/b"),
        (SHELL, SCRATCH + "ln -s $m/a $t/a; mv $t $t.2; cat $t.2/a; rm -r $t.2", "../models/a"),
        (SHELL, SCRATCH + "ln -s $m .m; cat .m/a; ln -sfn $t .m; rm -r .m $t", "../models/a"),
        (PYTHON, OWN_ENVIRONMENT, "../models/a"),
        (SHELL, "d=mod; cat ../${d}els/*", "../models/another.type"),
        (SHELL, "d=msg; cat ../$d-packages/*", "../msg-packages/b"),
    ],
)
def test_no_output_is_stale(tmp_path, command, script, changed):
    names = ("../models/a", "m/a/spec", "m/b/other", ".hidden/a", "build/export/a", "cfg/a")
    names += ("../msg-packages/a",)
    files = {**dict.fromkeys(names, ""), "../lib/m.py": "v = 0", "gen.sh": script, "gen.py": script}
    root = project(tmp_path / "p", files, command)
    assert "changed" not in generated(root)
    watched, file = Planned(root).watched, os.path.normpath(root / changed)
    assert {file, os.path.dirname(file)} & watched
    assert "changed" in generated(root, {changed: "v = 'changed'"})
    write(root, {"notes.md": "", "src/main.cu": "", "../other/file": "", "dist/p.zip": ""})
    assert "generating" not in Planned(root).said


@pytest.mark.parametrize(
    ("statement", "new", "unrelated"),
    [
        ("m = importlib.import_module(f'boards.{name}')", "boards/orin.py", "other.py"),
        ("m = __import__(name)", "orin/__init__.py", "src/main.cu"),
        ("sys.path += ['../l' + 'ib']; import base, orin as m", "../lib/orin.py", "other.py"),
    ],
)
def test_a_module_that_was_sought_counts_once_it_appears(tmp_path, statement, new, unrelated):
    script = "import importlib, sys\nimport boards.default as m\nname = 'or' + 'in'\n"
    script += f"try: {statement}\nexcept ImportError: pass\nprint(m.v)"
    files = {"gen.py": script, "boards/default.py": "v = 1", "../lib/base.py": ""}
    assert generated(root := project(tmp_path / "p", files, PYTHON)) == "1"
    assert "generating" not in Planned(write(root, {unrelated: ""})).said
    assert generated(root, {new: "v = 2"}) == "2"


@pytest.mark.parametrize(
    ("test", "counts"), [("", True), ("! -name README", True), ("-name '*.png'", False)]
)
def test_a_search_that_picks_no_type_finds_any_in_any_folder(tmp_path, test, counts):
    script = f"d=ass; find ../${{d}}ets -type f {test} -exec cat {{}} +"
    files = {"gen.sh": script, "../assets/icons/16/a.png": "1"}
    files |= {"../assets/icons/README": ""} if test else {}
    assert generated(root := project(tmp_path / "p", files, SHELL)) == "1"
    assert ("generating" in Planned(write(root, {"../assets/icons/a.theme": "1"})).said) == counts
    assert generated(root, {"../assets/icons/b.png": "1"}) == "1" * (2 + counts)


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


def test_a_tool_on_the_path_counts_with_its_folders_and_variables(tmp_path, monkeypatch):
    script = '#!/bin/sh\nprintf %s "$mode"; cat "${0%/*}"/parts/*'
    write(tmp_path / "tools", {"emit": script, "parts/a": "a"})
    (tmp_path / "tools/emit").chmod(0o755)
    monkeypatch.setenv("PATH", f"{tmp_path}/tools:{os.environ['PATH']}")
    root = project(tmp_path / "p", {"gen.sh": "emit"}, SHELL)
    assert generated(root) == "a"
    assert generated(root, {"../tools/parts/b": "b"}) == "ab"
    (tmp_path / "tools/parts/a").unlink()
    assert generated(root) == "b"
    monkeypatch.setenv("mode", "fast ")
    assert generated(root) == "fast b"
    assert "generating" not in Planned(write(root, {"../tools/other": ""})).said


def test_a_programs_libraries_and_variables_are_inputs(tmp_path, monkeypatch):
    tool = write(tmp_path, VALUE_TOOL) / "tool"
    build_library = ("cc", "-shared", "-fPIC", "value.c", "-o", "libvalue.so")
    run(*build_library, cwd=tool)
    run("cc", "main.c", "-L.", "-lvalue", f"-Wl,-rpath,{tool}", "-o", "emit", cwd=tool)
    root = project(tmp_path / "p", {"gen.sh": "../tool/emit"}, SHELL)
    assert generated(root) == "1"
    source = '#include <stdlib.h>\nint value(void) { return getenv("mode") ? 3 : 2; }'
    run(*build_library, cwd=write(tool, {"value.c": source}))
    assert generated(root) == "2"
    monkeypatch.setenv("mode", "")
    assert generated(root) == "3"


def test_the_sources_of_a_tool_that_was_built_by_hand_are_inputs(tmp_path):
    files = {**VALUE_TOOL, "tool/Makefile": "main: value.o main.o"}
    project(tmp_path, {**files, "gen.sh": "make -sC tool; tool/main"}, SHELL)
    for name in VALUE_TOOL:
        os.utime(tmp_path / name, (1, 1))
    run("make", "-C", tmp_path / "tool")
    os.utime(tmp_path / "tool/value.o", (2, 2))
    assert generated(tmp_path) == "1"
    os.utime(tmp_path / "tool/main", (3, 3))
    assert generated(tmp_path, {"tool/value.c": "int value(void) { return 2; }"}) == "2"


def test_a_size_is_an_input_of_a_script_that_asks_for_sizes(tmp_path):
    project(tmp_path, {"gen.sh": "d=f; find ${d}w -type f -printf %s", "fw/a.bin": "a"}, SHELL)
    assert generated(tmp_path) == "1"
    assert generated(tmp_path, {"fw/a.bin": "abc"}) == "3"


def test_a_change_that_is_still_in_a_databases_log_counts(tmp_path):
    script = (
        "import sqlite3\nprint(*sqlite3.connect('../db').execute('select x from t').fetchone())"
    )
    root = project(tmp_path / "p", {"gen.py": script}, PYTHON)
    with closing(sqlite3.connect(tmp_path / "db", isolation_level=None)) as database:
        database.executescript("pragma journal_mode=wal; create table t as select 1 as x")
    assert generated(root) == "1"
    # In this process, closing any descriptor of the file would drop the editor's locks.
    pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE, "text": True}
    with subprocess.Popen([sys.executable, "-uc", EDITOR], cwd=tmp_path, **pipes) as editor:
        for value in "23":
            print(f"update t set x = {value}", file=editor.stdin, flush=True)
            editor.stdout.readline()
            Planned(root)
            assert generated(root) == value


@pytest.mark.parametrize("ref", ["origin/api", "origin"])
def test_a_branch_that_git_was_asked_about_is_an_input(tmp_path, ref):
    origin = write(tmp_path / "origin", {"v": "0"})
    for words in (
        ("init", "-b", "api"),
        ("add", "v"),
        ("commit", "-m", "0"),
        ("clone", ".", "../c"),
    ):
        git(origin, *words)
    root = project(tmp_path / "p", {"gen.sh": f"git -C ../c show {ref}:v"}, SHELL)
    for value in "12":
        git(write(origin, {"v": value}), "commit", "-am", value)
        git(tmp_path / "c", "fetch")
        assert generated(root) == value
    assert str(tmp_path / "c/.git/refs/remotes/origin") in Planned(root).watched
    git(tmp_path / "c", "branch", "other")
    assert "generating" not in Planned(root).said


def test_a_link_on_the_way_to_a_program_or_a_library_counts(tmp_path):
    tool = write(tmp_path, VALUE_TOOL) / "tool"
    for value in "12":
        shared = ("-shared", "-fPIC", "-Wl,-soname,libv.so", "-o", f"libv.so.{value}")
        write(tool, {"value.c": f"int value(void) {{ return {value}; }}"})
        run("cc", *shared, "value.c", cwd=tool)
    (tool / "libv.so").symlink_to("libv.so.1")
    write(tmp_path, {"old/bin/.keep": "", "new/bin/.keep": ""})
    run("cc", "main.c", "-L.", "-lv", f"-Wl,-rpath,{tool}", "-o", "../old/bin/emit", cwd=tool)
    run("cc", "main.c", "value.c", "-Dprintf=puts", "-o", "../new/bin/emit", cwd=tool)
    (tmp_path / "current").symlink_to("old")
    root = project(tmp_path / "p", {"gen.sh": "d=../cur; ${d}rent/bin/emit"}, SHELL)
    assert generated(root) == "1"
    run("ln", "-sfn", "libv.so.2", tool / "libv.so")
    assert generated(root) == "2"
    run("ln", "-sfn", "new", tmp_path / "current")
    assert generated(root) == "%d"


def test_a_search_path_of_an_interpreter_is_an_input(tmp_path, monkeypatch):
    root = project(tmp_path / "p", {"gen.sh": "perl -MM -e1"}, SHELL)
    for value in "12":
        monkeypatch.setenv("PERL5LIB", str(write(tmp_path / value, {"M.pm": f"print {value};"})))
        assert generated(root) == value


def test_an_optional_program_or_package_counts_once_it_is_installed(tmp_path, monkeypatch):
    run(sys.executable, "-m", "venv", "--without-pip", tmp_path / "venv")
    monkeypatch.setenv("PATH", f"{tmp_path}/venv/bin:{os.environ['PATH']}")
    script = "exec 2>/dev/null; optional || python -c 'import optional' || echo neither"
    root = project(tmp_path / "p", {"gen.sh": script}, SHELL)
    assert generated(root) == "neither"
    write(next(tmp_path.glob("venv/lib/*/site-packages")), {"optional.py": "print('package')"})
    assert generated(root) == "package"
    (write(tmp_path / "venv/bin", {"optional": "echo program"}) / "optional").chmod(0o755)
    assert generated(root) == "program"


def test_a_file_that_needed_no_copy_is_an_input(tmp_path):
    files = {"gen.sh": "d=mod; cp -u ../${d}els/a .; cat a", "a": "1", "../models/a": "1"}
    root = project(tmp_path / "p", files, SHELL)
    os.utime(tmp_path / "models/a", (1, 1))
    os.utime(root / "a", (2, 2))
    assert generated(root) == "1"
    assert generated(root, {"../models/a": "2"}) == "2"


def test_a_search_of_the_project_ignores_what_builds_make(tmp_path):
    files = {"gen.sh": "find . -name '*.coef' -exec cat {} +", "m/a.coef": "1", "build/a/b": ""}
    assert generated(project(tmp_path, files, SHELL)) == "1"
    assert "generating" not in Planned(write(tmp_path, {"build/new/bin/p": ""})).said
    assert generated(tmp_path, {"m/b.coef": "1"}) == "11"


def test_an_untracked_file_counts_for_a_script_that_asks_for_gits_status(tmp_path):
    files = {"gen.sh": "git status --porcelain", ".gitignore": "build\ngen"}
    for words in (("init",), ("add", "."), ("commit", "-m", "a")):
        git(project(tmp_path, files, SHELL), *words)
    assert generated(tmp_path) == ""
    assert generated(tmp_path, {"new.h": ""}) == "?? new.h"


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
    script = "ASAN_OPTIONS=detect_leaks=0 ./tool 2>&1"
    monkeypatch.setenv("CUBUILD_HOME", str(tmp_path / "a home"))
    root = project(tmp_path / "p", {"gen.sh": script, "tool.c": source}, SHELL)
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
    assert "runs in every build" in Planned(root).said
    edit(root / "cubuild.yaml", "outputs:", "inputs: gen.sh, outputs:")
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


@pytest.mark.parametrize(
    ("command", "script"),
    [
        (SHELL, "echo op_*.c"),
        (PYTHON, "import glob\nprint(*sorted(glob.glob('op_*.c')))"),
        (PYTHON, "import os\nprint(*sorted(n for n in os.listdir() if n.endswith('.c')))"),
    ],
)
def test_the_names_of_sources_beside_the_script_are_inputs(tmp_path, command, script):
    project(tmp_path, {"gen.sh": script, "gen.py": script, "op_a.c": ""}, command)
    assert generated(tmp_path) == "op_a.c"
    assert generated(tmp_path, {"op_b.c": ""}) == "op_a.c op_b.c"
    assert "generating" not in Planned(write(tmp_path, {"notes.md": ""})).said


@pytest.mark.parametrize("question", ["status --porcelain -uno", "diff HEAD"])
def test_which_files_git_sees_changed_is_an_input(tmp_path, question):
    git(project(tmp_path, {"gen.sh": f"git {question}", "one": "", "two": ""}, SHELL), "init")
    git(tmp_path, "add", "one", "two")
    git(tmp_path, "commit", "-m", "first")
    assert "two" not in generated(tmp_path, {"one": "1"})
    assert "two" in generated(tmp_path, {"two": "2"})


def test_a_commit_that_a_library_reads_is_an_input(tmp_path):
    script = "import pathlib\ngit = pathlib.Path('.' + 'git')\n"
    script += "print((git / (git / 'HEAD').read_text().split()[1]).read_text())"
    git(project(tmp_path, {"gen.py": script}, PYTHON), "init")
    for message in ("first", "second"):
        git(tmp_path, "commit", "--allow-empty", "-m", message)
        assert generated(tmp_path) == run("git", "rev-parse", "HEAD", cwd=tmp_path).stdout.strip()


@pytest.mark.parametrize(
    ("command", "script", "new"),
    [
        (SHELL, "echo op_*/", "op_b/file"),
        (SHELL, "ls | grep ^op_", "op_b"),
        (SHELL, "find . -name 'op_*.c'", "new/op_b.c"),
        (PYTHON, "import os\nprint([n for n in os.listdir() if n.startswith('op_')])", "op_b"),
        (SHELL, "echo *.[ct]sv", "op_b.csv"),
        (PYTHON, "import os\nprint([n for n in os.listdir('./') if n.endswith('b.c')])", "op_b.c"),
        (PYTHON, "import glob\nprint(glob.glob(open('picks.txt').read()))", "op_b.ptx"),
        (PYTHON, "import glob\nprint(glob.glob('../op_*'))", "../op_b"),
        (SHELL, 'n=b; f=cfg/$n; if [ -s "$f" ]; then cat "$f"; fi', "cfg/b"),
    ],
)
def test_other_ways_to_pick_files(tmp_path, command, script, new):
    files = {
        "gen.sh": script,
        "gen.py": script,
        "op_a/op_a.c": "",
        "cfg/b": "",
        "picks.txt": "*.ptx",
    }
    root = project(tmp_path / "project", files, command)
    assert "op_b" not in generated(root)
    assert "op_b" in generated(root, {new: "op_b"})


@pytest.mark.parametrize("name", ["MAKE_FP16", "TERM_COUNT"])
def test_a_variable_that_only_starts_like_one_of_the_session_counts(tmp_path, monkeypatch, name):
    project(tmp_path, {"gen.sh": f"echo ${name}"}, SHELL)
    for value in "12":
        monkeypatch.setenv(name, value)
        assert generated(tmp_path) == value


@pytest.mark.parametrize(
    ("question", "change"),
    [
        ("tag", "tag new other"),
        ("config remote.origin.url || true", "remote add origin new"),
        ("rev-parse --abbrev-ref @", "checkout -b new"),
    ],
)
def test_other_answers_of_git(tmp_path, question, change):
    git(project(tmp_path, {"gen.sh": f"git {question}"}, SHELL), "init", "-b", "other")
    git(tmp_path, "commit", "--allow-empty", "-m", "first")
    git(tmp_path, "checkout", "--orphan", "main")
    git(tmp_path, "commit", "--allow-empty", "-m", "second")
    assert "new" not in generated(tmp_path)
    git(tmp_path, *change.split())
    assert "new" in generated(tmp_path)


def test_an_edit_to_its_own_output_does_not_change_what_git_told_a_generator(tmp_path):
    git(project(tmp_path, {"gen.sh": "git status -s -uno | head -c 1", "one": ""}, SHELL), "init")
    generated(tmp_path)
    git(tmp_path, "add", "one", "gen")
    git(tmp_path, "commit", "-m", "first")
    generated(tmp_path, {"one": "1"})
    assert generated(tmp_path, {"gen/0.cu": "mine"}) == "mine"


def test_a_variable_from_a_filtered_copy_of_the_environment(tmp_path, monkeypatch):
    script = "import os\nd = os.environ.copy()\nprint([d[n] for n in d if n.startswith('op_')])"
    project(tmp_path, {"gen.py": script}, PYTHON)
    for value in "12":
        monkeypatch.setenv("op_size", value)
        assert value in generated(tmp_path)


def test_text_that_only_resembles_a_search_reruns_nothing(tmp_path, monkeypatch):
    script = "import json, os\nenv = os.environ.copy()\nprint({}.items(), 'in float* buffers')"
    generated(project(tmp_path, {"gen.py": script}, PYTHON))
    monkeypatch.setenv("unrelated", "1")
    assert "generating" not in Planned(write(tmp_path, {"result.txt": ""})).said


@pytest.mark.parametrize("folder", ["home/.cache/models", "temporary/export"])
def test_an_input_counts_although_the_run_writes_beside_it(tmp_path, monkeypatch, folder):
    monkeypatch.setenv("HOME", str(tmp_path / "home"))
    monkeypatch.setattr("tempfile.tempdir", str(tmp_path / "temporary"))
    write(tmp_path, {f"{folder}/net": "1", "temporary/other": ""})
    script = f"d={tmp_path}/{folder[:-1]}; d=${{d}}{folder[-1]}; date >$d/lock; cat $d/net"
    root = project(tmp_path / "p", {"gen.sh": script}, SHELL)
    assert generated(root) == "1"
    assert generated(root, {f"../{folder}/net": "22"}) == "22"


@pytest.mark.parametrize(
    ("name", "value", "script", "expected"),
    [
        ("TZ", "UTC-3", "date -d @0 +%H", "03"),
        ("CFLAGS", "-DN=2", "echo 'a: ; @echo $(LINK.c)' | make -sf -", "cc -DN=2"),
        ("KGEN_SM", "87", f"cd ../site-packages; {sys.executable} -m kgen", "87"),
    ],
)
def test_an_installed_programs_variables_count(
    tmp_path, monkeypatch, name, value, script, expected
):
    write(tmp_path, {"site-packages/kgen.py": "import os; print(os.environ.get('KGEN_SM'))"})
    root = project(tmp_path / "p", {"gen.sh": script}, SHELL)
    assert generated(root) != expected
    monkeypatch.setenv("LANGUAGE", "de")
    monkeypatch.setenv("PYTHONIOENCODING", "utf-8")
    assert "generating" not in Planned(root).said
    monkeypatch.setenv(name, value)
    assert generated(root) == expected


def test_any_question_about_the_commit_counts(tmp_path):
    script = "git name-rev --name-only @; git rev-list --count @"
    origin = project(tmp_path / "origin", {"gen.sh": script, ".gitignore": "gen"}, SHELL)
    for words in (("init", "-b", "a"), ("add", "."), *[("commit", "--allow-empty", "-mx")] * 2):
        git(origin, *words)
    git(tmp_path, "clone", "--depth=1", origin.as_uri(), root := tmp_path / "p")
    assert generated(root) == "a\n1"
    git(root, "fetch", "--unshallow")
    assert generated(root) == "a\n2"
    assert generated(root, {"gen.sh": "git name-rev --name-only @"}) == "a"
    git(root, "branch", "-m", "b")
    assert generated(root) == "b"


def test_a_version_managers_scripts_are_not_the_users(tmp_path, monkeypatch):
    shim = '#!/bin/sh\n. "${0%/*}/../libexec/run"'
    write(tmp_path, {"m/shims/tool": shim, "m/libexec/run": "env | grep -c ^PATH="})
    (tmp_path / "m/shims/tool").chmod(0o755)
    monkeypatch.setenv("PATH", f"{tmp_path}/m/shims:{os.environ['PATH']}")
    assert generated(root := project(tmp_path / "p", {"gen.sh": "tool"}, SHELL)) == "1"
    monkeypatch.setenv("KITTY_WINDOW_ID", "2")
    assert "generating" not in Planned(root).said
