"""The wheels of one build share their libraries' state, and those of different builds do not."""

import zipfile

import pytest

from tests.helpers import cubuild, run, write
from tests.rigs.apt import DEBIAN_12
from tests.rigs.pythons import arm_python, output_of

MODULE = """
    #include <Python.h>
    %s
    static PyObject *call(PyObject *, PyObject *) { return PyLong_FromLong(%s); }
    static PyMethodDef methods[] = {{"call", call, METH_NOARGS}, {}};
    static PyModuleDef module = {PyModuleDef_HEAD_INIT, "m", NULL, -1, methods};
    PyMODINIT_FUNC PyInit_%s() { return PyModule_Create(&module); }
"""
COUNTER = "inline int &count() { static %s int n = %d; return n; }\n"
VENDOR = """
    #define _GNU_SOURCE
    #include <dlfcn.h>
    #include <string.h>
    int next(void);
    int opened(void) {
      Dl_info info;
      char path[4096];
      dladdr(opened, &info);
      strcpy(strrchr(strcpy(path, info.dli_fname), '/'), "/libplug.so");
      void *plugin = dlopen(%s, RTLD_NOW);
      return plugin ? ((int (*)(void))dlsym(plugin, "next"))() : -1;
    }
"""


def install(root, site, *options):
    """Unpack the project's wheels, and return the messages."""
    messages = cubuild("package", "-f", "wheel", *options, cwd=root).stderr
    for wheel in root.glob("dist/*.whl"):
        with zipfile.ZipFile(wheel) as archive:
            archive.extractall(site)
    return messages


def calls(site, *modules, python=("python3",)):
    script = f"print(*(__import__(name).call() for name in {modules}))"
    return output_of(script, site, python)


def with_vendor(root, name, start, argument, *, soname=True, compiler="gcc"):
    declarations = 'extern "C" int opened(), next();'
    files = {
        "cubuild.yaml": f"""
            name: {name}
            targets: {{arm: {{{DEBIAN_12}}}}}
            artifacts: {{{name}: {{kind: python, sources: m.cpp, uses: cam}}}}
            requires: {{cam: {{path: sdk, libs: [cam, plug]}}}}
        """,
        "m.cpp": MODULE % (declarations, "(next(), opened())", name),
        "sdk/include/cam.h": "",
        "sdk/lib/cam.c": VENDOR % argument,
        "sdk/lib/plug.c": f"int next(void) {{ static int n = {start}; return ++n; }}",
    }
    folder = write(root, files) / "sdk/lib"
    for each in "cam", "plug":
        named = [f"-Wl,-soname,lib{each}.so"] * soname
        run(compiler, "-shared", "-fPIC", *named, f"{each}.c", "-o", f"lib{each}.so", cwd=folder)
    return root


def test_a_library_opens_its_own_wheels_loaded_plugin_by_path(tmp_path):
    for name, start in ("a", 10), ("b", 20):
        root = with_vendor(tmp_path / name, name, start, "path")
        assert "by name" not in install(root, tmp_path / "site")
    assert calls(tmp_path / "site", "a", "b") == "12 22"


def test_a_plugin_is_opened_by_path_on_arm(tmp_path):
    root = with_vendor(tmp_path / "a", "a", 10, "path", compiler="aarch64-linux-gnu-gcc")
    install(root, tmp_path / "site", "-t", "arm")
    assert calls(tmp_path / "site", "a", python=arm_python(tmp_path / "arm")) == "12"


@pytest.mark.parametrize("soname", [True, False])
def test_a_plugin_that_is_opened_by_name_works_and_is_warned_of(tmp_path, soname):
    root = with_vendor(tmp_path / "a", "a", 10, '"libplug.so"', soname=soname)
    assert "libcam.so seems to open libplug.so by name" in install(root, tmp_path / "site")
    assert calls(tmp_path / "site", "a") == "12"


def with_counter(root, name, start, storage="", core="int peek() { return count(); }"):
    counter = COUNTER % (storage, start)
    files = {
        "cubuild.yaml": f"""
            name: {name}
            artifacts:
              core: {{kind: shared, sources: core.cpp}}
              {name}1: {{kind: python, sources: 1.cpp, uses: core}}
              {name}2: {{kind: python, sources: 2.cpp, uses: core}}
        """,
        "core.cpp": counter + core,
        "1.cpp": MODULE % (counter, "++count()", f"{name}1"),
        "2.cpp": MODULE % (counter, "++count()", f"{name}2"),
    }
    return write(root, files)


@pytest.mark.parametrize("storage", ["", "thread_local"])
def test_each_build_has_one_copy_of_an_inline_functions_variable(tmp_path, storage):
    for name, start in ("a", 10), ("b", 20):
        root = with_counter(tmp_path / name, name, start, storage)
        assert "inline" not in install(root, tmp_path / "site")
    assert calls(tmp_path / "site", "a1", "b2", "a2", "b1") == "11 21 12 22"


def test_modules_share_a_variable_that_no_library_defines(tmp_path):
    root = with_counter(tmp_path / "a", "a", 10, core="int unrelated;")
    assert "count()::n: defined inline in" in install(root, tmp_path / "site")
    assert calls(tmp_path / "site", "a1", "a2") == "11 12"


def test_a_library_that_prefers_its_own_symbols_shares_the_variable(tmp_path):
    root = with_counter(tmp_path / "a", "a", 10, core="int next() { return ++count(); }")
    project = """
        name: a
        artifacts:
          core: {kind: shared, sources: core.cpp, flags: {link: ["-Wl,-Bsymbolic"]}}
          a: {kind: python, sources: 1.cpp, uses: core}
    """
    module = MODULE % (COUNTER % ("", 10) + "int next();", "(++count(), next())", "a")
    install(write(root, {"cubuild.yaml": project, "1.cpp": module}), tmp_path / "site")
    assert calls(tmp_path / "site", "a") == "12"


def test_a_plugin_among_the_data_shares_its_own_builds_variable(tmp_path):
    for name, start in ("a", 10), ("b", 20):
        counter = COUNTER % ("", start)
        call = f'((int (*)())dlsym(dlopen("{tmp_path}/site/{name}/plug.so", RTLD_NOW), "next"))()'
        files = {
            "cubuild.yaml": f"""
                name: {name}
                artifacts:
                  core: {{kind: shared, sources: core.cpp}}
                  {name}: {{kind: python, sources: m.cpp, uses: core, data: plug.so}}
            """,
            "core.cpp": counter + "int peek() { return count(); }",
            "plug.cpp": counter + 'int peek(); extern "C" int next() { ++count(); return peek(); }',
            "m.cpp": MODULE % (f"#include <dlfcn.h>\n{counter}", f"(++count(), {call})", name),
        }
        root = write(tmp_path / name, files)
        run("g++", "-shared", "-fPIC", "core.cpp", "-o", "libcore.so", cwd=root)
        run("g++", "-shared", "-fPIC", "plug.cpp", "-L.", "-lcore", "-o", "plug.so", cwd=root)
        install(root, tmp_path / "site")
    assert calls(tmp_path / "site", "a", "b") == "12 22"


def test_a_variable_of_the_targets_library_stays_shared_with_it(tmp_path):
    counter, system = COUNTER % ("", 10), tmp_path / "system"
    pc = f"Name: s\nDescription: s\nVersion: 1\nLibs: -L{system} -lsys\n"
    write(system, {"s.cpp": counter + 'extern "C" int next() { return ++count(); }', "s.pc": pc})
    run("g++", "-shared", "-fPIC", "s.cpp", "-Wl,-soname,libsys.so", "-o", "libsys.so", cwd=system)
    files = {
        "cubuild.yaml": """
            name: a
            artifacts: {a: {kind: python, sources: m.cpp, uses: s}}
            requires: {s: {pkg_config: s}}
        """,
        "m.cpp": MODULE % (counter + 'extern "C" int next();', "(next(), ++count())", "a"),
    }
    root = write(tmp_path / "a", files)
    cubuild("package", "-f", "wheel", cwd=root, env={"PKG_CONFIG_PATH": system})
    run("python3", "-m", "zipfile", "-e", *root.glob("dist/*.whl"), tmp_path / "site")
    script = f"import ctypes; ctypes.CDLL('{system}/libsys.so'); import a; print(a.call())"
    assert output_of(script, tmp_path / "site", ["python3"]) == "12"
