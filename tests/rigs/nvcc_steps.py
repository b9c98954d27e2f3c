"""Shows which of nvcc's steps ran, and what device code they made."""

import re
import shlex
import shutil
from pathlib import Path

from tests.helpers import run

_SECTION = r"\] (?:\.nv_fatbin|__nv_relfatbin) +\w+ +\w+ +(\w+) +(\w+)"


def device_code(object_file):
    """Return the fat binary of an object for any CPU."""
    offset, size = re.search(_SECTION, run("readelf", "-SW", object_file).stdout).groups()
    return object_file.read_bytes()[int(offset, 16) :][: int(size, 16)]


def logging_toolkit(folder, toolchain):
    """Make a toolkit and a g++ that note each slow step, and return the variables for them."""
    real, log = toolchain.cuda_root.resolve(), shlex.quote(str(folder / "log"))
    for part in (".", "bin", "nvvm", "nvvm/bin"):
        (folder / part).mkdir(exist_ok=True)
        for entry in (real / part).iterdir():
            if entry.name not in ("bin", "nvvm"):
                (folder / part / entry.name).symlink_to(entry)
    # nvcc looks for its tools beside its own real path.
    (folder / "bin/nvcc").unlink()
    shutil.copy(real / "bin/nvcc", folder / "bin")
    for tool in ("bin/cudafe++", "bin/ptxas", "nvvm/bin/cicc"):
        _script(folder / tool, f'echo {Path(tool).name} >>{log}\nexec {real / tool} "$@"')
    is_host_compile = '*" -E "*) ;; *" -x c++ "*cudafe1.cpp*)'
    _script(
        folder / "g++", f'case " $*" in {is_host_compile} echo host >>{log};; esac\nexec g++ "$@"'
    )
    return {"CUDA_PATH": folder, "CXX": folder / "g++"}


def pause_device_preprocessor(folder, toolchain, word, *, is_overtaken):
    """Make a logging toolkit's preprocessor wait after a word, until cicc has started or ended."""
    at, real = shlex.quote(str(folder)), toolchain.cuda_root.resolve()
    cicc = f"""
        touch {at}/cicc.started
        for word; do case $word in *.cpp1.ii) text=$word;; esac; done
        until {str(is_overtaken).lower()} || [ "$(tail -1 "$text")" = "#endif" ]; do sleep .05; done
        {real}/nvvm/bin/cicc "$@"; status=$?
        echo $status >>{at}/cicc.ended; exit $status"""
    preprocessor = f"""
        case "$*" in *-D__CUDA_ARCH__=*" -MD "*) ;; *) exec g++ "$@";; esac
        g++ "$@" >{at}/text || exit
        sed '/{word}/q' {at}/text
        until [ -e {at}/cicc.{"ended" if is_overtaken else "started"} ]; do sleep .05; done
        sed '1,/{word}/d' {at}/text"""
    _script(folder / "nvvm/bin/cicc", cicc)
    _script(folder / "g++", preprocessor)


def steps_run(folder):
    """Return the steps that ran since the last call."""
    log = folder / "log"
    steps = set(log.read_text().split()) if log.exists() else set()
    log.unlink(missing_ok=True)
    return steps


def _script(path, text):
    path.unlink(missing_ok=True)
    path.write_text(f"#!/bin/sh\n{text}\n")
    path.chmod(0o755)
