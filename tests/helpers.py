import os
import shutil
import subprocess
import sys
from pathlib import Path
from textwrap import dedent

ROOT = Path(__file__).parent.parent
EXAMPLES = ROOT / "examples"
CUBUILD = [sys.executable, "-m", "cubuild"]


def write(root, files):
    """Write {relative path: text or bytes} under root."""
    for name, content in files.items():
        path = root / name
        path.parent.mkdir(parents=True, exist_ok=True)
        path.write_bytes(content if isinstance(content, bytes) else dedent(content).encode())
    return root


def copy_example(name, folder):
    outputs = shutil.ignore_patterns("build", "dist", "cubuild.lock")
    return shutil.copytree(EXAMPLES / name, folder / name, ignore=outputs)


def run(*argv, cwd=None, env=None, status=0, **options):
    """Run a program and check its exit status, unless that is None. `env` adds variables."""
    done = subprocess.run(
        [str(word) for word in argv],
        cwd=cwd,
        env={**os.environ, **{name: str(value) for name, value in (env or {}).items()}},
        capture_output=True,
        encoding="utf-8",
        errors="replace",
        **options,
    )
    assert status in (None, done.returncode), f"{done.returncode}\n{done.stdout}{done.stderr}"
    return done


def cubuild(*arguments, **options):
    done = run(*CUBUILD, *arguments, **options)
    assert "Traceback" not in done.stderr, done.stderr
    return done
