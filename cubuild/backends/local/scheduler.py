"""Runs a graph of jobs on threads."""

import heapq
from collections.abc import Callable, Sequence
from functools import lru_cache
from graphlib import TopologicalSorter
from queue import SimpleQueue
from threading import Thread

from msgspec import Struct

from cubuild.util.resources import has_memory_for_a_job


class ScheduledJob(Struct, frozen=True):
    name: str
    needs: tuple[str, ...]  # names of other jobs; anything else is ignored
    prepare: Callable[[], Callable[[], object] | None]  # returns the work, or None if up to date


def run_jobs(
    jobs: Sequence[ScheduledJob], parallel: int, stop: Callable[[], None]
) -> list[BaseException]:
    """Run the jobs, earlier ones first, and return the failures.

    A failure lets running jobs end and starts no more. An interrupt calls `stop` to end them.
    While memory is short, a job waits until another has ended.
    """
    index = {job.name: number for number, job in enumerate(jobs)}
    needs = ([index[name] for name in job.needs if name in index] for job in jobs)
    graph = TopologicalSorter(dict(enumerate(needs)))
    graph.prepare()
    ready: list[int] = []
    running: dict[int, Thread] = {}
    finished: SimpleQueue[int] = SimpleQueue()
    failures: list[BaseException] = []

    def run(number: int, work: Callable[[], object]) -> None:
        try:
            work()
        except BaseException as error:
            failures.append(error)
        finished.put(number)

    @lru_cache(maxsize=1)  # most jobs are up to date, and change nothing
    def has_room(beside: frozenset[int]) -> bool:
        return not beside or (len(beside) < parallel and has_memory_for_a_job())

    try:
        while running or (graph.is_active() and not failures):
            for number in graph.get_ready():
                heapq.heappush(ready, number)
            if ready and not failures and has_room(frozenset(running)):
                number = heapq.heappop(ready)
                if work := jobs[number].prepare():
                    thread = Thread(target=run, args=(number, work))
                    thread.start()
                    running[number] = thread
                else:
                    graph.done(number)
            elif running:
                number = finished.get()
                running.pop(number).join()
                graph.done(number)
    except BaseException:
        stop()
        for thread in running.values():
            thread.join()
        raise
    return failures
