"""`-o` replaces any file, but keeps a copy of one that the project reads."""

import pytest

from cubuild.commands.bundle import bundle
from cubuild.project.load import load_project
from cubuild.project.own_inputs import keeping_input
from cubuild.util.reporter import Reporter
from tests.helpers import write

PROJECT = """
    name: p
    generate: {g: {run: [python, g.py, net.mat, .], inputs: ['tables/*.mat'], outputs: gen}}
    artifacts:
      a: {kind: executable, sources: a.c, when: {debug: {data: frames}}}
      code: {kind: static, gpu_coder: codegen}
    tests:
      t: {call: f, inputs: in.npz, expect: {outputs: {reference: golden.npz}}}
      u: {run: a, expect: {files: {out.bin: ref.mat}}}
"""
INPUTS = "in.npz golden.npz ref.mat net.mat tables/a.mat frames/1/a.npz codegen/codeInfo.mat a.c"


def saved(root):
    return [path.read_text() for path in root.glob(".cubuild/saved/*/*")]


@pytest.mark.parametrize("name", [*INPUTS.split(), "out.npz", "tables/a.npz"])
def test_only_an_input_that_changes_is_kept(tmp_path, name):
    project = load_project(write(tmp_path, {"cubuild.yaml": PROJECT, name: "old"}))
    for _ in range(2):
        with keeping_input(project, tmp_path / name, Reporter()):
            write(tmp_path, {name: "new"})
    assert saved(tmp_path) == ["old"] * (name in INPUTS.split())


def test_a_bundle_keeps_the_input_that_it_replaces(tmp_path):
    project = """
        name: p
        artifacts: {a: {kind: executable, sources: a.c}}
        tests: {t: {run: a, expect: {files: {new.zip: old.zip}}}}
    """
    files = {"cubuild.yaml": project, "a.c": "", "old.zip": "old"}
    bundle(write(tmp_path, files), output=tmp_path / "old.zip")
    assert saved(tmp_path) == ["old"]
