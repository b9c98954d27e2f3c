"""What earlier runs did in a build folder. Losing it costs only a rebuild."""

from pathlib import Path

import msgspec
from msgspec import Struct, field

from cubuild import __version__
from cubuild.backends.local.depfiles import CompilerDriver
from cubuild.backends.local.deps_log import Deps, Digests
from cubuild.util.files import write_if_changed
from cubuild.util.snapshot import FileContent

_VERSION = f"{__version__}/6"  # the number goes up when a record's meaning changes


class StepRecord(Struct, frozen=True, array_like=True):
    # The first three are digests.
    command: str
    tools: str
    output: str
    deps: Deps


class BatchRecord(Struct, frozen=True, array_like=True):
    signature: str  # of a source, its headers and its options
    batch: str


class BuildState(Struct):
    version: str = ""  # of the code that wrote it
    records: dict[str, StepRecord] = field(default_factory=dict)  # by output
    system_sets: dict[str, Digests] = field(default_factory=dict)
    contents: dict[str, FileContent] = field(default_factory=dict)
    # By language, with the digest of the programs that were queried.
    drivers: dict[str, tuple[str, CompilerDriver]] = field(default_factory=dict)
    linkers: dict[str, dict[str, str]] = field(default_factory=dict)  # by the digest of the tools
    placements: dict[str, BatchRecord] = field(default_factory=dict)  # by the source's own object
    facts: dict[str, bytes] = field(default_factory=dict)  # encoded, by a file's digest


def load_state(path: Path) -> BuildState:
    try:
        state = msgspec.msgpack.decode(path.read_bytes(), type=BuildState)
    except (FileNotFoundError, ValueError):
        return BuildState(_VERSION)
    return state if state.version == _VERSION else BuildState(_VERSION)


def save_state(path: Path, state: BuildState) -> None:
    wanted = {record.deps.system for record in state.records.values()}
    state.system_sets = {name: files for name, files in state.system_sets.items() if name in wanted}
    write_if_changed(path, msgspec.msgpack.encode(state))
