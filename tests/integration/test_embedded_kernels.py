"""A source that embeds the project's own device code gets the current one, or an error."""

import json

import pytest

from tests.helpers import cubuild, run, write
from tests.integration.test_staleness import build, result
from tests.rigs.gpu_coder import banner
from tests.rigs.packages import packaged, unpacked
from tests.rigs.toolkit import toolkit_for_make

pytestmark = pytest.mark.usefixtures(toolkit_for_make.__name__)

MAIN = """#include <stdio.h>
#include <string.h>
extern char blob[];
int main() { printf("%.1s", strstr(blob, "7770") + 4); }
"""
EMBED = r'__asm__(".data\n.globl blob\nblob: .incbin \"NAME\"\n.byte 0\n.text");'


def project(root, name="k.ptx", source="e.c", library=None, **app):
    artifacts = {"app": {"kind": "executable", "sources": ["m.c", source], **app}}
    artifacts["k"] = {"kind": "ptx", "sources": "k.cu"}
    if library:
        artifacts["app"]["sources"] = "m.c"
        artifacts["e"] = {"kind": "static", "sources": source, **library}
    text = json.dumps({"name": "p", "artifacts": artifacts})
    files = {"cubuild.yaml": text, "m.c": MAIN, source: EMBED.replace("NAME", name)}
    return kernel(write(root, files), "1")


def kernel(root, value):
    return write(root, {"k.cu": f'extern "C" __global__ void k(int *p) {{ *p = 7770{value}; }}'})


def test_a_used_kernel_is_current_in_builds_and_packages(tmp_path):
    root = project(tmp_path / "p", library={"uses": "k"}, uses="e")
    assert result(root) == "1"
    assert build(root, "-j1") == []
    files = packaged(kernel(root, "2"))
    assert run(unpacked(tmp_path / "unpacked", files["tar"]) / "bin/app").stdout == "2"
    ran = build(root, "app")
    assert "compile e.c" in ran and "compile m.c" not in ran
    assert result(root) == "2"


@pytest.mark.parametrize(("source", "lto"), [("e.cu", False), ("e.c", True)])
def test_a_used_kernel_is_current_in_a_bundle_too(tmp_path, source, lto):
    assert result(project(tmp_path, source=source, uses="k", lto=lto)) == "1"
    cubuild("bundle", "-o", "p.tar.gz", cwd=tmp_path)
    run("tar", "xf", "p.tar.gz", cwd=tmp_path)
    for value in "12":
        assert run("make", "-j2", "SM=87", cwd=tmp_path / "p").stderr == ""
        assert run(tmp_path / "p/bin/app").stdout == value
        kernel(tmp_path / "p/src", "2")
    run("make", "-q", "SM=87", cwd=tmp_path / "p", status=1)
    assert result(kernel(tmp_path, "2")) == "2"


@pytest.mark.parametrize("lto", [False, True])
def test_a_product_that_may_be_out_of_date_is_refused(tmp_path, lto):
    path, error = "build/host/lib/k.ptx", "list 'k' under `uses` of 'app'"
    build(project(tmp_path, path, lto=lto), "k")
    assert error in cubuild("build", cwd=tmp_path, status=1).stderr
    assert result(project(tmp_path, path, uses="k", lto=lto)) == "1"
    assert error in cubuild("build", "--debug", cwd=tmp_path, status=1).stderr
    assert error in cubuild("bundle", cwd=tmp_path, status=2).stderr


def test_a_product_in_link_flags_is_refused(tmp_path):
    flags = {"link": ["-Wl,-b,binary,build/host/lib/k.ptx,-b,default"]}
    build(project(tmp_path, "m.c", flags=flags), "k")
    assert "may be out of date" in cubuild("build", cwd=tmp_path, status=1).stderr


def test_an_old_copy_in_the_project_does_not_hide_the_kernel(tmp_path):
    write(project(tmp_path, uses="k"), {"k.ptx": "77700"})
    assert "hides the artifact" in cubuild("build", cwd=tmp_path, status=1).stderr


def test_a_program_embeds_a_kernel_that_uses_the_same_component(tmp_path):
    artifacts = {
        "a": {"kind": "static", "gpu_coder": "a", "rdc": True},
        "k": {"kind": "fatbin", "sources": "k.cu", "uses": "a", "rdc": True},
        "app": {"kind": "executable", "sources": ["m.cpp", "e.c"], "uses": ["a", "k"]},
    }
    files = {
        "cubuild.yaml": json.dumps({"name": "p", "artifacts": artifacts}),
        "a/a.cu": banner() + "int a() { return 7; }",
        "m.cpp": '#include <stdio.h>\nint a();\nint main() { printf("%d", a()); }',
        "e.c": EMBED.replace("NAME", "k.fatbin"),
    }
    assert result(kernel(write(tmp_path, files), "1")) == "7"
