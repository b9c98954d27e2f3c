"""Tells made_inputs.cmake which files of the build folder each custom command has read."""

import os
from collections.abc import Iterable, Mapping
from pathlib import Path

from cubuild.backends.local.cmake_rules import CustomCommand
from cubuild.util.files import write_if_changed
from cubuild.util.read_observer import source_of


def note_made_inputs(
    build: Path, commands: Iterable[CustomCommand], reads: Mapping[str, set[str]]
) -> None:
    """`reads` is by command number. A command that did not run keeps its lines."""
    file = build / "CMakeFiles/cubuild-made-traced"
    tops = {f"{build}/", f"{os.path.realpath(build)}/"}
    plain = (each for each in commands if not (each.external_step or each.is_link))
    ran = {each.output: reads[each.number] for each in plain if each.number in reads}
    last = os.fsdecode(file.read_bytes()).splitlines(keepends=True) if file.exists() else []
    lines = {line for line in last if line.partition("\t")[0] not in ran}
    for output, paths in ran.items():
        inside = (p.removeprefix(top) for p in paths for top in tops if p.startswith(top))
        lines.update(f"{output}\t{source_of(path)}\n" for path in inside if path != output)
    write_if_changed(file, os.fsencode("".join(sorted(lines))))
