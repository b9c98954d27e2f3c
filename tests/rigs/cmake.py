"""Small CMake projects in C, and their bundles."""

from tests.helpers import cubuild, run, write


def project(root, lines, files):
    lists = f"cmake_minimum_required(VERSION 3.18)\nproject(p C)\n{lines}"
    artifact = "name: p\nartifacts: {p: {kind: cmake, path: .}}"
    return write(root, {"cubuild.yaml": artifact, "CMakeLists.txt": lists, **files})


def make_bundle(root, toolchain, env=None, status=0):
    """Unpack a new bundle over the last one in `there`, and return what make says."""
    top = write(root.parent / "there", {"empty": ""})
    cubuild("bundle", "-o", root.parent / "b.tar.gz", cwd=root)
    run("tar", "xf", "../b.tar.gz", "--strip-components=1", cwd=top)
    env = {"NVCC": toolchain.nvcc[0], **(env or {})}
    return run("make", "SM=90", cwd=top, env=env, status=status).stderr
