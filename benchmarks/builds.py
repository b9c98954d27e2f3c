"""Times cubuild beside its peers and prints the table: python -m benchmarks.builds [ROW...]"""

import argparse
import compileall
import itertools
import os
import statistics
import subprocess
import sys
import tempfile
import time
from functools import partial
from pathlib import Path

import cubuild
from benchmarks import peers
from benchmarks.workloads import GENERATED, HEAVY_TEMPLATES, Workload


def seconds(work):
    start = time.perf_counter()
    work()
    return time.perf_counter() - start


class Bench:
    def __init__(self, folder, jobs, seed, repeats):
        self.jobs, self.seed, self.repeats = jobs, seed, repeats
        self._folders = (Path(folder, str(number)) for number in itertools.count())
        self._printed = {}

    def checkout(self, kind, workload, cache=None):
        root = next(self._folders)
        sources = workload.write(root, self.seed)
        tool = kind(workload, root, self.jobs, cache or next(self._folders))
        tool.prepare()
        return tool, sources

    def cold_time(self, kind, workload, cache=None):
        """The best of several. Every tool's program must print the same."""
        times = []
        for _ in range(self.repeats):
            tool, _ = self.checkout(kind, workload, cache)
            times.append(seconds(tool.cold))
            assert self._printed.setdefault(workload, tool.output()) == tool.output(), kind
        return min(times)

    def cold(self):
        """Cold build"""
        plain, unity = [], []
        for workload in GENERATED:
            ours = self.cold_time(peers.Cubuild, workload)
            plain.append(row(workload.name, ours, "CMake", self.cold_time(peers.CMake, workload)))
            try:
                unity.append(row("", ours, "CMake, unity", self.cold_time(peers.Unity, workload)))
            except peers.BuildError:
                row("", ours, "CMake, unity: does not compile")
        mean("CMake", plain)
        mean("CMake, unity", unity)

    def heavy(self):
        """Cold build of hand-written code"""
        self._compare([HEAVY_TEMPLATES], peers.Cubuild, peers.CMake, "CMake")

    def edit(self):
        """Edit one file, mean over every file in turn"""
        ratios = []
        for workload in GENERATED[:3]:
            times, printed = [], set()
            for kind in (peers.Cubuild, peers.CMake):
                tool, sources = self.checkout(kind, workload)
                tool.cold()
                times.append(statistics.mean(edit_time(tool, source) for source in sources))
                printed.add(tool.output())
            assert len(printed) == 1
            ratios.append(row(workload.name, times[0], "CMake", times[1]))
        mean("CMake", ratios)

    def checkout_row(self):
        """Fresh checkout in another folder, warm cache"""
        ratios = []
        for workload in GENERATED[:3]:
            times = []
            for kind in (peers.Cubuild, peers.Ccache):
                cache = next(self._folders)
                self.checkout(kind, workload, cache)[0].cold()
                times.append(self.cold_time(kind, workload, cache))
            ratios.append(row(workload.name, times[0], "CMake + ccache", times[1]))
        mean("CMake + ccache", ratios)

    def idle(self):
        """Nothing to do"""
        workload = Workload("generated, 500 files", 500)
        ours, _ = self.checkout(peers.Cubuild, workload)
        ninja, _ = self.checkout(peers.CMake, workload)
        for tool in (ours, ninja):
            tool.cold()

        def median(work):
            return statistics.median(seconds(work) for _ in range(30))

        mine = median(ours.again)
        python = median(lambda: peers.call(sys.executable, "-c", "pass", cwd=ours.root))
        row(workload.name, mine, "python -c pass", python)
        row("", mine, "Ninja", median(ninja.again))

    def bundle(self):
        """A bundle's make"""
        self._compare(GENERATED[:3], peers.Bundle, peers.FileByFile, "make BATCH=0")

    def board(self):
        """A build on an emulated board"""
        from tests.rigs.board import running_board  # needs root, sshd and qemu

        workload, times = GENERATED[1], []
        with running_board(next(self._folders)) as board:
            for options in ((), ("--no-batch",)):
                board.reset()
                root = self.checkout(peers.Tool, workload)[0].root
                argv = ("build", "--on-board", "--ssh", board.ssh, "-j", self.jobs, *options)
                times.append(seconds(partial(board.cubuild, *argv, cwd=root)))
        row(workload.name, times[0], "--no-batch", times[1])

    def scale(self):
        """Planning and bundling"""
        times = []
        for files in (500, 5000):
            tool, _ = self.checkout(peers.Tool, Workload("scale", files))
            argv = [peers.TOOLS / "cubuild", "bundle", "-C", tool.root]
            start = time.perf_counter()
            usage = os.wait4(subprocess.Popen(argv, stdout=subprocess.DEVNULL).pid, 0)
            assert usage[1] == 0
            times.append(time.perf_counter() - start)
            row(f"{files} files", times[-1], f"{usage[2].ru_maxrss // 1024} MB at the peak")
        print(f"| 5000 against 500 | | | | {times[1] / times[0]:.1f} |")

    def _compare(self, workloads, ours, theirs, name):
        ratios = [
            row(each.name, self.cold_time(ours, each), name, self.cold_time(theirs, each))
            for each in workloads
        ]
        if len(ratios) > 1:
            mean(name, ratios)


def edit_time(tool, source):
    source.write_text(source.read_text().replace("+ 1.0; /* edit */", "+ 2.0;"))
    return seconds(tool.again)


def row(work, ours, peer, theirs=None):
    figures = f"{theirs:.3g} | {theirs / ours:.2f}" if theirs else "|"
    print(f"| {work} | {ours:.3g} | {peer} | {figures} |", flush=True)
    return theirs and theirs / ours


def mean(peer, ratios):
    print(f"| *geometric mean* | | {peer} | | **{statistics.geometric_mean(ratios):.2f}** |")


ROWS = {
    "cold": Bench.cold,
    "heavy": Bench.heavy,
    "edit": Bench.edit,
    "checkout": Bench.checkout_row,
    "idle": Bench.idle,
    "bundle": Bench.bundle,
    "board": Bench.board,
    "scale": Bench.scale,
}


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("rows", nargs="*", metavar="ROW", help=f"of {', '.join(ROWS)}; default all")
    parser.add_argument("-j", type=int, default=len(os.sched_getaffinity(0)))
    parser.add_argument("--seed", type=int, default=0)
    parser.add_argument("--repeats", type=int, default=1)
    options = parser.parse_args()
    if unknown := set(options.rows) - ROWS.keys():
        parser.error(f"no such row: {min(unknown)}")
    # As pip does. An editable install has no bytecode while PYTHONDONTWRITEBYTECODE is set.
    compileall.compile_dir(Path(cubuild.__file__).parent, quiet=1)
    print("| Work | cubuild, s | Peer | Peer, s | Peer ÷ cubuild |\n|---|---|---|---|---|")
    with tempfile.TemporaryDirectory() as folder:
        bench = Bench(folder, options.j, options.seed, options.repeats)
        bench.checkout(peers.Cubuild, GENERATED[0])[0].cold()  # finds the toolchain, once
        for name in options.rows or ROWS:
            print(f"| **{ROWS[name].__doc__}** | | | | |")
            ROWS[name](bench)


if __name__ == "__main__":
    main()
