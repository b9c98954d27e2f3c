"""Files that configuring or building changes, without CMake's own build noticing."""

import os
import re
import shutil

import pytest

from tests.helpers import cubuild, run, write
from tests.rigs.cmake import make_bundle, project

LISTS = """
    set(made ${PROJECT_BINARY_DIR})
    include_directories(${made})
    add_library(value SHARED value.c)
    add_executable(gen gen.c)
    target_link_libraries(gen value)
    add_custom_command(OUTPUT tool.h COMMAND gen tool.h)

    configure_file(script.in script.sh @ONLY)
    add_custom_command(OUTPUT script.h COMMAND sh ${made}/script.sh)

    add_custom_target(always COMMAND cp ${PROJECT_SOURCE_DIR}/start.c start DEPENDS start.c)
    add_custom_command(OUTPUT middle COMMAND sh -c "cat $0 >middle" %s DEPENDS always VERBATIM)
    add_custom_target(chain DEPENDS middle)
    add_custom_command(OUTPUT chain.h COMMAND cp middle chain.h DEPENDS chain)

    add_custom_command(OUTPUT n.ld COMMAND cp ${PROJECT_SOURCE_DIR}/ld.c n.ld DEPENDS ld.c)
    add_custom_target(ld DEPENDS n.ld)
    add_executable(linked linked.c)
    add_dependencies(linked ld)
    target_link_options(linked PRIVATE -no-pie -Wl,${made}/n.ld)

    configure_file(flags.in flags)
    add_executable(flagged flagged.c)
    target_compile_options(flagged PRIVATE @${made}/flags)

    # These keep an old date.
    include(board.cmake)
    file(CREATE_LINK ${PROJECT_SOURCE_DIR}/${BOARD} ${made}/board SYMBOLIC)
    include_directories(SYSTEM ${made}/board)
    file(CREATE_LINK ${BOARD}/board.h ${PROJECT_SOURCE_DIR}/own.h SYMBOLIC)
    add_custom_command(OUTPUT stamp DEPENDS old.c
        COMMAND cp ${PROJECT_SOURCE_DIR}/old.c old.h COMMAND touch -t 200001010000 old.h
        COMMAND touch stamp)
    add_custom_target(unpack DEPENDS stamp)
    add_executable(dated dated.c board.c own.c)
    add_dependencies(dated unpack)

    # This one names a later step's result.
    add_custom_command(OUTPUT other.c COMMAND echo // app >other.c)
    add_executable(app main.c other.c tool.h script.h chain.h)
"""
FILES = {
    "gen.c": """
        #include <stdio.h>
        int value(void);
        int main(int count, char **words) {
            fprintf(fopen(words[1], "w"), "#define TOOL %d", value());
        }
    """,
    "linked.c": "extern char n[];\nint main() { return (long)n; }",
    "flagged.c": "int main() { return N; }",
    "dated.c": '#include "old.h"\nextern int board, own;\nint main() { return OLD + board + own; }',
    "board.c": 'int board =\n#include "board.h"\n;',
    "own.c": 'int own =\n#include "own.h"\n;',
    "1/board.h": "10",
    "2/board.h": "20",
}
MAIN = """
    #include "tool.h"
    #include "script.h"
    #include "chain.h"
    _Static_assert(TOOL == $N, "a stale header fails the first round");
    int main() { return TOOL + SCRIPT + CHAIN; }
"""
BUILT = {
    "value.c": "int value(void) { return $N; }",
    "start.c": "#define CHAIN $N",
    "ld.c": "n = $N;",
    "old.c": "#define OLD $N",
    "main.c": MAIN,
}
CONFIGURED = {
    "script.in": "echo '#define SCRIPT $N' >script.h",
    "flags.in": "-DN=$N",
    "board.cmake": "set(BOARD $N)",
}


def without_ninja(folder):
    """Return a PATH that leaves a bundle to CMake's makefiles."""
    folder.mkdir()
    for place in filter(os.path.isdir, os.get_exec_path()):
        for name in set(os.listdir(place)) - {"ninja", *os.listdir(folder)}:
            (folder / name).symlink_to(os.path.join(place, name))
    assert not shutil.which("ninja", path=folder)
    return str(folder)


@pytest.mark.parametrize("in_bundle", [False, True])
def test_a_step_runs_again_when_a_made_file_differs(tmp_path, host_toolchain, in_bundle):
    # Only the tracer sees what a wildcard leads to.
    lists = LISTS % ("start" if in_bundle else "sta*")
    root = project(tmp_path / ("p" if in_bundle else "p 1"), lists, FILES)
    programs = tmp_path / "there/bin" if in_bundle else root / "build/host/bin"
    env = {"PATH": without_ninja(tmp_path / "bin")} if in_bundle else {}

    def steps_after(files, value):
        write(root, {name: text.replace("$N", value) for name, text in files.items()})
        if in_bundle:
            said = make_bundle(root, host_toolchain, env)
        else:
            said = cubuild("build", cwd=root).stderr
        return set(re.findall(r"(?:Generating|Building|Linking) .*?([\w.]+)\n", said))

    def statuses(**expected):
        for name, status in expected.items():
            run(programs / name, status=status)

    steps_after(BUILT | CONFIGURED, "1")
    assert steps_after(BUILT, "2").isdisjoint({"other.c", "other.c.o", "script.h", "flagged"})
    statuses(app=5, linked=2, flagged=1, dated=22)
    assert steps_after({}, "") == set()
    if not in_bundle:  # bundles share this part
        assert steps_after(CONFIGURED, "2").isdisjoint({"gen.c.o", "linked.c.o", "dated.c.o"})
        statuses(app=6, flagged=2, dated=42)
