"""Runs doctor, and plants faults for it to find."""

import json
import os
from pathlib import Path

from tests.helpers import cubuild, run, write


def doctor(folder, *arguments, env=None, status=0):
    """Its checks by id. Unless `env` names an engine, it meets none."""
    env = {"DOCKER_HOST": f"unix://{folder}/none.sock", **(env or {})}
    done = cubuild("doctor", "--json", *arguments, cwd=folder, env=env, status=status, input="")
    return {check["id"]: check for check in json.loads(done.stdout)["checks"]}


def having(status, checks):
    return {name for name, check in checks.items() if check["status"] == status}


def make_driver(folder, cc=("cc",), version=13000, sms="90", init=0, complaint=""):
    """Returns the variables with which programs find it."""
    folder.mkdir(parents=True, exist_ok=True)
    macros = {"VERSION": version, "SMS": sms, "INIT": init, "COMPLAINT": json.dumps(complaint)}
    options = [f"-D{name}={value}" for name, value in macros.items()]
    source = Path(__file__).with_name("driver_stand_in.c")
    shared = ("-shared", "-fPIC", "-Wl,-soname,libcuda.so.1")
    run(*cc, *shared, *options, "-xc", source, "-o", folder / "libcuda.so.1")
    return {"LD_LIBRARY_PATH": folder}


def make_tensorrt_without_dla(root, cc=("cc",)):
    """Libraries that need libnvdla_compiler.so, as a JetPack's do, and no such file."""
    version = "".join(f"#define NV_TENSORRT_{n}\n" for n in ("MAJOR 10", "MINOR 3", "PATCH 0"))
    write(root, {"include/NvInfer.h": "#error a stand-in\n", "include/NvInferVersion.h": version})
    lib = root / "lib"
    lib.mkdir()
    empty = (*cc, "-shared", "-xc", os.devnull)
    run(*empty, "-o", lib / "libnvdla_compiler.so")
    for name in ("nvinfer", "nvinfer_plugin", "nvonnxparser"):
        needing = (f"-L{lib}", "-Wl,--no-as-needed", "-lnvdla_compiler")
        run(*empty, *needing, "-o", lib / f"lib{name}.so")
    (lib / "libnvdla_compiler.so").unlink()
    return root
