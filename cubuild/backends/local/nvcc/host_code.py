"""Compiles the host side of a CUDA source to assembly, without its fat binary.

The compile sees an empty fat binary, so it neither waits for ptxas nor changes with a kernel. The
real bytes take its place in the assembly, which gives an object of the same form as nvcc's.
"""

import re
from functools import partial

from cubuild.backends.local.nvcc.recipe import Recipe, UnrecognisedError, split_words
from cubuild.backends.local.nvcc.step_cache import StepCache, StepKey
from cubuild.backends.local.nvcc.step_pool import Outcome, StepPool
from cubuild.util.background import in_background

_DATA = re.compile(rb'(?:"\.quad [^"]*"\n)+')
_SIZE = re.compile(rb"(?<=fatbinData\[)\d+")
_STUB_HEADER = (
    b'#define __CUDA_INCLUDE_COMPILER_INTERNAL_HEADERS__\n#include "crt/host_runtime.h"\n'
)
_PLACEHOLDER = b".quad cubuild_fat_binary"
# The launch stubs only pack arguments. Inlined into their callers, they can double the time.
_STUBS_BEGIN = b'#pragma GCC push_options\n#pragma GCC optimize("O0")\n'
_STUBS_END = b"\n#pragma GCC pop_options\n"
_RESTORES_OPTIONS = 11  # the first gcc whose pop_options restores all of them

# Options of cc1plus whose only effect is on the assembly and the messages.
_PLAIN_OPTION = re.compile(
    r"-([DUIOWmi].*|o|w|quiet|std=.*|ansi|pedantic.*|nostdinc.*|dump(base.*|dir)|auxbase.*|-param.*"
    r"|g(gdb)?\d?|gdwarf.*|gno-.*|fno-.*|f[\w-]+-prefix-map=.*|fdiagnostics-color.*"
    r"|f(pic|PIC|pie|PIE|visibility.*|exceptions|rtti|openmp.*|(un)?signed-char|permissive|wrapv"
    r"|fast-math|finite-math-only|fp-contract=.*|strict-aliasing|omit-frame-pointer|cf-protection.*"
    r"|stack-(protector.*|clash-protection)|(asynchronous-)?unwind-tables|(function|data)-sections"
    r"|unroll-loops|tree-vectorize|inline.*|short-enums|pack-struct.*|message-length=.*"
    r"|random-seed=.*))"
)


class HostCompile:
    def __init__(self, recipe: Recipe, pool: StepPool, cache: StepCache) -> None:
        self._recipe, self._pool, self._cache = recipe, pool, cache
        self._stem = f"{recipe.folder}/host"
        self._new_entry: tuple[StepKey, bytes, list[Outcome]] | None = None
        # -### shows what wrappers, response files and -march=native amount to.
        query = pool.start(recipe.host_command("-### -S -x c++", "/dev/null", "/dev/null"))
        empty = pool.start(re.sub(r' "--image\d?=[^"]*"', "", recipe.embed))
        _, chatter, listing = query.wait()  # a wrapper's chatter would enter the preprocessed text
        command = re.search(r'^ ("[^"]*/cc1plus"|\S*/cc1plus) .*', listing, re.MULTILINE)
        options = [w for w in split_words(command[0]) if w.startswith("-")] if command else []
        is_plain = not chatter and all(map(_PLAIN_OPTION.fullmatch, options))
        if empty.wait()[0] or not command or not is_plain:
            raise UnrecognisedError
        self.command = command[0]
        self.has_debug_info = any(option.startswith("-g") for option in options)
        self._skeleton = _split_fatbin(recipe.fatbin_source)[0]
        self._preprocess_stub_headers()

    def assembly(self) -> bytes:
        """Return the assembly, from the cache or from the compiler."""
        recipe, cache = self._recipe, self._cache
        self._write_includes()
        identity = cache.identify([self.command, recipe.host.front_end])
        find_key = in_background(partial(self._key, identity))
        if cache.has_run(identity) and (found := cache.get(find_key.result())):
            text, (self._pool.outcomes[recipe.compile_host],) = found
            return text
        command = recipe.host_command("-S -x c++", recipe.host_source, f"{self._stem}.s")
        is_compiled = self._pool.run(recipe.compile_host, command)
        key = find_key.result()
        if not is_compiled:
            raise UnrecognisedError
        text = cache.read(f"{self._stem}.s")
        self._new_entry = key, text, [self._pool.outcomes[recipe.compile_host]]
        return text

    def store(self) -> None:
        """Cache the assembly if it is new. This is apart so that the assembler need not wait."""
        if self._new_entry:
            self._cache.put(*self._new_entry)

    def fat_binary(self) -> bytes:
        """Run fatbinary, and return its bytes as lines of assembly."""
        recipe, file = self._recipe, f"{self._stem}.fatbin.c"
        if not self._pool.run(recipe.embed, recipe.embed.replace(recipe.fatbin_source, file)):
            raise UnrecognisedError
        skeleton, data = _split_fatbin(file)
        if skeleton != self._skeleton:
            raise UnrecognisedError
        return data.replace(b'\\n"', b"").replace(b'"', b"")

    def assemble(self, assembly: bytes, fat_binary: bytes) -> None:
        recipe, file = self._recipe, f"{self._stem}.whole.s"
        if assembly.count(_PLACEHOLDER) != 1:
            raise UnrecognisedError
        with open(file, "wb") as stream:
            stream.write(assembly.replace(_PLACEHOLDER, fat_binary))
        command = recipe.host_command("-c -x assembler", file, recipe.output)
        if self._pool.start(command).wait() != (0, "", ""):
            raise UnrecognisedError  # so that the assembler's messages name nvcc's own files

    def _write_includes(self) -> None:
        is_split = self._recipe.gcc_major >= _RESTORES_OPTIONS
        with open(self._recipe.fatbin_source, "wb") as stream:
            stream.write(self._skeleton + _STUBS_BEGIN * is_split)
        with open(self._recipe.stub_source, "ab") as stream:
            stream.write(_STUBS_END * is_split)

    def _preprocess_stub_headers(self) -> None:
        """These are all that the host compiler reads besides the front ends' output."""
        source, output = f"{self._stem}.h", f"{self._stem}.ii"
        with open(source, "wb") as stream:
            stream.write(_STUB_HEADER + self._skeleton)
        if self._pool.start(self._recipe.host_command("-E -dD -x c++", source, output)).wait()[0]:
            raise UnrecognisedError

    def _key(self, identity: str) -> StepKey:
        files = self._recipe.host_source, self._recipe.stub_source, f"{self._stem}.ii"
        return self._cache.key(identity, files, has_line_table=self.has_debug_info)


def _split_fatbin(file: str) -> tuple[bytes, bytes]:
    """Return fatbinary's C source with a placeholder for the data, and the data."""
    with open(file, "rb") as stream:
        text = stream.read()
    if not (data := _DATA.search(text)):
        raise UnrecognisedError
    before, after = text[: data.start()], text[data.end() :]
    return before + b'"' + _PLACEHOLDER + b'\\n"\n' + _SIZE.sub(b"", after), data[0]
