"""A remembered result is dropped once a file that was looked for appears."""

import pytest

from cubuild.codegen.gpu_coder import paths
from cubuild.codegen.gpu_coder.includes import follow_includes
from cubuild.project.globs import no_watch
from tests.helpers import write


@pytest.mark.parametrize("place", ["a/b/c/d/otherFiles/own.cu", "elsewhere/own.cu"])
def test_a_missing_source_is_found_once_it_is_there(tmp_path, monkeypatch, place):
    monkeypatch.setattr(paths, "settles_at", lambda _: 0)
    folder = "a/b/c/d/codegen/lib/f"
    write(tmp_path, {f"{folder}/f.cu": "", "elsewhere/other": ""})

    def read(fs):
        resolver = paths.PathResolver(fs, str(tmp_path / folder), [])
        return resolver.file(str(tmp_path / "elsewhere/own.cu"))

    def found():
        return paths.CachedFileSystem(no_watch).remembered(tmp_path, read)

    assert found() is None
    write(tmp_path, {place: ""})
    assert found() == str(tmp_path / place)


@pytest.mark.parametrize(
    ("start", "defines"),
    [
        ("", {"NAME": '"wide.h"'}),
        ('#define NAME "wide.h"', {}),
        ("#define TEXT(x) #x\n#define NAME TEXT(wide.h)", {}),
    ],
)
def test_a_header_that_a_macro_names_is_part_of_the_component(tmp_path, start, defines):
    files = {"a.cu": f"{start}\n#include NAME", "wide.h": '#include "deep.h"', "deep.h": ""}
    write(tmp_path, {**files, "unused.h": ""})
    graph = follow_includes(paths.CachedFileSystem(no_watch), [f"{tmp_path}/a.cu"], [], defines)
    assert set(graph.files) == {f"{tmp_path}/{name}" for name in files}
