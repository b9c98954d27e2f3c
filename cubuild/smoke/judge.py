"""Holds a finished run to a test's expectations."""

import re
import signal
from collections.abc import Iterator
from pathlib import Path, PurePosixPath
from tempfile import TemporaryDirectory

from cubuild.base.errors import Problem
from cubuild.project.test_spec import Expect
from cubuild.smoke.capture import KEPT, Capture
from cubuild.smoke.cases import Case
from cubuild.smoke.model import Site

# Linux's numbers, whatever system this is.
_SIGNALS = {4: "SIGILL", 6: "SIGABRT", 7: "SIGBUS", 8: "SIGFPE", 9: "SIGKILL", 11: "SIGSEGV"}
_SIGNALS[signal.SIGTERM] = "SIGTERM"


def judge_status(expect: Expect, status: int) -> Iterator[Problem]:
    if status != expect.status:
        name = _SIGNALS.get(status - 128)
        yield Problem(f"exit status {status}{f' ({name})' if name else ''}, not {expect.status}")


def judge_text(expect: Expect, stdout: Capture, stderr: Capture) -> Iterator[Problem]:
    def lacking(message: str, capture: Capture) -> Problem:
        cut = f"only its first and last {KEPT >> 20} MiB were searched: make it print less"
        return Problem(message, "" if capture.is_whole else cut)

    if expect.stdout and expect.stdout not in stdout.text:
        yield lacking(f"its output lacks {expect.stdout!r}", stdout)
    if expect.stderr and expect.stderr not in stderr.text:
        yield lacking(f"its error output lacks {expect.stderr!r}", stderr)
    if expect.pattern and not re.search(expect.pattern, stdout.text, re.MULTILINE):
        yield lacking(f"nothing in its output matches {expect.pattern}", stdout)


def judge_files(case: Case, site: Site) -> Iterator[Problem]:
    """Outputs come here to be compared, so references never travel."""
    for output, reference in case.references.items():
        remote = f"{site.folder}/bin/{output}"
        if site.machine.run(["test", "-f", remote]).status:
            yield Problem(f"it did not write {output}", "a test runs in bin/, and writes below it")
            continue
        with TemporaryDirectory(ignore_cleanup_errors=True) as folder:
            local = Path(folder, f"output{PurePosixPath(output).suffix}")
            site.machine.get(remote, local)
            if problem := reference.compare(local):
                yield problem
