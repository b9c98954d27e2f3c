"""A build of named artifacts runs the generators that they may need, and no others."""

import json

import pytest

from tests.helpers import write
from tests.rigs.gpu_coder import component, under
from tests.rigs.planning import Planned

MODEL = {"run": ["sh", "-c", "mkdir gen; cp model gen/m.cu; cp model gen/m.h"], "outputs": "gen"}


def project(root, app, files, **generators):
    artifacts = {
        "model": {"kind": "static", "sources": "gen/*.cu"},
        "app": {"kind": "static", "sources": "src/a.cu", **app},
    }
    text = {"name": "p", "generate": {"model": MODEL, **generators}, "artifacts": artifacts}
    write(root, {"cubuild.yaml": json.dumps(text), "model": "old", "src/a.cu": "", **files})
    Planned(root, goals=["app"])
    return write(root, {"model": "new"})


@pytest.mark.parametrize(
    ("app", "files", "is_needed"),
    [
        ({}, {"src/a.cu": "#include <stdio.h>"}, False),
        ({"include": ["."], "flags": {"cuda": ["-O2", "-lineinfo"]}}, {}, False),
        ({"gpu_coder": "code"}, under("code", component()), False),
        ({"uses": ["model"]}, {}, True),
        ({"sources": "**/*.cu"}, {}, True),
        ({"data": "g*/m.h"}, {}, True),
        ({}, {"src/a.cu": '#include "a.h"', "src/a.h": '#include "../gen/m.h"'}, True),
        ({"include": ["."]}, {"src/a.cu": "#include <gen/not_written_yet.h>"}, True),
        ({"flags": {"cuda": ["-Igen"]}}, {}, True),
        ({}, {"src/a.cu": "#include HEADER"}, True),
    ],
)
def test_a_generator_runs_if_the_goal_may_read_its_output(tmp_path, app, files, is_needed):
    Planned(project(tmp_path, app, files), goals=["app"])
    assert (tmp_path / "gen/m.cu").read_text() == ("new" if is_needed else "old")
    Planned(tmp_path)
    assert (tmp_path / "gen/m.cu").read_text() == "new"


@pytest.mark.parametrize("script", ["cat gen/m.h", "cat $(cat list)"])
def test_a_generator_runs_for_another_that_has_begun_to_read_its_output(tmp_path, script):
    own = {"run": ["sh", "-c", "sh own.sh >own.cu"], "outputs": "own.cu"}
    project(tmp_path, {"sources": "own.cu"}, {"own.sh": "", "list": "gen/m.h"}, own=own)
    Planned(write(tmp_path, {"own.sh": script}), goals=["app"])
    assert (tmp_path / "own.cu").read_text() == "new"
