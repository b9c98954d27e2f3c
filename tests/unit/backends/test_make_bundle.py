import hashlib
import os
import tarfile
import zipfile

import pytest

from cubuild.commands.bundle import bundle
from cubuild.util.errors import InputError
from cubuild.util.settings import Settings
from tests.helpers import write


def project(root, files, extra="", sources="main.cu"):
    text = f"name: demo\nartifacts:\n  app:\n    kind: executable\n    sources: {sources}\n"
    text += "".join(f"    {line}\n" for line in extra.splitlines())
    text += "targets:\n  board: {board: orin, ssh: me@secret-host}\n"
    return write(root, {"main.cu": "", **files, "cubuild.yaml": text})


def make_bundle(root, output=None, target="host", **environ):
    return bundle(root, target, output=output, settings=Settings(environ=environ))


def contents(root, **options):
    with tarfile.open(make_bundle(root, **options).path) as tar:
        files = (each for each in tar if each.isfile())
        return {each.name.removeprefix("demo/"): tar.extractfile(each).read() for each in files}


def sources(files):
    return {name.removeprefix("src/") for name in files if name.startswith("src/")}


def test_exactly_the_needed_files_travel(tmp_path):
    files = {
        "main.cu": '#if 0\n#include "dead.h"\n#endif\n#include <a.h>\n#include "nowhere.h"\n',
        "dead.h": '#include "dead.h"\n// #include "unused.h"',
        "one/a.h": "#include_next <b.h>",
        "two/a.h": "",
        "two/b.h": "",
        "unused.h": "",
        "data/w.bin": "w",
        "data/.env": "KEY=1",
        "data/.git/config": "",
    }
    extra = "include: [one, two]\ndata: [data, 'data/.*', '*.yaml']"
    found = contents(project(tmp_path, files, extra))
    assert sources(found) == {"main.cu", "dead.h", "one/a.h", "two/b.h", "data/w.bin"}
    sums = dict(line.split("  ")[::-1] for line in found.pop("SHA256SUMS").decode().splitlines())
    assert sums == {name: hashlib.sha256(data).hexdigest() for name, data in found.items()}


def test_outside_files_keep_their_positions_and_leak_nothing(tmp_path):
    write(tmp_path, {"secret-up/common/x.h": "", "secret-far/sdk/y.h": "", "secret-far/z.c": ""})
    root = project(
        tmp_path / "secret-up/secret-name",
        {"main.cu": '#include "../common/x.h"\n#include <y.h>'},
        f"include: ['{tmp_path}/secret-far/sdk']",
        sources=f"[main.cu, '{tmp_path}/secret-far/z.c']",
    )
    found = contents(root, target="board")
    expected = {"project/main.cu", "common/x.h", "external/z.c", "external/folder/y.h"}
    assert sources(found) == expected
    assert not [name for name, data in found.items() if b"secret" in data + name.encode()]


def test_a_folder_that_the_sources_name_keeps_its_name(tmp_path):
    root = project(tmp_path / "lib", {"main.cu": "#include <lib/a.h>", "a.h": ""}, "include: ..")
    assert sources(contents(root)) == {"lib/main.cu", "lib/a.h"}


def test_a_link_to_its_own_folder_ends(tmp_path):
    files = {"main.cu": '#include "me/a.h"', "a.h": '#include "me/a.h"\n#include "you/a.h"'}
    root = project(tmp_path, files, "include: .")
    for name in ("me", "you"):
        (root / name).symlink_to(".")
    assert {"me/a.h", "you/a.h"} <= sources(contents(root))


def test_includes_through_macros(tmp_path):
    main = """\
        #include "pick.h"
        #include CONFIG
        #include STR(MODEL.h)
        #include KIND
        #ifdef PLUGIN
        #include PLUGIN
        #endif
        """
    pick = (
        '#define S(x) #x\n#define STR(x) S(x)\n#if A\n#define KIND "a.h"\n#else\n#define KIND <b.h>'
    )
    files = {"main.cu": main, "pick.h": pick, "conf.h": "", "fog.h": "", "a.h": "", "b.h": ""}
    extra = """include: .\ndefines: {CONFIG: '"conf.h"', MODEL: fog}"""
    assert sources(contents(project(tmp_path, files, extra))) == set(files)


def test_an_unknown_macro_include_is_refused_and_the_remedy_works(tmp_path):
    files = {"main.cu": "\n#include WHICH\n", "a.h": '#include "b.h"', "b.h": ""}
    with pytest.raises(InputError, match=r"main.cu:2: .*WHICH(.|\n)*under `data`"):
        make_bundle(project(tmp_path, files))
    assert sources(contents(project(tmp_path, files, "data: a.h"))) == set(files)


def test_paths_in_flags_travel_and_are_rewritten(tmp_path):
    files = {
        "main.cu": "#include <a.h>\n#include <b.h>\n#include <c.h>",
        **dict.fromkeys(["i/a.h", "s/b.h", "x/c.h", "i/pre.h", "v/libv.a", "e.o", "m.map"], ""),
    }
    extra = (
        "flags:\n"
        f"  cuda: ['-I{tmp_path}/i,v', -isystem, s, '-Xcompiler=-Wall,-Ix', -include, pre.h,\n"
        "         -I/usr/include/opencv4]\n"
        "  link: [-Lv, -lv, e.o, '-Wl,--version-script=m.map', -u, main]"
    )
    found = contents(project(tmp_path, {**files, "v/libunused.a": "", "main": ""}, extra))
    assert sources(found) == set(files)
    makefile = found["Makefile"].decode()
    assert "-Isrc/i,src/v -isystem src/s -Xcompiler=-Wall,-Isrc/x -include pre.h -I/usr" in makefile
    assert "-Lsrc/v -lv src/e.o -Wl,--version-script=src/m.map -u main" in makefile


@pytest.mark.parametrize(
    "flag", ["-L/home/me/lib", "'-Wl,-rpath,/home/me/lib'", "/home/me/lib/a.a", "-B/home/me/lib"]
)
def test_an_absolute_path_in_flags_is_refused(tmp_path, flag):
    with pytest.raises(InputError, match="/home/me/lib"):
        make_bundle(project(tmp_path, {}, f"flags: {{link: [{flag}]}}"))


def test_an_absolute_include_is_refused(tmp_path):
    with pytest.raises(InputError, match=r"main\.cu:1: .*absolute"):
        make_bundle(project(tmp_path, {"main.cu": f'#include "{tmp_path}/a.h"', "a.h": ""}))


def test_a_name_that_cannot_be_listed_is_refused(tmp_path):
    with pytest.raises(InputError, match=r"a\\tb"):
        make_bundle(project(tmp_path, {"data/a\tb": ""}, "data: data"))


@pytest.mark.parametrize("suffix", [".tar.gz", ".zip"])
def test_the_same_input_gives_the_same_bytes(tmp_path, suffix):
    digests = set()
    for name, mode, mtime in (("one", 0o600, 0), ("twö 2", 0o777, 4e9)):
        root = project(tmp_path / name, {"main.cu": '#include "ü.h"', "ü.h": ""})
        (root / "main.cu").chmod(mode)
        os.utime(root / "main.cu", (mtime, mtime))
        digests.add(make_bundle(root, tmp_path / f"{name}{suffix}").sha256)
    assert len(digests) == 1


def test_source_date_epoch(tmp_path):
    root = project(tmp_path, {})
    with tarfile.open(make_bundle(root, SOURCE_DATE_EPOCH="1700000000").path) as tar:
        assert {each.mtime for each in tar} == {1700000000}
    with zipfile.ZipFile(make_bundle(root, root / "a.zip", SOURCE_DATE_EPOCH="0").path) as archive:
        assert {each.date_time[0] for each in archive.infolist()} == {1980}
    with pytest.raises(InputError, match="SOURCE_DATE_EPOCH"):
        make_bundle(root, SOURCE_DATE_EPOCH="today")


@pytest.mark.parametrize(
    ("output", "cause"),
    [("w.zip", "one of the files"), ("w.rar", "kind of archive"), (".", "folder")],
)
def test_a_bad_output_is_refused_and_nothing_is_lost(tmp_path, output, cause):
    root = project(tmp_path, {"w.zip": "weights"}, "data: w.zip")
    with pytest.raises(InputError, match=cause):
        make_bundle(root, root / output)
    assert (root / "w.zip").read_text() == "weights"


@pytest.mark.parametrize(
    ("files", "uses", "gpu", "guarded"),
    [
        ({"main.cu": "__global__ void k() {}"}, "", "", True),
        ({"main.cu": '#include "k.cuh"', "k.cuh": "#include <thrust/sort.h>"}, "", "", True),
        ({}, "kernels", "", True),
        ({}, "cublas", "", True),
        ({}, "nvtx", "", False),
        ({}, "kernels", ", gpu: false", False),
    ],
)
def test_make_check_passes_no_gpu_program_without_a_gpu(tmp_path, files, uses, gpu, guarded):
    text = f"""
    name: demo
    artifacts:
      kernels: {{kind: shared, sources: lib.cu}}
      app: {{kind: executable, sources: main.cu, uses: [{uses}]}}
    tests: {{smoke: {{run: app{gpu}}}}}
    """
    write(tmp_path, {"cubuild.yaml": text, "main.cu": "", "lib.cu": "__global__ void k() {}"})
    script = contents(write(tmp_path, files))["scripts/check.sh"]
    assert (b"if ! has_gpu" in script) == guarded


def test_a_targets_own_requirement_is_the_one_looked_for(tmp_path):
    text = """
    name: demo
    artifacts: {app: {kind: executable, sources: main.cu, uses: z}}
    requires: {z: {pkg_config: usual-z}}
    targets: {board: {board: orin, requires: {z: {pkg_config: own-z}}}}
    """
    write(tmp_path, {"cubuild.yaml": text, "main.cu": ""})
    script = contents(tmp_path, target="board")["scripts/configure.sh"]
    assert b"own-z" in script and b"usual-z" not in script


@pytest.mark.parametrize("folder", ["port", "."])
def test_a_header_in_the_place_of_a_standard_one_travels(tmp_path, folder):
    wanted = {"assert.h": '#include "log/log.h"', "log/log.h": "", "bits/os_defines.h": ""}
    others = dict.fromkeys(("unrelated.h", "notes", "map", "sys/mine.h"), "")
    write(tmp_path / folder, wanted | others)
    root = project(tmp_path, {"main.cu": "#include <cassert>"}, f"include: {folder}")
    expected = {os.path.normpath(f"{folder}/{name}") for name in wanted}
    assert sources(contents(root)) == {"main.cu", *expected}


@pytest.mark.parametrize(
    ("folder", "is_installed", "expected"),
    [
        ("inc", True, {"inc/hooks.h", "inc/mine.h"}),
        (".", True, {"hooks.h", "mine.h"}),
        ("inc", False, {"inc/hooks.h", "inc/mine.h"}),
        (".", False, {"hooks.h", "mine.h"}),
    ],
)
def test_a_header_that_only_a_library_includes_travels(tmp_path, folder, is_installed, expected):
    sdk = {
        "lib/lib.h": '#include "inner.h"\n#include USER',
        "lib/inner.h": "#if __has_include(<hooks.h>)\n#endif\n#include <key.h>",
        "a.pc": f"Name: a\nDescription: a\nVersion: 1\nCflags: -I{tmp_path}/sdk",
    }
    write(tmp_path / "sdk", sdk if is_installed else {})
    keys = f"""include: {folder}\nuses: a\ndefines: {{USER: '"mine.h"'}}"""
    root = project(tmp_path / "p", {"main.cu": "#include <lib/lib.h>"}, keys)
    write(root / folder, dict.fromkeys(("hooks.h", "mine.h", "unrelated.h"), ""))
    (root / folder / "key.h").symlink_to(write(root, {".env": "KEY=1"}) / ".env")
    with (root / "cubuild.yaml").open("a") as file:
        file.write("requires: {a: {pkg_config: a}}")
    found = contents(root, PATH=os.environ["PATH"], PKG_CONFIG_PATH=str(tmp_path / "sdk"))
    assert sources(found) == {"main.cu", *expected}


def test_libraries_that_no_flag_names_travel(tmp_path):
    linked = dict.fromkeys(("v/libm.a", "v/libcublas.so", "v/libcublas.so.13"), "")
    others = dict.fromkeys(("v/libcufft.a", "v/libstdc++.so.6", "v/libasan.so"), "")
    root = project(tmp_path, linked | others, "uses: cublas\nflags: {link: -Lv}")
    assert sources(contents(root)) == {"main.cu", *linked}
