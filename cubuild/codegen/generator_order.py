"""Finds which generators read the outputs of others, and the order in which they run."""

from collections.abc import Mapping
from graphlib import CycleError, TopologicalSorter
from itertools import combinations, permutations

from cubuild.codegen.generator_inputs import files_read_by, named_paths
from cubuild.codegen.generator_outputs import is_under
from cubuild.codegen.state import GeneratorRun
from cubuild.project.globs import FileTree, glob_matches
from cubuild.project.model import Project
from cubuild.util.errors import InputError, Problem
from cubuild.util.graph import reachable


class GeneratorOrder:
    def __init__(self, project: Project, runs: Mapping[str, GeneratorRun]) -> None:
        self._project, self._generators, self._runs = project, project.file.generate, runs
        self._names: dict[str, set[str]] = {}

    def in_order(self) -> list[str]:
        """Return the generators in file order, but each after those whose outputs it reads."""
        depends_on: dict[str, list[str]] = {name: [] for name in self._generators}
        for reader, writer in permutations(self._generators, 2):
            depends_on[reader] += [writer] if self._declares(reader, writer) else []
        try:
            TopologicalSorter(depends_on).prepare()
        except CycleError as error:
            cycle = error.args[1]
            message = f"generators read each other's outputs in a circle: {' -> '.join(cycle)}"
            where = self._project.locate("generate", cycle[0], "inputs")
            raise InputError(Problem(message, "narrow their `inputs`", where)) from error
        # If two scripts name each other's outputs, one may only write them.
        for first, later in combinations(self._generators, 2):
            is_circle = first in reachable([later], depends_on.__getitem__)
            if not is_circle and self._uses(first, later) and not self._uses(later, first):
                depends_on[first].append(later)
        order: dict[str, None] = {}
        while len(order) < len(depends_on):
            ready = (n for n in depends_on if n not in order and order.keys() >= {*depends_on[n]})
            order[next(ready)] = None
        return list(order)

    def may_read(self, reader: str, writer: str) -> bool:
        return self._declares(reader, writer) or self._uses(reader, writer)

    def _declares(self, reader: str, writer: str) -> bool:
        spec, outputs = self._generators[reader], self._generators[writer].outputs
        named = (
            path
            for path in named_paths(self._project.root, spec.run)
            if not any(is_under(path, top) for top in spec.outputs)
        )
        return any(is_under(path, top) for path in named for top in outputs) or any(
            overlaps(pattern, top) for pattern in spec.inputs for top in outputs
        )

    def _uses(self, reader: str, writer: str) -> bool:
        """Return whether its scripts name the writer's outputs, or its last run read them."""
        if reader not in self._names:
            root = self._project.root
            paths: set[str] = set()  # also the missing ones, which are watched
            named = named_paths(root, self._generators[reader].run)
            paths.update(files_read_by(root, named, paths.add))
            self._names[reader] = set(map(FileTree(root).canonical, paths))
        seen = self._runs[reader].reads if reader in self._runs else ()
        outputs = self._generators[writer].outputs
        return any(is_under(path, top) for path in (*self._names[reader], *seen) for top in outputs)


def overlaps(pattern: str, top: str) -> bool:
    """Return whether a pattern matches an output, a folder above it or something inside it."""
    return is_under(pattern, top) or glob_matches(pattern, top)
