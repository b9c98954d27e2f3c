"""Runs a cross build's programs under qemu-user, on any other machine."""

from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path

from cubuild.machines.model import WITH_ONE_PIPE, Command, Machine, Sink
from cubuild.util.errors import Problem, UnavailableError

_FIND = 'command -v "qemu-$1-static" || command -v "qemu-$1" || true'
# qemu names a model that it lacks, or one that lacks a property, before it looks at the program.
_FIRST_MODEL = """
qemu=$1; shift
for model; do
    case $("$qemu" -cpu "$model" /dev/null 2>&1) in *"${model%%,*}"[\\'-]*) continue ;; esac
    echo "$model"; break
done
"""


def find_qemu(host: Machine, cpu: str) -> str:
    if qemu := host.script(_FIND, cpu, doing="look for qemu").strip():
        return qemu
    message = f"{host.name} has no qemu-{cpu} to run {cpu} programs with"
    raise UnavailableError(Problem(message, "install the package qemu-user-static"))


def qemu_command(host: Machine, cpu: str, sysroot: Path, models: Sequence[str]) -> tuple[str, ...]:
    """The CPU is the first of `models` that the installed qemu has."""
    qemu = find_qemu(host, cpu)
    model = host.script(_FIRST_MODEL, qemu, *models, doing="ask qemu for its CPUs").strip()
    as_board = ("-cpu", model) if model else ()
    return qemu, *as_board, "-L", str(sysroot), "-U", "LD_PRELOAD"


class QemuMachine(Machine):
    """Emulates programs in the build folder or the sysroot. Other commands run natively.

    The host stays open when this is closed.
    """

    def __init__(
        self,
        host: Machine,
        cpu: str,
        folder: str,
        sysroot: Path,
        libraries: Sequence[Path],
        models: Sequence[str],
    ) -> None:
        self.name, self.work_folder = f"qemu-user on {host.name}", host.work_folder
        self._host, self._libraries = host, [str(each) for each in libraries]
        self._guests = f"{folder}/", f"{sysroot}/"
        self._qemu = qemu_command(host, cpu, sysroot, models)

    def execute(self, command: Command, stdout: Sink, stderr: Sink) -> int | None:
        at = len(WITH_ONE_PIPE) if command.argv[: len(WITH_ONE_PIPE)] == WITH_ONE_PIPE else 0
        if command.argv[at].startswith(self._guests):
            command = self._emulated(command, at)
        return self._host.execute(command, stdout, stderr)

    def _emulated(self, command: Command, at: int) -> Command:
        # LeakSanitizer needs ptrace, which qemu-user lacks, and would fail every program.
        env = {"LSAN_OPTIONS": "detect_leaks=0", **command.env}
        search = filter(None, [env.get("LD_LIBRARY_PATH"), *self._libraries])
        env["LD_LIBRARY_PATH"] = ":".join(search)
        # The loader's variables must not act on qemu itself, but -E ends a value at a comma.
        for_guest = [name for name in env if name.startswith("LD_") and "," not in env[name]]
        options = [word for name in for_guest for word in ("-E", f"{name}={env.pop(name)}")]
        argv = (*command.argv[:at], *self._qemu, *options, *command.argv[at:])
        return replace(command, argv=argv, env=env)
