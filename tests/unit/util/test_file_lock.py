"""Locks between cubuild processes."""

from concurrent.futures import ThreadPoolExecutor
from threading import Event

import pytest

from cubuild.util.files import file_lock
from cubuild.util.reporter import Reporter


class Waiting(Reporter):
    def __init__(self):
        super().__init__()
        self.began = Event()

    def status(self, text):
        self.text = text
        self.began.set()


@pytest.mark.parametrize("is_deleted", [False, True])
def test_the_second_holder_waits_and_says_so(tmp_path, is_deleted):
    lock, reporter, order = tmp_path / "new/x.lock", Waiting(), []

    def second():
        with file_lock(lock, reporter, "the store"):
            order.append("second")
            return lock.exists()  # or a third could lock a new file of that name

    with ThreadPoolExecutor() as pool:
        with file_lock(lock, Reporter(), "the store"):
            holds_the_named_file = pool.submit(second)
            reporter.began.wait()
            order.append("first")
            if is_deleted:
                lock.unlink()
        assert holds_the_named_file.result()
    assert order == ["first", "second"]
    assert reporter.text == "waiting for another cubuild that is using the store"


def test_an_error_frees_the_lock(tmp_path):
    with pytest.raises(KeyError), file_lock(tmp_path / "x.lock", Reporter(), "it"):
        raise KeyError
    with file_lock(tmp_path / "x.lock", reporter := Waiting(), "it"):
        assert not reporter.began.is_set()
