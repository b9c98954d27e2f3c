"""A vendor's libraries, under `path` in `requires`."""

import re
import shutil
import tarfile
from textwrap import dedent

import pytest

from tests.helpers import cubuild, run, write
from tests.rigs.native_board import running_native_board
from tests.rigs.podman import podman

__all__ = ["podman"]

PROJECT = """
    name: app
    artifacts:
      app: {kind: executable, sources: main.cpp, uses: cam}
    requires:
      cam: {path: vendor x}
    targets:
      board: {board: orin, requires: {cam: {path: arm/lib/libcam.so}}}
"""
MAIN = '#include <cstdio>\n#include "cam.h"\nint main() { std::printf("%d", cam()); }'
QEMU = ("qemu-aarch64-static", "-L", "/usr/aarch64-linux-gnu")
HEADER = 'extern "C" int cam();'


def compile_c(output, code, *flags, gcc="gcc"):
    output.parent.mkdir(parents=True, exist_ok=True)
    run(gcc, "-fPIC", "-xc", "-", "-xnone", "-o", output, *flags, input=code)


def vendor(folder, value, gcc="gcc"):
    """libcam needs libcore, whose soname link is lost, and that needs libraw, with no soname."""
    lib = write(folder, {"include/cam.h": HEADER}) / "lib"
    compile_c(lib / "libraw.so", f"int raw() {{ return {value}; }}", "-shared", gcc=gcc)
    core = ("-shared", "-Wl,-soname,libcore.so.2", f"-L{lib}", "-lraw")
    compile_c(lib / "libcore.so.2.1", "int raw(); int core() { return raw(); }", *core, gcc=gcc)
    cam = ("-shared", "-Wl,-soname,libcam.so.1,-rpath,/home/vendor", lib / "libcore.so.2.1")
    compile_c(lib / "libcam.so", "int core(); int cam() { return core(); }", *cam, gcc=gcc)
    shutil.copy(lib / "libraw.so", lib / "libunused.so")


@pytest.fixture
def project(tmp_path):
    root = write(tmp_path / "app", {"cubuild.yaml": PROJECT, "main.cpp": MAIN})
    vendor(root / "vendor x", 1)
    return root


def unpack(archive, folder):
    with tarfile.open(archive) as content:
        content.extractall(folder, filter="data")
    return next(folder.iterdir())


def test_shared_libraries_link_relink_and_travel_in_a_bundle(project, tmp_path):
    assert cubuild("run", cwd=project).stdout == "1"
    vendor(project / "vendor x", 2)
    assert "link bin/app" in cubuild("build", "-v", cwd=project).stderr
    assert run(project / "build/host/bin/app").stdout == "2"
    cubuild("bundle", "-o", tmp_path / "bundle.tar.gz", cwd=project)
    shutil.rmtree(project)
    bundle = unpack(tmp_path / "bundle.tar.gz", tmp_path / "receiver")
    run("make", "-j2", "install", f"PREFIX={tmp_path}/prefix", cwd=bundle)
    shutil.rmtree(bundle)
    assert run(tmp_path / "prefix/bin/app").stdout == "2"


def make_for(machine, project, status=0):
    """Return the vendor's folders that make would link on the machine, or else its error."""
    cubuild("bundle", "-o", project.parent / "bundle.tar.gz", cwd=project)
    bundle = unpack(project.parent / "bundle.tar.gz", project.parent / "receiver")
    if status:
        return run("make", f"BUILD_FOR={machine}", cwd=bundle, status=status).stderr
    rules = run("make", "-pq", "help", f"BUILD_FOR={machine}", cwd=bundle, status=1).stdout
    return set(re.findall(r"src/(\S+)/libcam\.so", rules))


def test_a_bundle_with_no_target_has_each_machines_build(project):
    shutil.move(project / "vendor x", project / "sdk")
    vendor(project / "arm", 3, "aarch64-linux-gnu-gcc")
    text = dedent(PROJECT).replace("vendor x", "sdk")
    write(project, {"cubuild.yaml": text})
    assert make_for("x86_64", project) == {"sdk/lib"}
    assert make_for("orin", project) == {"arm/lib"}
    assert "no build of cam for xavier" in make_for("xavier", project, status=2)

    shutil.copytree(project / "arm/lib", project / "sdk/lib/arm64")
    assert make_for("xavier", project) == {"sdk/lib/arm64"}
    write(project, {"cubuild.yaml": text + "  second: {board: orin}\n"})
    assert "board and second name different" in cubuild("bundle", cwd=project).stderr
    assert "no build of cam for orin" in make_for("orin", project, status=2)
    write(project, {"cubuild.yaml": text.replace("arm/lib", "absent")})
    assert "no file or folder" in cubuild("bundle", cwd=project).stderr
    assert "no build of cam for orin" in make_for("orin", project, status=2)


def test_a_target_takes_its_own_build_which_loads_and_ships(project, tmp_path):
    error = cubuild("cross", "-t", "jetson", cwd=project, status=2).stderr
    assert "cubuild.yaml:6: vendor x/lib/libcam.so is built for x86_64" in error
    vendor(project / "arm", 3, "aarch64-linux-gnu-gcc")
    cubuild("test", "-t", "board", "--load-only", cwd=project)
    cubuild("package", "-t", "board", cwd=project)
    package = unpack(project / "dist/app-board-aarch64.tar.gz", tmp_path / "unpacked")
    shipped = {each.name for each in package.glob("lib/*.so*")}
    assert shipped == {"libcam.so.1", "libcore.so.2", "libraw.so"}
    emulated = run(*QEMU, package / "bin/app")
    assert emulated.stdout == "3"


def test_a_shared_library_brings_it_to_a_board_and_into_a_container(
    project, tmp_path, host_toolchain, podman
):
    vendor(project / "arm", 3, "aarch64-linux-gnu-gcc")
    image = podman.registry.publish("debian", "amd64")[0]
    (tmp_path / "pc").mkdir()
    with running_native_board(tmp_path / "pc", host_toolchain.cuda_root) as pc:
        text = f"""
            name: app
            artifacts:
              grab: {{kind: shared, sources: grab.c, uses: cam}}
              app: {{kind: executable, sources: main.c, uses: grab}}
            requires: {{cam: {{path: vendor x}}}}
            targets:
              pc: {{cpu: x86_64, os: debian12, cuda: 13.0, sm: 90, ssh: "{pc.ssh}"}}
              board: {{board: orin, base_image: "{image}", requires: {{cam: {{path: arm}}}}}}
        """
        sources = {"grab.c": "int cam(); int grab() { return cam() + 40; }"}
        sources["main.c"] = "int grab(); int main() { return grab(); }"
        write(project, {"cubuild.yaml": text, **sources})
        cubuild("run", "-t", "pc", "--on-board", cwd=project, env=pc.env, status=41)
        cubuild("run", "-t", "pc", cwd=project, env=pc.env, status=41)
    cubuild("cross", "-t", "board", "--container", cwd=project, env=podman.env)
    run(*QEMU, project / "build/board/bin/app", status=43)


def test_a_packaged_static_library_brings_its_archives_and_headers(tmp_path):
    project = """
        name: kit
        artifacts: {kit: {kind: static, sources: kit.cpp, include: api, uses: cam}}
        requires: {cam: {path: ../sdk, libs: [core, cam], link: static}}
    """
    files = {
        "kit/cubuild.yaml": project,
        "kit/api/kit.h": "#include <cam.h>\nint kit();",
        "kit/kit.cpp": '#include "kit.h"\nint kit() { return cam(); }',
        "sdk/include/cam.h": HEADER,
        "sdk/include/private.h": "",
        "sdk/lib/libcam.so": "not chosen",
        "user.cpp": "#include <kit.h>\nint main() { return kit(); }",
    }
    write(tmp_path, files)
    codes = {"core": "int core() { return 7; }", "cam": "int core(); int cam() { return core(); }"}
    for name, code in codes.items():
        compile_c(tmp_path / "member.o", code, "-c")
        run("ar", "rcs", tmp_path / f"sdk/lib/lib{name}.a", tmp_path / "member.o")
    cubuild("package", cwd=tmp_path / "kit")
    package = unpack(tmp_path / "kit/dist/kit-host-x86_64.tar.gz", tmp_path / "unpacked")
    assert {each.name for each in package.glob("include/**/*.h")} == {"kit.h", "cam.h"}
    environment = {"PKG_CONFIG_PATH": package / "lib/pkgconfig"}
    flags = run("pkg-config", "--cflags", "--libs", "kit", env=environment).stdout.split()
    run("g++", "user.cpp", *flags, cwd=tmp_path)
    run(tmp_path / "a.out", status=7)


def test_an_archive_takes_part_in_the_device_link_and_is_checked_for_the_gpu(tmp_path):
    maker = """
        name: gain
        artifacts: {gain: {kind: static, sources: gain.cu, rdc: true, device_link: false}}
    """
    user = """
        name: app
        artifacts: {app: {kind: executable, sources: main.cu, uses: gain}}
        requires: {gain: {path: ../gain/build/jetson/lib/libgain.a}}
    """
    files = {
        "gain/cubuild.yaml": maker,
        "gain/gain.cu": "__device__ int gain() { return 2; }\n__global__ void theirs() {}",
        "app/cubuild.yaml": user,
        "app/main.cu": "__device__ int gain();\n__global__ void k(int *p) { *p = gain(); }\n"
        "int main() {}",
    }
    write(tmp_path, files)
    cubuild("cross", "-t", "jetson", cwd=tmp_path / "gain")
    assert "device-link" in cubuild("cross", "-v", "-t", "jetson", cwd=tmp_path / "app").stderr
    error = cubuild("bundle", "-t", "xavier", cwd=tmp_path / "app", status=2).stderr
    assert "libgain.a has kernel theirs() only as sm_87" in error


def test_a_library_that_calls_the_cuda_runtime_shares_the_programs(project, host_toolchain):
    runtime = host_toolchain.libraries["cudart"].library_dirs[0]
    code = "int cudaRuntimeGetVersion(); int cam() { int v; cudaRuntimeGetVersion(&v); return 5; }"
    flags = ("-shared", next(runtime.glob("libcudart.so.*")))
    compile_c(project / "vendor x/lib/libcam.so", code, *flags)
    assert cubuild("run", cwd=project).stdout == "5"


def test_other_build_tools_get_the_library(project):
    command = "$CXX main.cpp $(pkg-config --cflags --libs cam) && ./a.out"
    shutil.move(project / "vendor x", project / "vendor")
    write(project, {"cubuild.yaml": PROJECT.replace("vendor x", "vendor")})
    (project / "vendor/lib/libcam.so.1").symlink_to("libcam.so")
    (project / "vendor/lib/libcore.so.2").symlink_to("libcore.so.2.1")
    assert cubuild("exec", "--", "sh", "-c", command, cwd=project).stdout == "1"


def test_a_shipped_tensorrt_engine_gets_a_warning(tmp_path):
    project = "name: app\nartifacts: {app: {kind: executable, sources: a.c, data: models}}"
    models = {"models/a.plan": b"ftrt\0", "models/b.engine": b"{}", "models/route.plan": b"{}"}
    write(tmp_path, {"cubuild.yaml": project, "a.c": "int main() {}", **models})
    for command in ("bundle", "package"):
        lines = cubuild(command, cwd=tmp_path).stderr.splitlines()
        named = [line.split()[1] for line in lines if "is a TensorRT engine" in line]
        assert named == ["models/a.plan", "models/b.engine"]


@pytest.mark.parametrize("listed", ["", "api, sdk/login.h"])
def test_a_vendors_header_with_a_secret_is_packaged_only_if_named(tmp_path, listed):
    project = f"""
        name: kit
        artifacts: {{kit: {{kind: static, sources: kit.c, include: api, uses: cam}}}}
        requires: {{cam: {{path: sdk/libcam.a}}}}
        package: {{headers: [{listed}]}}
    """
    files = {"cubuild.yaml": project, "api/kit.h": "#include <cam.h>", "kit.c": "int kit;"}
    files |= {"sdk/cam.h": '#include "login.h"', "sdk/login.h": f'#define T "hf_{"aB" * 17}"'}
    write(tmp_path, files)
    compile_c(tmp_path / "member.o", "int cam;", "-c")
    run("ar", "rcs", tmp_path / "sdk/libcam.a", tmp_path / "member.o")
    done = cubuild("package", cwd=tmp_path)
    names = run("tar", "-tf", tmp_path / "dist/kit-host-x86_64.tar.gz").stdout
    assert "cam/cam.h" in names and ("login.h" in names) == bool(listed)
    assert ("sdk/login.h is left out" in done.stderr) != bool(listed)
