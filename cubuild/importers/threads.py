"""Whether a target's cross compiler has OpenMP. The plan needs this before any tool is fetched."""

import platform
from collections.abc import Mapping

from cubuild.base.process import run
from cubuild.deps.compiler import which
from cubuild.deps.own_tools import with_sdk
from cubuild.deps.recipes import compiler_recipe
from cubuild.targets.model import Target


def cross_compiler_has_openmp(target: Target, environ: Mapping[str, str]) -> bool:
    if name := with_sdk(target).compiler:
        if not (cxx := which(name, environ)):
            return True  # the search for the toolchain explains that
        argv = [str(cxx), "-fopenmp", "-fsyntax-only", "-xc++", "-"]
        return not run(argv, env=environ, stdin="#include <omp.h>\n").status
    # Every g++ that is fetched comes with libgomp; clang comes with no runtime for the target.
    cpu = "aarch64" if platform.machine() == "aarch64" else "x86_64"
    return "clang" not in compiler_recipe(target, cpu).cxx
