"""The files that a generator's script reads without their being listed."""

import os
import py_compile
import subprocess
import sys
import time

import pytest

from cubuild.backends.local.stamp import Stamp, encode_stamp
from cubuild.codegen.generator_inputs import files_read_by
from cubuild.util.fingerprint import fingerprint_of
from tests.helpers import write
from tests.rigs.planning import Planned

FILES = {
    "a/lib/helper.py": "",
    "a/tools/templates/kernel.j2": "",
    "a/tools/paths.py": "sys.path.append(str(Path(__file__).parents[1] / 'lib'))",
    "a/tools/plugin.py": "",
    "a/tools/sizes.cmake": "",
    "a/tools/Makefile": "",
    "a/tools/gain.m": "",
    "a/tools/+filters/blur.m": "",
    "a/tools/private/pad.m": "",
}


@pytest.mark.parametrize(
    ("script", "text", "expected"),
    [
        ("gen.py", "sys.path.insert(0, join(here, '..', 'lib'))\nimport helper", ["helper.py"]),
        ("gen.py", "import paths\nimport helper", ["helper.py", "paths.py"]),
        ("gen.py", "import helper", []),
        ("gen.sh", "# plugin.py calls what this writes\ncat sizes.cmake", ["sizes.cmake"]),
        ("gen.m", "% See also gain, plugin.py\n%#function pad", ["pad.m"]),
        ("gen.py", "Loader(here / 'templates').get_template('kernel.j2')", ["kernel.j2"]),
        ("gen.py", "importlib.import_module('plugin')", ["plugin.py"]),
        ("gen.sh", "cd a/tools/templates && render kernel.j2", ["kernel.j2"]),
        ("gen.cmake", "include(${CMAKE_CURRENT_LIST_DIR}/sizes.cmake)", ["sizes.cmake"]),
        ("gen.sh", "python3 \\\n  -m plugin", ["plugin.py"]),
        ("gen.sh", '"$MATLAB" -batch "clear; gain"', ["gain.m"]),
        ("gen.sh", "cd a/tools && make -s", ["Makefile"]),
        ("gen.sh", "# first; make sure that matlab has the gain\necho cannot make it", []),
        ("gen.py", "os.system(f'python3 plugin.py --size {n}')", ["plugin.py"]),
        ("gen.py", "subprocess.run([sys.executable, '-m', 'plugin'])", ["plugin.py"]),
        ("gen.py", "print('make sure that plugin.py ran')", []),
        ("gen.m", "y = 2*gain(filters.blur([pad(x)]));", ["blur.m", "gain.m", "pad.m"]),
    ],
)
def test_names_are_sought_where_the_script_looks(tmp_path, script, text, expected):
    write(tmp_path, {**FILES, f"a/tools/{script}": text})
    _, *found = files_read_by(tmp_path, [f"a/tools/{script}"])
    assert sorted(path.rpartition("/")[2] for path in found) == expected


def test_a_script_outside_the_project_brings_only_its_modules(tmp_path):
    write(
        tmp_path, {"tools/gen.py": "import helper\n'sed'", "tools/helper.py": "", "tools/sed": ""}
    )
    _, *found = files_read_by(tmp_path / "project", [f"{tmp_path}/tools/gen.py"])
    assert found == [f"{tmp_path}/tools/helper.py"]


def test_a_generator_that_is_compiled_brings_its_headers(tmp_path):
    write(tmp_path, {"t/gen.c": '#include "a.h"', "t/a.h": '#include "b.h"', "t/b.h": ""})
    assert files_read_by(tmp_path, ["t/gen.c"]) == ["t/gen.c", "t/a.h", "t/b.h"]


def project(root, files, *runs):
    """Write a project whose generators each print one file of `gen`."""
    generators = "".join(
        f"  g{n}: {{run: {run}, outputs: gen/{n}.cu}}\n" for n, run in enumerate(runs)
    )
    text = f"name: p\ngenerate:\n{generators}artifacts: {{p: {{kind: static, sources: gen/*}}}}\n"
    return write(root, {"cubuild.yaml": text, **files})


SHELL, PYTHON = "[sh, -c, 'sh gen.sh >gen/0.cu']", f"[sh, -c, '{sys.executable} gen.py >gen/0.cu']"


@pytest.mark.parametrize(
    ("run", "script", "changed"),
    [
        ("[sh, -c, 'cat data/*.txt >gen/0.cu']", "", "data/b.txt"),
        (SHELL, "for f in data/*.txt; do cat $f; done", "data/a.txt"),
        (SHELL, "cat data/*", "data/b.txt"),
        (SHELL, "cat local.txt || true", "local.txt"),
        (SHELL, "cat ROOT/data/a.txt", "data/a.txt"),
        (SHELL, "cat ROOT.txt", "../p.txt"),
        (SHELL, "cpp -P -Idata gen.c", "data/a.txt"),
        (PYTHON, "for f in Path('data').glob('*.txt'): print(f.read_text())", "data/b.txt"),
        (PYTHON, "d = Path('data')\nfor f in d.iterdir(): print(f.read_text())", "data/b.txt"),
        (PYTHON, "for f in Path('data').rglob('*.txt'): print(f.read_text())", "data/x/b.txt"),
        (PYTHON, "print(open('ROOT.txt').read())", "../p.txt"),
        (PYTHON, "print(open(f'data/{chr(97)}.txt').read())", "data/a.txt"),
        (PYTHON, "print(open(f'../shared/{chr(97)}.txt').read())", "../shared/a.txt"),
        (PYTHON, "print(open(open('list').read()).read())", "data/a.txt"),
        (SHELL, "n=a; cat data/$n.txt", "data/a.txt"),
        (SHELL, "n=a; cat .venv/$n.py", ".venv/a.py"),
        (SHELL, "n=a; cat ../shared/$n.txt", "../shared/a.txt"),
        (SHELL, "[ -f my.txt ] || echo default >my.txt; cat my.txt", "my.txt"),
    ],
)
def test_no_output_is_stale(tmp_path, run, script, changed):
    root = tmp_path / "p"
    script = script.replace("ROOT", str(root))
    files = {"gen.sh": script, "gen.py": f"from pathlib import Path\n{script}", "../p.txt": ""}
    files |= {"list": "data/a.txt", "../shared/a.txt": "", ".venv/pyvenv.cfg": "", ".venv/a.py": ""}
    project(root, {**files, "data/a.txt": "", "gen.c": "#include <a.txt>\n"}, run)
    Planned(root)
    watched = Planned(root).watched
    assert {os.path.normpath(root / changed), str(root / "data")} & watched
    write(root, {changed: "changed\n"})
    Planned(root)
    assert "changed" in (root / "gen/0.cu").read_text()
    write(root, {"other.txt.bak": "", "src/main.cu": ""})
    assert "generating" not in Planned(root).said


def test_a_program_on_the_path_is_an_input(tmp_path, monkeypatch):
    monkeypatch.setenv("PATH", f"{tmp_path}/bin:{os.environ['PATH']}")
    for text in ("old", "new"):
        write(tmp_path, {"bin/tool": f"#!/bin/sh\nprintf {text} >gen/0.cu\n"})
        (tmp_path / "bin/tool").chmod(0o755)
        Planned(project(tmp_path / "p", {}, "[tool]"))
        assert (tmp_path / "p/gen/0.cu").read_text() == text
    (tmp_path / "bin/tool").unlink()
    assert not Planned(tmp_path / "p").said


def test_what_an_output_includes_is_no_input(tmp_path):
    files = {"gen.sh": "cp model gen/0.cu", "model": "#include <mine.h>\n", "mine.h": ""}
    Planned(project(tmp_path, files, "[sh, gen.sh]"))
    assert not Planned(write(tmp_path, {"mine.h": "int x;"})).said


def test_a_generator_waits_for_an_output_that_its_script_names(tmp_path):
    for text in ("old", "new"):
        files = {"gen.sh": "cat gen/1.cu", "model": text}
        Planned(project(tmp_path, files, SHELL, "[cp, model, gen/1.cu]"))
        assert (tmp_path / "gen/0.cu").read_text() == text


def test_a_file_behind_a_link_and_a_cached_module_are_inputs(tmp_path):
    script = "print(open(chr(97)).read(), __import__(chr(109)).value)"
    root = project(tmp_path / "p", {"gen.py": script, "m.py": "value = 1", "../real": "x"}, PYTHON)
    (root / "a").symlink_to("../real")
    py_compile.compile(str(root / "m.py"))
    Planned(root)
    for files, expected in (({"m.py": "value = 22"}, "x 22\n"), ({"../real": "y"}, "y 22\n")):
        Planned(write(root, files))
        assert (root / "gen/0.cu").read_text() == expected


def test_an_input_that_is_saved_after_the_first_run_read_it_is_not_missed(tmp_path):
    editor = 'CUBUILD_FILE_LOG= sh -c "echo new >data/$n"'
    script = f"n=a; cat data/$n; grep -q new data/$n || {editor}"
    Planned(project(tmp_path, {"gen.sh": script, "data/a": "old"}, SHELL))
    Planned(tmp_path)
    assert (tmp_path / "gen/0.cu").read_text() == "new\n"


def test_logs_and_intermediate_files_cause_no_run(tmp_path):
    script = "n=a; echo x >>all.log; cp all.log data/$n; cat data/$n"
    project(tmp_path, {"gen.sh": script, "data/b": ""}, SHELL, SHELL.replace("0", "1"))
    Planned(tmp_path)
    Planned(tmp_path)
    assert not Planned(tmp_path).said


@pytest.mark.parametrize(
    ("run", "script"),
    [(SHELL, "echo ${SIZE:-none}"), (PYTHON, "import os\nprint(os.environ.get('SIZE', 'none'))")],
)
def test_a_variable_that_a_script_names_is_an_input(tmp_path, monkeypatch, run, script):
    monkeypatch.delenv("SIZE", raising=False)
    Planned(project(tmp_path, {"gen.sh": script, "gen.py": script}, run))
    monkeypatch.setenv("SIZE", "4")
    watched = Planned(tmp_path).watched
    assert (tmp_path / "gen/0.cu").read_text() == "4\n" and not Planned(tmp_path).said
    stamp = encode_stamp({path: fingerprint_of(path) for path in watched}, [], "", "")
    assert not Stamp(str(tmp_path), stamp).changed
    monkeypatch.setenv("SIZE", "5")
    assert Stamp(str(tmp_path), stamp).changed


def test_deleted_settings_are_written_again(tmp_path):
    Planned(project(tmp_path, {"gen.sh": "[ -f my ] || cp /dev/null my; cat my"}, SHELL))
    (tmp_path / "my").unlink()
    assert "generating" in Planned(tmp_path).said


def generated(root, files=()):
    """Return the first generator's output after a change, which must take only one run."""
    Planned(write(root, dict(files)))
    assert "generating" not in Planned(root).said
    return (root / "gen/0.cu").read_text().strip()


def test_a_new_file_that_a_computed_pattern_matches_is_an_input(tmp_path):
    script = "import glob\nprint(len(glob.glob(open('list').read(), recursive=True)))"
    project(tmp_path, {"gen.py": script, "list": "m/**/*.txt", "m/.gitkeep": ""}, PYTHON)
    assert generated(tmp_path) == "0"
    assert generated(tmp_path, {"m/a.txt": ""}) == "1"
    script = script.replace("len(", "sum(len(open(f).read()) for f in ")
    assert generated(tmp_path, {"gen.py": script, "m/a.txt": "x"}) == "1"
    assert generated(tmp_path, {"m/b.txt": "x"}) == "2"
    assert generated(tmp_path, {"m/new/c.txt": "x"}) == "3"
    assert not Planned(write(tmp_path, {"notes.md": "", "src/a.txt": ""})).said


def test_a_new_file_that_a_search_would_find_is_an_input(tmp_path):
    files = {"gen.sh": "find m n -name '*.txt' | sort | xargs cat", "m/a.txt": "a", "n/x": ""}
    assert generated(project(tmp_path, files, SHELL)) == "a"
    assert generated(tmp_path, {"m/new/b.txt": "b"}) == "ab"
    assert generated(tmp_path, {"n/c.txt": "c"}) == "abc"


@pytest.mark.parametrize(
    "script", ["print(4 * ('SIZE' in os.environ))", "get = os.environ.get\nprint(get('SIZE'))"]
)
def test_a_variable_that_is_looked_up_in_any_way_is_an_input(tmp_path, monkeypatch, script):
    monkeypatch.delenv("SIZE", raising=False)
    Planned(project(tmp_path, {"gen.py": f"import os\n{script}"}, PYTHON))
    monkeypatch.setenv("SIZE", "4")
    assert generated(tmp_path) == "4"


@pytest.mark.parametrize(
    ("files", "run"),
    [
        ({"gen.py": "import os\nprint(os.path.expandvars(open('t').read()))", "t": "$N"}, PYTHON),
        ({"gen.sh": "awk -f g.awk", "g.awk": 'BEGIN { print ENVIRON["N"] }'}, SHELL),
        ({"gen.sh": "echo $((N * 1))"}, SHELL),
    ],
)
def test_a_variable_in_a_template_or_with_no_dollar_is_an_input(tmp_path, monkeypatch, files, run):
    project(tmp_path, files, run)
    for value in "12":
        monkeypatch.setenv("N", value)
        assert generated(tmp_path) == value


@pytest.mark.parametrize(
    ("run", "script"),
    [
        (PYTHON, "key = 'size'\nprint(os.environ.get(f'GEN_{key.upper()}', 0))"),
        (PYTHON, "print(os.getenv('GEN_' + 'size'.upper(), 0))"),
        (PYTHON, "print(sum(int(v) for k, v in os.environ.items() if k[:4] == 'GEN_'))"),
        (SHELL, "key=SIZE; eval echo \\${GEN_$key:-0}"),
        (SHELL, "bash -c 'key=SIZE; name=GEN_$key; echo ${!name:-0}'"),
        (SHELL, "{ env | sed -n 's/^GEN_.*=//p'; echo 0; } | head -n 1"),
    ],
)
def test_a_variable_with_a_computed_name_is_an_input(tmp_path, monkeypatch, run, script):
    files = {"gen.py": f"import os\n{script}"} if run == PYTHON else {"gen.sh": script}
    assert generated(project(tmp_path, files, run)) == "0"
    stamp = encode_stamp(
        {path: fingerprint_of(path) for path in Planned(tmp_path).watched}, [], "", ""
    )
    monkeypatch.setenv("TMUX_PANE", "%2")
    assert not Stamp(str(tmp_path), stamp).changed and not Planned(tmp_path).said
    monkeypatch.setenv("GEN_SIZE", "4")
    assert Stamp(str(tmp_path), stamp).changed and generated(tmp_path) == "4"


@pytest.mark.parametrize(
    ("run", "script"),
    [
        (PYTHON, "env = {**os.environ, 'A': os.environ.get( 'B', '')}  # not os.getenv(name)"),
        (SHELL, "bash -c 'a=(1); echo ${!a[@]}'; printenv A || env A=1 true"),
    ],
)
def test_other_variables_are_no_inputs_if_every_name_is_written(tmp_path, monkeypatch, run, script):
    files = {"gen.py": f"import os\n{script}"} if run == PYTHON else {"gen.sh": script}
    Planned(project(tmp_path, files, run))
    monkeypatch.setenv("GEN_SIZE", "4")
    assert not Planned(tmp_path).said


def test_the_names_in_a_folder_count_if_no_file_there_is_read(tmp_path):
    files = {"gen.sh": "n=a; cat size/$n; ls m | xargs", "m/a.onnx": "", "size/a": "1"}
    assert generated(project(tmp_path, files, SHELL)) == "1a.onnx"
    assert generated(tmp_path, {"m/b.onnx": ""}) == "1a.onnx b.onnx"


def test_a_search_of_the_whole_project_finds_a_new_folder(tmp_path):
    files = {"gen.sh": "find . -name '*.spec' | sort | xargs cat", "m/a.spec": "a"}
    assert generated(project(tmp_path, files, SHELL)) == "a"
    assert generated(tmp_path, {"n/o/b.spec": "b"}) == "ab"
    assert not Planned(write(tmp_path, {"dist/p.zip": "", "notes.md": ""})).said


@pytest.mark.parametrize(
    ("files", "run", "folder"),
    [
        ({"gen.sh": "n=a; cat 0<>m/$n.db"}, SHELL, "m"),
        ({"gen.py": "print(open('../out/%s.db' % 'a', 'r+').read())"}, PYTHON, "../out"),
    ],
)
def test_a_file_that_is_opened_for_update_is_an_input(tmp_path, files, run, folder):
    root = project(tmp_path / "p", files, run)
    for value in "12":
        write(root, {f"{folder}/a.db": value})
        time.sleep(0.02)  # past the tick of its date
        assert generated(root) == value


@pytest.mark.parametrize("link", ["m/now", "now"])
def test_a_repointed_folder_changes_the_files_that_were_read_through_it(tmp_path, link):
    files = {"gen.sh": f"n=a; cat {link}/$n/$n", "m/1/a/a": "1", "m/2/a/a": "2"}
    project(tmp_path, files, SHELL)
    for value in "121":
        (tmp_path / link).unlink(missing_ok=True)
        (tmp_path / link).symlink_to(tmp_path / "m" / value)
        assert generated(tmp_path) == value
    assert generated(tmp_path, {"m/1/a/a": "3"}) == "3"


def test_what_a_build_tool_did_not_read_again_stays_an_input(tmp_path):
    rules = "n = a\ntool: t/$(n).in\n\tcp $< $@\n"
    files = {"gen.sh": "make -s; cat tool model", "Makefile": rules, "t/a.in": "a", "model": "1"}
    assert generated(project(tmp_path, files, SHELL)) == "a1"
    assert generated(tmp_path, {"model": "2"}) == "a2"
    os.utime(tmp_path / "tool", (0, 0))
    assert generated(tmp_path, {"t/a.in": "b"}) == "b2"


def test_python_packages_and_data_outside_the_project_are_inputs(tmp_path, monkeypatch):
    module = "value = open(__path__[0] + '/text').read()"
    files = {"lib/__init__.py": module, "lib/text": "a", "sitecustomize.py": "print(end='>')"}
    for folder in ("one", "two"):
        write(tmp_path / folder, files)
    monkeypatch.setenv("PYTHONPATH", str(tmp_path / "one"))
    monkeypatch.setenv("PATH", f"{os.path.dirname(sys.executable)}:{os.environ['PATH']}")
    run = "[sh, -c, 'python3 gen.py >gen/0.cu']"
    root = project(tmp_path / "p", {"gen.py": "import lib\nprint(lib.value)"}, run)
    assert generated(root) == ">a"
    assert generated(root, {"../one/lib/text": "b"}) == ">b"
    assert generated(root, {"../one/lib/__init__.py": "value = 'c'"}) == ">c"
    monkeypatch.setenv("PYTHONPATH", str(tmp_path / "two"))
    assert generated(root) == ">a"


def test_a_script_keeps_its_default_for_the_python_path(tmp_path, monkeypatch):
    monkeypatch.delenv("PYTHONPATH", raising=False)
    assert generated(project(tmp_path, {"gen.sh": "echo ${PYTHONPATH:-lib}"}, SHELL)) == "lib"


@pytest.mark.parametrize("run", [SHELL, PYTHON])
def test_a_program_that_a_script_starts_is_an_input(tmp_path, monkeypatch, run):
    monkeypatch.setenv("PATH", f"{tmp_path}/bin:{os.environ['PATH']}")
    files = {"gen.sh": "tool -v", "gen.py": "import subprocess\nsubprocess.run(['tool', '-v'])"}
    for text in ("old", "new"):
        write(tmp_path, {"bin/tool": f"#!/bin/sh\necho {text}\n"})
        (tmp_path / "bin/tool").chmod(0o755)
        assert generated(project(tmp_path / "p", files, run)) == text


@pytest.mark.parametrize(
    ("script", "is_input"),
    [
        ("git describe --tags", True),
        ("tool=git\n$tool describe --tags", True),
        ("git rev-parse --show-cdup", False),
    ],
)
def test_the_commit_is_an_input_of_a_script_that_asks_for_it(tmp_path, script, is_input):
    def git(*words):
        identity = ("-c", "user.name=a", "-c", "user.email=a@b")
        subprocess.run(["git", *identity, *words], cwd=tmp_path, check=True, capture_output=True)

    project(tmp_path, {"gen.sh": script}, SHELL)
    git("init")
    for tag in ("v1", "v2"):
        git("commit", "--allow-empty", "-m", tag)
        git("tag", tag)
        planned = Planned(tmp_path)
    assert ("generating" in planned.said) == is_input
    assert (str(tmp_path / ".git/logs/HEAD") in planned.watched) == is_input
    assert generated(tmp_path) == "v2" * is_input


def test_an_order_that_only_a_run_shows_is_followed_in_the_same_build(tmp_path):
    project(tmp_path, {"gen.sh": "true", "model": "old"}, SHELL, "[cp, model, gen/1.cu]")
    assert generated(tmp_path) == ""
    assert generated(tmp_path, {"gen.sh": "n=1; cat gen/$n.cu", "model": "newer"}) == "newer"


def test_a_header_that_shadows_one_that_was_read_is_an_input(tmp_path):
    files = {"gen.sh": "cpp -P -Ia -Ib model.in", "model.in": "#include <v.h>", "b/v.h": "old"}
    project(tmp_path, {**files, "a/other.h": ""}, SHELL)
    assert generated(tmp_path) == "old"
    planned = Planned(tmp_path)
    assert "generating" not in planned.said and str(tmp_path / "a/v.h") in planned.watched
    assert generated(tmp_path, {"a/v.h": "newer"}) == "newer"
    assert "generating" not in Planned(tmp_path).said


@pytest.mark.parametrize("load", [". ./gen.conf", "type=conf; . ./gen.$type"])
def test_files_that_settings_name_are_inputs_even_if_no_read_is_seen(tmp_path, load):
    settings = "WEIGHTS=m/w.bin\nMODEL=../sdk/models/a.txt\nLOCAL=over/local.yaml\n"
    others = "USER_CODE=notes/main.cu\nRESULT=build/result.csv\n# OLD=m/old.bin\n"
    script = f"{load}; echo $(stat -c %s $WEIGHTS) $(cat $MODEL) $(ls $LOCAL 2>/dev/null)"
    files = {"gen.sh": script, "gen.conf": settings + others, "m/w.bin": "1"}
    root = project(tmp_path / "p", {**files, "../sdk/models/a.txt": "a"}, SHELL)
    assert generated(root) == "1 a"
    assert generated(root, {"m/w.bin": "123"}) == "3 a"
    assert generated(root, {"../sdk/models/a.txt": "bb"}) == "3 bb"
    assert str(root / "over/local.yaml") in Planned(root).watched
    assert generated(root, {"over/local.yaml": ""}) == "3 bb over/local.yaml"
    write(root, {"notes/main.cu": "", "build/result.csv": "", "m/old.bin": ""})
    assert "generating" not in Planned(root).said


def test_a_module_edited_within_a_second_is_not_run_from_its_old_bytecode(tmp_path):
    root = project(tmp_path, {"gen.py": "import sizes; print(sizes.N)"}, PYTHON)
    for size in ("16", "32"):
        write(root, {"sizes.py": f"N = {size}"})
        os.utime(root / "sizes.py", (1e9, 1e9))
        assert generated(root) == size
        py_compile.compile(root / "sizes.py")
