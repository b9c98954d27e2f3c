"""Each proof is a tiny project, so that it gets the flags that users' projects get."""

import json
import shutil
from pathlib import Path

from cubuild.doctor.tools import Proof
from cubuild.plan.commands import make_plan
from cubuild.plan.model import Plan
from cubuild.project.files import collect_files
from cubuild.project.load import load_project
from cubuild.project.model import PROJECT_FILE, Project
from cubuild.targets.libraries import catalogue

SOURCES = Path(__file__).parent / "sources"
PROGRAM = "bin/proof"

KERNEL = Proof("kernel", "Kernel", "kernel.cu", "cudart")
PROOFS = (
    KERNEL,
    Proof("cudnn", "cuDNN", "cudnn.cpp", "cudnn"),
    Proof("tensorrt", "TensorRT", "tensorrt.cpp", "tensorrt"),
)


def write_project(proof: Proof, folder: Path) -> tuple[Project, Plan]:
    folder.mkdir(parents=True, exist_ok=True)
    for source in (SOURCES / proof.source, *SOURCES.glob("*.h")):
        shutil.copyfile(source, folder / source.name)
    artifact = {"kind": "executable", "sources": proof.source, "uses": proof.library}
    content = {"name": "proof", "artifacts": {"proof": artifact}}
    (folder / PROJECT_FILE).write_text(json.dumps(content), encoding="utf-8")
    project = load_project(folder)
    return project, make_plan(project, collect_files(project), catalogue(), debug=False)
