"""Starts cicc or cudafe++ on a preprocessor's output while that is still being written.

They cannot read a pipe, but they are slower than the preprocessor, and so seldom reach the end of
the file too soon. The text stands between `#if 1` and `#endif`, so one that does fails.
"""

from concurrent.futures import Future, wait

from cubuild.backends.local.nvcc.recipe import NEEDS_GIVEN_ID, Pass, Recipe
from cubuild.backends.local.nvcc.step_pool import Outcome, StepPool
from cubuild.backends.local.spawn import Child
from cubuild.util.background import in_background

_HEAD_START = 256 << 10  # bytes
_POLL_SECONDS = 0.004


class EarlyFrontEnd:
    def __init__(
        self, recipe: Recipe, each: Pass, preprocessor: Future[bool], pool: StepPool
    ) -> None:
        self._recipe, self._pass, self._pool = recipe, each, pool
        self._child: Child | None = None
        self._is_id_given = False
        self._follower = in_background(lambda: self._follow(preprocessor))

    def outcome(self, *, is_id_given: bool) -> Outcome | None:
        """Wait for the front end, and return its result if that is a success and can be used."""
        self._follower.result()
        if not self._child or is_id_given != self._is_id_given:
            self._kill()
            return None
        child, self._child = self._child, None
        outcome = child.wait()
        return None if outcome[0] else outcome

    def cancel(self) -> None:
        self._follower.exception()
        self._kill()

    def _follow(self, preprocessor: Future[bool]) -> None:
        start_at = _HEAD_START
        with open(self._pass.text, "rb") as text:
            while not wait([preprocessor], _POLL_SECONDS).done:
                if NEEDS_GIVEN_ID.search(text.read()) and not self._is_id_given:
                    self._is_id_given = True
                    self._kill()
                elif self._child and self._child.has_ended():
                    self._kill()
                    start_at = text.tell() + _HEAD_START
                if not self._child and text.tell() >= start_at:
                    command = self._recipe.front_end(self._pass, is_id_given=self._is_id_given)
                    self._child = self._pool.start(command)

    def _kill(self) -> None:
        if self._child:
            self._child.kill()
            self._child = None
