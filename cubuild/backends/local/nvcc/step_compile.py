"""Schedules the steps of one compile.

    preprocess -> cudafe++ -------+-> host compiler --------+-> assembler
    preprocess -> cicc (each SM) -+-> ptxas -> fatbinary ---+

The host compile needs cicc's launch stubs, but not its code.
"""

import hashlib
import marshal
import os
import re
import shlex
import struct
from collections.abc import Callable, Iterable
from concurrent.futures import Future
from functools import partial
from typing import Any, TypeVar

from cubuild.backends.local.blob_store import BlobStore
from cubuild.backends.local.nvcc.early_front_end import EarlyFrontEnd
from cubuild.backends.local.nvcc.host_code import HostCompile
from cubuild.backends.local.nvcc.recipe import (
    NEEDS_GIVEN_ID,
    Pass,
    Recipe,
    UnrecognisedError,
    output_of,
)
from cubuild.backends.local.nvcc.step_cache import StepCache, StepKey
from cubuild.backends.local.nvcc.step_pool import SILENT, StepPool
from cubuild.util.background import in_background

_T = TypeVar("_T")

_DEVICE_LINE_TABLE = re.compile(r" --?(g|G|debug\S*|device-debug|generate-line-info)\b")
# The offsets of the program and section headers, then the entry size and count of each.
_ELF_TABLES = struct.Struct("<32x2Q6x4H2x")


class StepCompile:
    def __init__(self, recipe: Recipe, store: BlobStore, cores: int, unit: str) -> None:
        """`unit` tells this object from others that the same command makes of the same source."""
        self._unit = unit or recipe.output
        self._recipe = recipe
        self._pool = StepPool(recipe, cores)
        self._cache = StepCache(recipe, store)
        self._passes = [recipe.host, *recipe.devices]
        preprocessors = [each.preprocess for each in self._passes]
        self._cached_steps = [step for step in recipe.steps if step not in preprocessors]
        self._tasks: list[Future[Any]] = []
        self._has_spare_cores = cores >= 2 * len(self._passes)
        self._early: dict[Pass, EarlyFrontEnd] = {}

    def run(self) -> int:
        """Write the object, print the messages, and return the exit status."""
        try:
            is_compiled = self._compile()
        finally:
            self._wait_for_all()
            self._cancel_early()
        if is_compiled and self._recipe.depfile:
            self._write_depfile()
        if not is_compiled and not self._pool.has_plain_failure():
            raise UnrecognisedError  # nvcc has its own words for a tool that crashed
        return self._pool.report(self._recipe.steps)

    def _compile(self) -> bool:
        recipe, pool = self._recipe, self._pool
        for each in self._passes:
            # See EarlyFrontEnd. The first line tells a front end which file is not a header.
            _append(each.text, f'# 1 "{recipe.source}"\n#if 1\n')
        preprocessed = self._start_each(self._preprocess, self._passes)
        _append(recipe.module_id, self._own_id())
        if self._has_spare_cores:
            for each, preprocessor in zip(self._passes, preprocessed, strict=True):
                self._early[each] = EarlyFrontEnd(recipe, each, preprocessor, pool)
        host = HostCompile(recipe, pool, self._cache)
        identity = self._cache.identify([*self._cached_steps, host.command, f"#{self._unit}"])
        if not _all_succeed(preprocessed):
            return False
        key = self._start(partial(self._key, identity, host))
        if self._cache.has_run(identity) and (found := self._cache.get(key.result())):
            self._cancel_early()
            pool.outcomes.update(zip(self._cached_steps, found[1], strict=True))
            host.assemble(*marshal.loads(found[0]))
            return True
        if not (parts := self._compile_parts(host)):
            return False
        outcomes = [pool.outcomes.get(step, SILENT) for step in self._cached_steps]
        self._start(partial(self._cache.put, key.result(), marshal.dumps(parts), outcomes))
        self._start(host.store)
        host.assemble(*parts)
        return True

    def _compile_parts(self, host: HostCompile) -> tuple[bytes, bytes] | None:
        """Return the host's assembly and the fat binary."""
        is_id_given = bool(NEEDS_GIVEN_ID.search(self._headers()))
        cubins = self._front_ends(is_id_given=is_id_given)
        if cubins and not is_id_given and len(set(map(self._id_of, self._passes))) > 1:
            self._wait_for_all()
            cubins = self._front_ends(is_id_given=True)
        if not cubins:
            return None
        assembly = self._start(host.assembly)
        if not _all_succeed(cubins):
            return None
        fat_binary = host.fat_binary()
        return assembly.result(), fat_binary

    def _front_ends(self, *, is_id_given: bool) -> list[Future[bool]] | None:
        """Run the front ends, and return the runs of ptxas that follow them.

        The passes must agree on a module id, which names the file's private symbols. nvcc has each
        cicc wait for cudafe++'s. Here each works it out from the file's first public symbol, or all
        are given one where that would lead to a random id, which no cache could match.
        """
        recipe = self._recipe
        devices = recipe.devices[::-1]  # the last pass writes the launch stubs
        front_end = partial(self._front_end, is_id_given=is_id_given)
        fronts = self._start_each(front_end, (recipe.host, *devices))
        cubins = [
            self._start(partial(self._assemble_after, front, device))
            for front, device in zip(fronts[1:], devices, strict=True)
        ]
        return cubins if _all_succeed(fronts) else None

    def _front_end(self, each: Pass, *, is_id_given: bool) -> bool:
        early = self._early.pop(each, None)
        if early and (outcome := early.outcome(is_id_given=is_id_given)):
            self._pool.outcomes[each.front_end] = outcome
            return True
        return self._pool.run(each.front_end, self._recipe.front_end(each, is_id_given=is_id_given))

    def _cancel_early(self) -> None:
        while self._early:
            self._early.popitem()[1].cancel()

    def _own_id(self) -> str:
        source = self._recipe.source
        digest = hashlib.sha256(ascii((os.getcwd(), source, self._unit)).encode()).hexdigest()
        name = re.sub(r"\W", "_", os.path.basename(source), flags=re.ASCII)
        return f"_{digest[:8]}_{len(name)}_{name}_{digest[8:16]}"

    def _id_of(self, each: Pass) -> bytes:
        return self._cache.read(each.id_file)

    def _preprocess(self, each: Pass) -> bool:
        text = shlex.quote(each.text)
        command = f"{each.preprocess.rpartition(' -o ')[0]} -MD -MT out -MF {text}.d >>{text}"
        is_preprocessed = self._pool.run(each.preprocess, command)
        _append(each.text, "#endif\n")
        return is_preprocessed

    def _assemble_after(self, front_end: Future[bool], device: Pass) -> bool:
        assemble = partial(self._ptxas, device)
        return front_end.result() and _all_succeed(self._start_each(assemble, device.assemblers))

    def _ptxas(self, device: Pass, step: str) -> bool:
        cache, outcomes = self._cache, self._pool.outcomes
        key = cache.key_of_bytes(cache.identify([step]), output_of(device.front_end))
        if found := cache.get(key):
            with open(output_of(step), "wb") as stream:
                stream.write(found[0])
            (outcomes[step],) = found[1]
        elif self._pool.run(step):
            with open(output_of(step), "rb") as stream:
                cubin = stream.read()
            if not _is_whole(cubin):
                raise UnrecognisedError
            cache.put(key, cubin, [outcomes[step]])
        return outcomes[step][0] == 0

    def _key(self, identity: str, host: HostCompile) -> StepKey:
        has_line_table = host.has_debug_info or any(
            _DEVICE_LINE_TABLE.search(each.front_end) for each in self._passes
        )
        texts = (each.text for each in self._passes)
        return self._cache.key(identity, texts, has_line_table=has_line_table)

    def _headers(self) -> bytes:
        """Return what every pass read, as a depfile lists it."""
        lists = (self._cache.read(f"{each.text}.d") for each in self._passes)
        return b" \\\n".join(each.partition(b":")[2].rstrip() for each in lists)

    def _write_depfile(self) -> None:
        target = os.fsencode(self._recipe.depfile_target).replace(b" ", b"\\ ")
        with open(self._recipe.depfile, "wb") as stream:
            stream.write(target + b":" + self._headers() + b"\n")

    def _start(self, work: Callable[[], _T]) -> Future[_T]:
        task = in_background(work)
        self._tasks.append(task)
        return task

    def _start_each(self, work: Callable[[_T], bool], items: Iterable[_T]) -> list[Future[bool]]:
        return [self._start(partial(work, item)) for item in items]

    def _wait_for_all(self) -> None:
        for task in self._tasks:
            task.exception()


def _is_whole(cubin: bytes) -> bool:
    """ptxas reports success on a full disk. Its ELF files end with their two tables of headers."""
    if len(cubin) < _ELF_TABLES.size:
        return False
    programs, sections, *sizes = _ELF_TABLES.unpack_from(cubin)
    end: int = max(programs + sizes[0] * sizes[1], sections + sizes[2] * sizes[3])
    return end <= len(cubin)


def _append(file: str, text: str) -> None:
    with open(file, "a", encoding="utf-8") as stream:
        stream.write(text)


def _all_succeed(tasks: list[Future[bool]]) -> bool:
    results = [task.result() for task in tasks]
    return all(results)
