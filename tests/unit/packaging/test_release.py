"""Names, dependencies and refusals of packages, with no compiler."""

from dataclasses import replace
from itertools import pairwise
from pathlib import Path

import pytest
from cyclonedx.schema import SchemaVersion
from cyclonedx.validation.json import JsonStrictValidator
from debian.deb822 import Deb822, PkgRelation
from debian.debfile import DebFile
from debian.debian_support import Version
from hypothesis import given
from hypothesis import strategies as st

from cubuild.backends.local.reproducible import SOURCE_PATH, ReproducibleContext, make_reproducible
from cubuild.backends.make.secret_filter import SecretFilter
from cubuild.commands.package import package
from cubuild.packaging.debian import debian_depends, debian_package_of, make_debs, write_deb
from cubuild.packaging.headers import public_headers
from cubuild.packaging.manifest import Provenance
from cubuild.packaging.model import NeededLibrary, Release, debian_version
from cubuild.packaging.sbom import sbom_json
from cubuild.plan.model import File
from cubuild.project.load import load_project
from cubuild.store.model import Pin
from cubuild.targets.resolve import resolve_target
from cubuild.toolchain.model import FoundLibrary, Toolchain
from cubuild.toolchain.recipes import library_recipe, toolkit_recipe
from cubuild.util.errors import InputError
from cubuild.util.reporter import Reporter
from cubuild.util.settings import Settings
from tests.helpers import write
from tests.rigs.gpu_coder import component, under
from tests.rigs.planning import Planned

LIBRARY = "artifacts: {lib: {kind: static, sources: src/*.cu, include: [%s]}}\n"


def project_in(root, head="name: fog", include="", files=None):
    text = f"{head}\n{LIBRARY % include}"
    return load_project(write(root, {"cubuild.yaml": text, "src/a.cu": "", **(files or {})}))


def toolchain_for(name="orin-jp6.2", **changes):
    target = replace(resolve_target(name, None, Reporter()), **changes)
    runtime = {"cudart": FoundLibrary("cudart", target.cuda, (), (), ())}
    tools = [(tool,) for tool in ("nvcc", "g++", "gcc", "ar", "objcopy")]
    return Toolchain(target, Path("/cuda"), "12.6.85", *tools, "aarch64-linux-gnu", runtime)


def release_of(project, toolchain=None, needs=(), versions=None, files=None):
    toolchain = toolchain or toolchain_for()
    return Release(project, toolchain, False, 0, (), (), needs, versions or {}, files or {}, {})


def test_depends_follow_from_what_the_binaries_need(tmp_path):
    plain = ("libc.so.6", "libm.so.6", "libstdc++.so.6", "libcublasLt.so.12", "libcuda.so.1")
    needs = (
        *(NeededLibrary(name, None, None) for name in plain),
        NeededLibrary("libcudnn.so.9", "cudnn", "9.3.0"),
    )
    versions = {"GLIBC": "2.34", "GLIBCXX": "3.4.21", "CXXABI": "1.3.13"}
    project = project_in(tmp_path, "name: fog\npackage: {depends: 'ffmpeg | libav-tools'}")
    assert debian_depends(release_of(project, needs=needs, versions=versions)) == [
        "libc6 (>= 2.34)",
        "libcublas-12-6",
        "libcudnn9-cuda-12 (>= 9.3)",
        "libstdc++6 (>= 11)",
        "nvidia-l4t-cuda",
        "nvidia-l4t-core (>= 36)",
        "nvidia-l4t-core (<< 37)",
        "ffmpeg | libav-tools",
    ]


@pytest.mark.parametrize("name", ["nano-jp4.6", "xavier-jp5.1", "orin-jp6.0", "orin-jp6.2", "thor"])
def test_nvidia_packages_have_the_names_under_which_they_are_fetched(name):
    target = replace(toolchain_for(name).target, packages="nvidia")
    names = ("cublas", "cufft", "curand", "cusolver", "cusparse", "npp", "nvrtc", "cupti", "cudnn")
    names += ("tensorrt", "nvjpeg", "nvfatbin", "cufile")
    recipes = [recipe for each in names if (recipe := library_recipe(each, target, "x86_64"))]
    recipes.append(toolkit_recipe(target, "x86_64"))
    fetched = {spec for recipe in recipes for group in recipe.packages for spec in group.specs}
    sonames = [each.replace("*", "") for each in target.sonames if each.startswith("lib")]
    ours = {
        debian_package_of(each, target) for each in sonames if each.startswith(("libcu", "libn"))
    }
    unlinked = {None, *(each for each in ours if each and ("nvtx" in each or "jitlink" in each))}
    assert len(ours - unlinked) >= 11 and ours - unlinked <= fetched


def test_another_library_is_looked_up_in_the_sysroot_or_must_be_named(tmp_path):
    needs, sysroot = (NeededLibrary("libpng16.so.16", None, None),), tmp_path / "sysroot"
    release = release_of(project_in(tmp_path), toolchain_for(sysroot=sysroot), needs)
    with pytest.raises(InputError, match=r"which Debian package holds libpng16\.so\.16"):
        debian_depends(release)
    lines = "udeb: libpng16 16 libpng16-16-udeb\nlibpng16 16 libpng16-16 (>= 1.6.2-1)\n"
    write(sysroot, {"var/lib/dpkg/info/libpng16-16:arm64.shlibs": lines})
    assert debian_depends(release)[0] == "libpng16-16 (>= 1.6.2-1)"


def test_versions_keep_their_order_for_dpkg(tmp_path):
    texts = ("0.9", "1.0-beta2", "1.0.RC1", "v1.0", "1.0-2", "1.0_1", "1.10")
    projects = (project_in(tmp_path, f"name: fog\nversion: {text}") for text in texts)
    versions = [make_debs(release_of(each))[0].fields["Version"] for each in projects]
    assert all(Version(earlier) < Version(later) for earlier, later in pairwise(versions))
    assert debian_version(project_in(tmp_path)) == "0.0.0"


@given(st.text(st.characters(categories=("L", "N", "P", "S", "Zs")), min_size=1), st.binary())
def test_a_deb_keeps_any_description_and_content(tmp_path, text, content):
    text = "x " + text.replace("'", "''") + "\n\n  Depends: more"
    project = project_in(tmp_path, f"name: fog\npackage: {{description: '{text}'}}")
    write_deb(make_debs(release_of(project, files={"bin/a b": content}))[0], tmp_path / "a.deb", 1)
    with DebFile(tmp_path / "a.deb") as deb:
        control = Deb822(deb.control.get_content("control").decode())
        assert deb.data.get_content("opt/fog/bin/a b") == content
    assert control["Description"].splitlines()[0] == project.file.package.description
    assert len(PkgRelation.parse_relations(control["Depends"])) == 2


@pytest.mark.parametrize("license", ["mit", "MIT OR Apache-2.0", "Ours & <no> one else's"])
def test_the_sbom_is_valid_for_every_source_of_packages(tmp_path, license):
    sources = ("conda", "pypi", "redist", "jetson-apt", "cuda-apt", "url")
    pins = [Pin(s, "a+b", "1:2", f"noarch/{s}-1-h0.conda", "0" * 64, 1) for s in sources]
    project = project_in(tmp_path, f'name: fog\npackage: {{license: "{license}"}}')
    release = release_of(project, replace(toolchain_for(), packages=tuple(pins)))
    text = sbom_json(release, Provenance("g++", True, {}, {"bin/a": "1" * 64}), b"{}").decode()
    assert JsonStrictValidator(SchemaVersion.V1_6).validate_str(text) is None
    assert text.count('"purl"') == len(sources) and license.lower() in text.lower()


def headers_of(root, head="name: fog", include="", files=None):
    project, plan = project_in(root, head, include, files), Planned(root).plan
    return public_headers(project, plan, plan.products, SecretFilter(project, Reporter()))


def test_header_folders_merge_where_they_can_and_never_name_the_checkout(tmp_path):
    files = {"api/a.h": '#include "b.h"', "api/notes.txt": "", "../common/b.h": "", "src/c.h": ""}
    found = headers_of(tmp_path / "checkout", include="api, ../common, /usr/include", files=files)
    assert sorted(found.files) == ["include/a.h", "include/b.h"]
    assert found.folders == {"lib": ("include",)}
    found = headers_of(tmp_path / "checkout", include="api, ../common", files={"api/b.h": ""})
    apart = ["include/common/b.h", "include/project/api/a.h", "include/project/api/b.h"]
    assert sorted(found.files) == apart
    assert found.folders == {"lib": ("include/project/api", "include/common")}
    found = headers_of(tmp_path / "checkout", files={"src/a.cu": '#include "c.h"'})
    assert list(found.files) == ["include/c.h"]


@pytest.mark.parametrize("include", ["", ".", "..", "../project", "link"])
def test_nothing_but_included_headers_comes_from_the_projects_root(tmp_path, include):
    files = {"src/a.cu": '#include "a.h"\n#include "../api/b.h"', "src/a.h": "", "api/b.h": ""}
    strays = ("secrets.h", "src/unused.h", "venv/include/x.h", "../other/y.h")
    root = write(tmp_path / "project", dict.fromkeys(strays, ""))
    (root / "link").symlink_to(".")
    found = headers_of(root, include=include, files=files)
    assert sorted(Path(path).name for path in found.files) == ["a.h", "b.h"]
    assert found.folders["lib"]


def test_virtualenvs_build_folders_and_keys_are_not_packaged_as_headers(tmp_path):
    strays = ("py/pyvenv.cfg", "py/include/x.h", "out/CMakeCache.txt", "out/y.h", "build/z.h")
    strays += ("build/objects/z.o", "a/build/arm/CMakeCache.txt", "a/build/version.h")
    files = {f"api/{path}": "" for path in (*strays, "deep/a.h", "build/used.h")}
    files |= {"src/a.cu": '#include "build/used.h"', ".env": "A=1"}
    files["api/key.h"] = f'auto k = "-----BEGIN PRIVATE KEY-----\\n"\n  "{"A" * 64}\\n";'
    (write(tmp_path, files) / "api/settings.h").symlink_to("../.env")
    found = headers_of(tmp_path, include="api", files=files)
    assert sorted(found.files) == ["include/build/used.h", "include/deep/a.h"]
    for listed, expected in (("api/*.h", []), ("api/key.h", ["include/key.h"])):
        found = headers_of(tmp_path, f"name: fog\npackage: {{headers: {listed}}}", "api")
        assert list(found.files) == expected


def test_an_include_folder_gives_headers_with_no_ending_and_in_a_folder_named_dist(tmp_path):
    files = {
        "api/dist/gamma.h": "",
        "api/Core": '#include "dist/gamma.h"',
        "api/README": "Use\n#include <a>",
    }
    found = headers_of(tmp_path, include="api", files=files)
    assert sorted(found.files) == ["include/Core", "include/dist/gamma.h"]


def test_an_include_folder_gives_headers_of_any_ending_and_in_a_folder_named_build(tmp_path):
    headers = dict.fromkeys(("a.tcc", "a.txx", "a.def", "build/bvh.h"), "")
    headers |= {"b.cuinc": "// B\n#ifndef B\n#define B"}
    others = dict.fromkeys(
        ("c.h.in", "c.h~", "c.h.orig", "c.bak", "c_h.in", "b.cu"), "#pragma once"
    )
    others |= {"d.c": "#ifndef _GNU_SOURCE\n#define _GNU_SOURCE", "d.cl": "#include <a>"}
    files = {f"api/{name}": text for name, text in (headers | others).items()}
    found = headers_of(tmp_path, include="api", files=files)
    assert set(found.files) == {f"include/{name}" for name in headers}


def test_no_header_beside_the_sources_hides_one_of_the_c_library(tmp_path):
    files = {"src/a.cu": '#include "a.h"\n#include "features.h"', "src/features.h": ""}
    alone = headers_of(tmp_path, files={**files, "src/a.cu": '#include "features.h"'})
    assert (list(alone.files), alone.folders) == (["include/lib/features.h"], {"lib": ("include",)})
    found = headers_of(tmp_path, files={**files, "src/a.h": ""})
    assert list(found.files) == ["include/a.h", "include/lib/features.h"]
    with pytest.raises(InputError, match=r"src/features\.h would hide"):
        headers_of(tmp_path, files={**files, "src/a.h": '#include "features.h"'})


def test_headers_that_only_a_flag_finds_are_shipped_and_hide_none(tmp_path):
    def headers(library):
        write(tmp_path, {"cubuild.yaml": f"name: p\nartifacts: {{p: {{kind: static, {library}}}}}"})
        project, plan = load_project(tmp_path), Planned(tmp_path).plan
        return public_headers(project, plan, plan.products, SecretFilter(project, Reporter()))

    write(tmp_path, {"src/a.c": "#include <p/a.h>", "api/p/a.h": "", "common/features.h": ""})
    assert list(headers("sources: src/a.c, flags: {c: [-Iapi]}").files) == ["include/p/a.h"]
    write(tmp_path, {"src/b.c": '#include "b.h"\n#include <p/a.h>', "src/b.h": ""})
    both = headers("sources: src/b.c, flags: {c: [-Iapi, -I.]}")
    assert sorted(both.files) == ["include/b.h", "include/p/a.h"]
    assert list(headers("sources: src/b.c, include: /usr/include").files) == ["include/b.h"]
    write(tmp_path, {"api/p/a.h": '#include "features.h"'})
    with pytest.raises(InputError, match="would hide"):
        headers("sources: src/a.c, include: api, flags: {c: [-iquote, common]}")


def test_an_inherited_include_folder_costs_a_library_none_of_its_own_headers(tmp_path):
    artifacts = (
        "core: {kind: static, sources: core/core.c, include: core/api}, "
        "algo: {kind: static, sources: algo/algo.c, uses: core}"
    )
    files = {"core/core.c": "", "core/api/core.h": "", "algo/algo.h": '#include "core.h"'}
    files |= {"algo/algo.c": '#include "algo.h"', "algo/unused.h": ""}
    write(tmp_path, {"cubuild.yaml": f"name: p\nartifacts: {{{artifacts}}}", **files})
    project, plan = load_project(tmp_path), Planned(tmp_path).plan
    found = public_headers(project, plan, plan.products, SecretFilter(project, Reporter()))
    assert sorted(found.of["algo"]) == ["include/algo.h", "include/core.h"]


def test_a_wrappers_header_ships_beside_those_of_generated_code(tmp_path):
    library = "{kind: static, gpu_coder: gen, sources: src/wrap.cpp}"
    files = {"src/wrap.cpp": '#include "wrap.h"', "src/wrap.h": '#include "scale.h"'}
    files |= {"cubuild.yaml": f"name: p\nartifacts: {{p: {library}}}", **under("gen", component())}
    project, plan = load_project(write(tmp_path, files)), Planned(tmp_path).plan
    found = public_headers(project, plan, plan.products, SecretFilter(project, Reporter()))
    assert {"include/wrap.h", "include/scale.h"} <= found.files.keys()


def test_chosen_headers_bring_only_what_they_include(tmp_path):
    files = {"a.h": '#include "src/b.h"', "src/b.h": "", "src/secret.h": "", "build/x.h": ""}
    assert not headers_of(tmp_path, include=".", files=files).files
    found = headers_of(tmp_path, "name: fog\npackage: {headers: a.h}", ".")
    assert sorted(found.files) == ["include/a.h", "include/src/b.h"]
    with pytest.raises(InputError, match="matches no header"):
        headers_of(tmp_path, "name: fog\npackage: {headers: nothing/*.h}", ".")
    with pytest.raises(InputError, match="in no packaged library's"):
        headers_of(tmp_path, "name: fog\npackage: {headers: a.h}", "src")


@pytest.mark.parametrize(
    ("head", "more", "message"),
    [
        ("name: x", {}, "allows a package named 'x'"),
        ("name: fog\nversion: latest", {}, "Debian does not allow the version"),
        ("name: fog\npackage: {depends: 'a >= 1'}", {}, "dpkg cannot read"),
        ("name: fog\npackage: {artifacts: lob}", {}, "did you mean 'lib'"),
        ("name: fog", {"SOURCE_DATE_EPOCH": "today"}, "not a time"),
        ("name: fog", {}, "orin-jp9"),
    ],
)
def test_bad_input_is_refused_before_anything_is_built(tmp_path, head, more, message):
    project_in(tmp_path, head)
    with pytest.raises(InputError, match=message.replace("orin-jp9", r"\b9\b")):
        package(tmp_path, ["host", "orin-jp9"], settings=Settings(environ=more), formats=["deb"])
    assert not (tmp_path / "build").exists()


def test_private_symbols_differ_between_files_and_between_projects(tmp_path):
    def units(name):
        project_in(tmp_path, f"name: {name}", files={"src/b.cu": ""})
        around = ReproducibleContext(toolchain_for(), (tmp_path,), 0, "", frozenset({SOURCE_PATH}))
        steps = [
            step for step in make_reproducible(Planned(tmp_path).plan, around).steps if step.source
        ]
        assert all(step.argv[-3] == File("project", step.source.path) for step in steps)
        return [arg for step in steps for arg in step.argv if "orig_src_path" in str(arg)]

    assert len({*units("one"), *units("two")}) == 4
