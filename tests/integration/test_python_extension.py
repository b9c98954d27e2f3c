"""Hand-written extension modules."""

import os
import sys
import zipfile

import pytest

from tests.helpers import cubuild, run, write
from tests.rigs.apt import DEBIAN_12
from tests.rigs.packages import packaged, unpacked
from tests.rigs.pythons import arm_python, installed, old_python, output_of

FILES = {
    "cubuild.yaml": f"""
        name: p
        version: 1.0
        targets: {{arm: {{{DEBIAN_12}}}}}
        artifacts:
          base: {{kind: shared, sources: base.c}}
          fast: {{kind: python, sources: fast.c, uses: base}}
    """,
    "base.c": "long twice(long n) { return 2 * n; }",
    "fast.c": """
        #include <Python.h>
        long twice(long n);
        static PyObject *call(PyObject *self, PyObject *n) {
          return Py_BuildValue("li", twice(PyLong_AsLong(n)), PY_MINOR_VERSION);
        }
        static PyMethodDef methods[] = {{"twice", call, METH_O}, {0}};
        static PyModuleDef module = {PyModuleDef_HEAD_INIT, "fast", NULL, -1, methods};
        PyMODINIT_FUNC PyInit_fast(void) { return PyModule_Create(&module); }
    """,
}
SCRIPT = "import fast; print(*fast.twice(21))"


@pytest.fixture
def root(tmp_path):
    return write(tmp_path / "my project", FILES)


@pytest.fixture
def old_first():
    return {"PATH": f"{old_python()[0].parent}{os.pathsep}{os.environ['PATH']}"}


def test_it_is_built_for_the_python_on_path(root, tmp_path, old_first):
    cubuild("build", cwd=root)
    assert output_of(SCRIPT, root / "build/host/lib", ["python3"]) != "42 6"
    cubuild("build", cwd=root, env=old_first)
    assert output_of(SCRIPT, root / "build/host/lib", old_python()) == "42 6"
    wheel = packaged(root, "-f", "wheel", env=old_first)["wheel"]
    assert wheel.name == "fast-1.0-cp36-cp36m-linux_x86_64.whl"
    site = installed(wheel, tmp_path / "site", python=old_python())
    assert output_of(SCRIPT, site, old_python()) == "42 6"


def test_two_projects_wheels_each_call_their_own_library_of_one_name(tmp_path):
    for name, factor in ("fast", 2), ("other", 3):
        files = {p.replace("fast", name): text.replace("fast", name) for p, text in FILES.items()}
        files["base.c"] = "long factor(void); long twice(long n) { return factor() * n; }"
        files["deep.c"] = f"long factor(void) {{ return {factor}; }}"
        files["cubuild.yaml"] = files["cubuild.yaml"].replace(
            "base.c}", "base.c, uses: deep}\n          deep: {kind: shared, sources: deep.c}"
        )
        installed(
            packaged(write(tmp_path / name, files), "-f", "wheel")["wheel"], tmp_path / "site"
        )
    script = "import fast, other; print(fast.twice(1)[0], other.twice(1)[0])"
    assert output_of(script, tmp_path / "site", ["python3"]) == "2 3"


def test_two_projects_wheels_each_call_their_own_release_of_a_prebuilt_library(tmp_path):
    for name, factor in ("fast", 2), ("other", 3):
        files = {p.replace("fast", name): text.replace("fast", name) for p, text in FILES.items()}
        files["base.c"] = "long factor(void); long twice(long n) { return factor() * n; }"
        files["sdk/lib/deep.c"] = f"long factor(void) {{ return {factor}; }}"
        files["sdk/lib/versions"] = "DEEP_1 { global: factor; };"
        files["cubuild.yaml"] = files["cubuild.yaml"].replace("base.c}", "base.c, uses: deep}")
        files["cubuild.yaml"] += "    requires: {deep: {path: sdk/lib/libdeep.so.1}}"
        root = write(tmp_path / name, files)
        options = "-shared", "-Wl,-soname,libdeep.so.1,--version-script=versions"
        run("gcc", *options, "deep.c", "-o", "libdeep.so.1", cwd=root / "sdk/lib")
        installed(packaged(root, "-f", "wheel")["wheel"], tmp_path / "site")
    script = "import fast, other; print(fast.twice(1)[0], other.twice(1)[0])"
    assert output_of(script, tmp_path / "site", ["python3"]) == "2 3"


@pytest.mark.parametrize("listed", ["[fast]", "[fast, signer]"])
def test_a_key_ships_only_with_the_artifact_that_names_it(root, listed):
    text = FILES["cubuild.yaml"].replace(
        "uses: base}",
        f"""uses: base, data: config}}
          signer: {{kind: static, sources: base.c, data: config/sign.key}}
        package: {{artifacts: {listed}}}""",
    )
    write(root, {"cubuild.yaml": text, "config/sign.key": "made up", "config/plain.txt": "plain"})
    made = packaged(root, "-f", "wheel", "-f", "tar")
    with zipfile.ZipFile(made["wheel"]) as wheel:
        assert [name for name in wheel.namelist() if "config" in name] == ["fast/config/plain.txt"]
    assert ("sign.key" in run("tar", "tf", made["tar"]).stdout) == ("signer" in listed)


def test_a_shim_may_choose_another_python(root, tmp_path):
    shim = write(tmp_path, {"shims/python3": f'#!/bin/sh\nexec "$(cat {tmp_path}/choice)" "$@"'})
    (shim / "shims/python3").chmod(0o755)
    for python in (sys.executable, old_python()[0]):
        write(tmp_path, {"choice": str(python)})
        cubuild("build", cwd=root, env={"PATH": f"{shim}/shims{os.pathsep}{os.environ['PATH']}"})
    assert output_of(SCRIPT, root / "build/host/lib", old_python()) == "42 6"


def test_a_bundle_takes_the_receivers_python(root, tmp_path, old_first, host_toolchain):
    bundle = tmp_path / "bundle.tar.gz"
    cubuild("bundle", "-o", bundle, cwd=root)
    top = unpacked(tmp_path / "received", bundle)
    run(
        "make",
        "install",
        f"PREFIX={tmp_path}",
        f"CUDA_PATH={host_toolchain.cuda_root}",
        cwd=top,
        env=old_first,
    )
    assert output_of(SCRIPT, tmp_path / "lib", old_python()) == "42 6"


def test_a_cross_build_takes_the_headers_from_the_targets_packages(root, tmp_path):
    wheel = packaged(root, "-f", "wheel", "-t", "arm")["wheel"]
    assert wheel.name == "fast-1.0+arm-cp311-cp311-linux_aarch64.whl"
    with zipfile.ZipFile(wheel) as archive:
        assert "fast/__init__.cpython-311-aarch64-linux-gnu.so" in archive.namelist()
    site = installed(wheel, tmp_path / "site", "--platform=linux_aarch64", "--python-version=3.11")
    assert output_of(SCRIPT, site, arm_python(tmp_path / "arm")) == "42 11"


@pytest.mark.parametrize(
    ("old", "new", "message"),
    [("PyInit_fast", "PyInit_other", "PyInit_fast"), ("twice(", "thrice(", "`thrice'")],
)
def test_a_module_that_would_not_import_fails_the_build(root, old, new, message):
    write(root, {"fast.c": FILES["fast.c"].replace(old, new)})
    assert message in cubuild("build", cwd=root, status=1).stderr
