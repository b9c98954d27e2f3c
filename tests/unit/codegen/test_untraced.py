"""Reads and writes that the tracer cannot follow."""

import re
import shutil

import pytest

from cubuild.backends.local.stamp import Stamp, encode_stamp
from cubuild.codegen import generator_trace
from cubuild.codegen.output_saves import OutputWrites
from cubuild.pipeline.prepare import update_generated_code
from cubuild.project.load import load_project
from cubuild.util.errors import FailedError
from cubuild.util.file_tracer import BLIND, LISTED, PROGRAM
from cubuild.util.read_observer import Accesses
from cubuild.util.settings import Settings
from cubuild.util.snapshot import FileSnapshot
from tests.helpers import run, write
from tests.rigs.planning import Planned
from tests.unit.codegen.test_generator_inputs import SHELL, generated, project
from tests.unit.codegen.test_generators import edit, save

SHOW = r"""
#include <stdio.h>
int main(void) {
  FILE *model = fopen("../model", "r");
  for (int each; (each = getc(model)) != EOF;) putchar(each);
}
"""
UNTRACED = "CUBUILD_FILE_LOG= "
WAIT, WAIT_FOR_COPY = (f"until [ -e ../{name} ]; do sleep 0.01; done" for name in ("seen", "kept"))
# Stands for an editor that saves once, in the run after `armed` appears.
SAVE = f"[ ! -e armed ] || {UNTRACED}sh -c 'rm armed; HOW; {WAIT_FOR_COPY}'"
IN_PLACE, BY_RENAME = "echo mine >gen/0.cu", "echo mine >draft; mv draft gen/0.cu"


@pytest.fixture(scope="module")
def static_tool(tmp_path_factory):
    folder = write(tmp_path_factory.mktemp("bin"), {"show.c": SHOW})
    run("cc", "-static", "show.c", "-o", "show", cwd=folder)
    return folder / "show"


@pytest.fixture
def root(tmp_path, static_tool):
    return project(tmp_path / "p", {"gen.sh": str(static_tool), "../model": "1\n"}, SHELL)


def output(root, files=()):
    Planned(write(root, dict(files)))
    return (root / "gen/0.cu").read_text()


@pytest.mark.parametrize("script", ["show", "env show", "sh -c 'exec show'", "docker"])
def test_a_generator_with_an_untraced_program_runs_in_each_build(
    root, static_tool, monkeypatch, script
):
    docker = write(root, {"../bin/docker": f"#!/bin/sh\n{UNTRACED}show"}) / "../bin/docker"
    docker.chmod(0o755)
    monkeypatch.setenv("PATH", f"{docker.parent.resolve()}:{static_tool.parent}", prepend=":")
    assert output(root, {"gen.sh": script}) == "1\n"
    assert output(root, {"../model": "2\n"}) == "2\n"
    assert Planned(root).said.count("generating") == 1


@pytest.mark.parametrize(
    "call", ["execl(PATH, WORDS)", 'execlp("TOOL", WORDS)', "execle(PATH, WORDS, none)"]
)
@pytest.mark.parametrize(("tool", "runs"), [("show", 1), ("cat", 0)])
def test_a_program_that_execl_starts_is_noticed(root, static_tool, monkeypatch, call, tool, runs):
    monkeypatch.setenv("PATH", str(static_tool.parent), prepend=":")
    words = '"TOOL", ' + '"/dev/null", ' * 9 + '"../model", (char *)0'
    call = call.replace("PATH", f'"{shutil.which(tool)}"').replace("WORDS", words)
    source = f"#include <unistd.h>\nchar *none[1];\nint main(void) {{ {call}; }}"
    run("cc", "start.c", "-o", "start", cwd=write(root, {"start.c": source.replace("TOOL", tool)}))
    assert output(root, {"gen.sh": "./start"}) == "1\n"
    assert output(root, {"../model": "2\n"}) == "2\n"
    assert Planned(root).said.count("generating") == runs


@pytest.mark.parametrize(
    "body",
    [
        'glob_t found; glob("../now/*", 0, 0, &found); puts(found.gl_pathv[0]);',
        'glob_t found; glob("../n[o]*/*", 0, 0, &found); puts(found.gl_pathv[0]);',
        'ftw("../now", show, 4);',
        'nftw("../now", (void *)show, 4, FTW_ACTIONRETVAL);',
        'char *roots[] = {"../now", 0}; FTS *tree = fts_open(roots, FTS_NOCHDIR | FTS_PHYSICAL, 0);'
        "for (FTSENT *e; e = fts_read(tree);) if (e->fts_level) puts(e->fts_path);",
        'wordexp_t found; wordexp("../now/*", &found, 0); puts(found.we_wordv[0]);',
    ],
)
def test_a_folder_that_the_c_library_lists_counts(root, body):
    compile_tool(root, body)
    assert output(root, {"../now/b": ""}).endswith("now/b\n")
    assert "now/a\n" in output(root, {"../now/a": ""})
    assert ("generating" in Planned(root).said) == ("wordexp" in body)


def test_a_program_that_calls_wordexp_is_read_and_not_written(tmp_path):
    tool, accesses = str(write(tmp_path, {"tool": ""}) / "tool"), Accesses()
    generator_trace.TracedPaths(tmp_path, {}, [(PROGRAM, tool), (BLIND, tool)]).add_to(accesses)
    assert (accesses.read, accesses.written) == ({"tool"}, set())


@pytest.mark.parametrize("options", [(), ("-O2", "-D_FORTIFY_SOURCE=2")])
@pytest.mark.parametrize("buffer", ["0", "buffer"])
def test_a_link_that_realpath_follows_counts(root, buffer, options):
    compile_tool(root, f'char buffer[4096]; puts(realpath("../now", {buffer}));', *options)
    for name in "ab":
        (link := root.parent / "now").unlink(missing_ok=True)
        link.symlink_to(write(root.parent, {name: ""}) / name)
        assert output(root).endswith(f"/{name}\n")
    assert "generating" not in Planned(root).said


def test_a_link_to_a_working_folder_counts(root):
    script = """python3 -c 'import subprocess; subprocess.run(["cat", "v"], cwd="../n" + "ow")'"""
    write(root, {"gen.sh": script, "../a/v": "a\n", "../b/v": "b\n"})
    for name in "ab":
        (link := root.parent / "now").unlink(missing_ok=True)
        link.symlink_to(name)
        assert output(root) == f"{name}\n"
    assert "generating" not in Planned(root).said


def compile_tool(root, body, *options):
    headers = ("stdio", "stdlib", "glob", "ftw", "fts", "wordexp")
    source = "#define _GNU_SOURCE\n" + "".join(f"#include <{each}.h>\n" for each in headers)
    source += "int show(const char *path, const struct stat *s, int k) { return puts(path) < 0; }"
    write(root, {"tool.c": f"{source} int main(void) {{ {body} }}", "gen.sh": "./tool"})
    run("cc", *options, "tool.c", "-o", "tool", cwd=root)


@pytest.mark.skipif(not shutil.which("ldd"), reason="needs ldd")
@pytest.mark.parametrize("script", ["ldd /bin/sh", "/sbin/ldconfig -p"])
def test_asking_for_libraries_makes_no_generator_run_again(root, script):
    output(root, {"gen.sh": script})
    assert "generating" not in Planned(root).said


@pytest.mark.parametrize(("mention", "runs"), [("", 0), ("export HELPER=show; ", 1)])
def test_an_applications_helper_counts_only_if_it_is_named(root, static_tool, mention, runs):
    source = '#include <unistd.h>\nint main(int n, char **words) { execv("../app/show", words); }'
    folder = write(root.parent / "app", {"bin/app.c": source})
    shutil.copy(static_tool, folder)
    run("cc", "app.c", "-o", "app", cwd=folder / "bin")
    assert output(root, {"gen.sh": f"{mention}../app/bin/app"}) == "1\n"
    assert Planned(root).said.count("generating") == runs


def test_a_new_program_makes_no_generator_run_that_lists_the_systems(tmp_path):
    trace = [(LISTED, each) for each in ("/etc", "/usr/bin", "/etc/profile.d")]
    traced = generator_trace.TracedPaths(tmp_path, {"PATH": "/usr/bin"}, trace)
    assert traced.installed == {"/etc/profile.d"}


def test_no_stamp_skips_such_a_generator_until_it_has_inputs(root):
    def stamp_holds():
        snapshot = FileSnapshot(root)
        update_generated_code(load_project(root), Settings(), snapshot.depend_on)
        return not Stamp(str(root), encode_stamp(snapshot.states, [], "", "")).changed

    assert [stamp_holds(), stamp_holds()] == [False, False]
    edit(root / "cubuild.yaml", "outputs:", "inputs: ../model, outputs:")
    assert generated(root, {"../model": "2"}) == "2"
    assert stamp_holds()


def test_an_edit_stops_such_a_generator_only_if_its_output_changes(root):
    Planned(root)
    assert output(root, {"gen/0.cu": "1\nmine\n"}) == output(root) == "1\nmine\n"
    with pytest.raises(FailedError, match="would undo the hand edit"):
        output(root, {"../model": "0\n1\n"})
    assert (root / "gen/0.cu").read_text() == "1\nmine\n"
    assert "+mine" in (root / save(root).saved["gen/0.cu"]).read_text()


@pytest.mark.parametrize("script", ["cat ../$d/a 2>/dev/null || true", "cat /dev/null ../$d/*"])
def test_a_system_file_counts_once_it_appears(tmp_path, monkeypatch, script):
    system = re.compile(f"{generator_trace._OF_THE_SYSTEM.pattern}|{re.escape(str(tmp_path))}/usr")
    monkeypatch.setattr(generator_trace, "_OF_THE_SYSTEM", system)
    root = project(tmp_path / "p", {"gen.sh": f"d=usr; {script}", "../usr/other": ""}, SHELL)
    assert generated(root) == ""
    assert generated(root, {"../usr/a": "new"}) == "new"


@pytest.fixture
def watched_root(tmp_path, monkeypatch):
    """Files beside the project tell a script how far the thread that watches it has got."""
    add, keep = OutputWrites._add_new, OutputWrites._keep

    def add_new(self, folder):
        add(self, folder)
        (tmp_path / "seen").touch()

    def keep_version(self, path):
        keep(self, path)
        if b"mine\n" in self._versions.get(path, ()):
            (tmp_path / "kept").touch()

    monkeypatch.setattr(OutputWrites, "_add_new", add_new)
    monkeypatch.setattr(OutputWrites, "_keep", keep_version)
    return tmp_path / "p"


def in_folder(root, *steps):
    start = f"{UNTRACED}sh -c 'rm -f ../seen; mkdir gen; {WAIT}'"
    project(root, {"gen.sh": "\n".join((start, *steps)), "model": "1\n"}, "[sh, gen.sh]")
    edit(root / "cubuild.yaml", "outputs: gen/0.cu", "outputs: gen")
    return root


@pytest.mark.parametrize("how", [IN_PLACE, BY_RENAME])
@pytest.mark.parametrize("is_overwritten", [False, True])
def test_an_edit_that_is_saved_during_a_run_is_put_aside(watched_root, how, is_overwritten):
    steps = ["cat model >gen/0.cu", SAVE.replace("HOW", how)]
    root = in_folder(watched_root, *(steps[::-1] if is_overwritten else steps))
    Planned(root)
    with pytest.raises(FailedError, match="was saved while") as error:
        output(root, {"model": "2\n", "armed": ""})
    backup = re.search(r"copy your edit from (\S+),", str(error.value))[1]
    assert (root / backup).read_text() == "mine\n"
    assert generated(root) == "2"
    assert output(root, {"gen/0.cu": "mine\n"}) == "mine\n"


@pytest.mark.parametrize("prefix", ["", UNTRACED])
def test_a_generators_own_second_write_is_no_edit(watched_root, prefix):
    root = in_folder(watched_root, "cat model >gen/0.cu; echo a >>gen/0.cu")
    Planned(root)
    with (root / "gen.sh").open("a") as script:
        script.write(f"\n{prefix}sed -i s/a/b/ gen/0.cu")
    if prefix:  # at first it looks like a user who saves in both runs
        with pytest.raises(FailedError, match="build again"):
            Planned(root)
    assert output(root) == "1\nb\n"
    assert Planned(write(root, {"model": "2\n"})).said.strip() == "generating g0"


def test_writes_that_came_too_early_to_count_are_expected_in_the_next_run(watched_root):
    twice = "cat model >F/0.cu; echo a >>F/0.cu"
    early, late = twice.replace("F", "new"), twice.replace("F", "gen")
    root = in_folder(watched_root, f"{UNTRACED}sh -c '{late}'")
    script = (root / "gen.sh").read_text()
    output(root, {"gen.sh": f"{UNTRACED}sh -c 'mkdir new; {early}; mv new gen'"})
    assert Planned(write(root, {"gen.sh": script})).said.strip() == "generating g0"


def test_a_fresh_checkout_runs_an_untraced_generator_once(root, static_tool):
    script = f"{UNTRACED}sh -c 'echo 1 >gen/0.cu; : >>gen/0.cu'; {static_tool} >/dev/null"
    said = Planned(write(root, {"gen.sh": script, "gen/0.cu": "1\n"})).said
    assert said.count("generating") == 1
    assert "another program" not in said


def test_an_edit_that_is_saved_during_the_second_run_too_stops_the_build(watched_root):
    again = f"{UNTRACED}sh -c '[ ! -e ../twice ] || {{ rm ../twice; touch armed; }}'"
    root = in_folder(watched_root, "cat model >gen/0.cu", SAVE.replace("HOW", IN_PLACE), again)
    Planned(root)
    with pytest.raises(FailedError, match="was saved while"):
        output(root, {"model": "2\n", "armed": "", "../twice": ""})
    assert output(root) == "2\n"
