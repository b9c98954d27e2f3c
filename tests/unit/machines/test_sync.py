"""The scripts run on this machine here, and on the board in the integration tests."""

import os
import sys
from dataclasses import replace
from pathlib import Path

import pytest

from cubuild.backends.make.log import PathTranslator
from cubuild.machines.file_transfer import put
from cubuild.machines.local import LocalMachine
from cubuild.machines.sync import read_remote_folder, sync
from cubuild.util.archive import FileSet
from cubuild.util.errors import InputError, UnavailableError
from cubuild.util.reporter import Reporter
from cubuild.util.settings import Settings
from cubuild.util.snapshot import persistent_snapshot
from tests.helpers import run, write


class CutShort(LocalMachine):
    def __init__(self, after):
        super().__init__(Settings())
        self.after = after

    def execute(self, command, stdout, stderr):
        stream = b"".join(command.stdin)[: self.after]
        return super().execute(replace(command, stdin=[stream]), stdout, stderr)


@pytest.fixture
def there(tmp_path):
    return tmp_path / "there"


@pytest.fixture
def send(tmp_path, there):
    def send(files, folders=(), machine=None):
        machine = machine or LocalMachine(Settings())
        with persistent_snapshot(tmp_path, "test") as local:
            found = read_remote_folder(machine, str(there))
            return sync(machine, found, FileSet(files, folders), local, Reporter())

    return send


def listing(folder):
    files = (p for p in folder.rglob("*") if p.is_file() and ".cubuild" not in p.parts)
    return {p.relative_to(folder).as_posix(): p.read_bytes() for p in files}


def test_only_changes_are_sent_whatever_the_dates(send, there, tmp_path):
    file = write(tmp_path, {"a": "one"}) / "a"
    files = {"src/-a $(x) 'é'": file, "b": b"b"}
    assert len(send(files, ("empty",)).sent) == 2 and (there / "empty").is_dir()
    assert send(files, ("empty",)).sent == ()
    before = file.stat()
    file.write_text("two")
    os.utime(file, ns=(before.st_atime_ns, before.st_mtime_ns))
    assert send(files).sent == ("src/-a $(x) 'é'",)
    assert listing(there) == {"src/-a $(x) 'é'": b"two", "b": b"b"}


def test_files_changed_on_the_remote_are_sent_again(send, there):
    files = {"a": b"a", "b": b"b", "c": b"c"}
    send(files)
    (there / "a").write_text("x")
    (there / "b").unlink()
    assert send(files).sent == ("a", "b")
    assert listing(there) == files


def test_only_our_own_files_are_deleted(send, there):
    send({"kept/ours": b"", "emptied/deep/ours": b"", "swap": b""})
    write(there, {"kept/theirs": "mine", "notes": "mine"})
    send({"swap/now-a-folder": b""})
    assert set(listing(there)) == {"kept/theirs", "notes", "swap/now-a-folder"}
    assert not (there / "emptied").exists()
    write(there, {"kept/ours": "now mine"})
    send({"swap": b""})
    assert set(listing(there)) == {"kept/theirs", "kept/ours", "notes", "swap"}


@pytest.mark.parametrize("after", [0, 530, 1024, 2048, 2600, 3072])
def test_the_next_sync_repairs_an_interrupted_transfer(send, there, after):
    send({"a": b"old"})
    with pytest.raises(UnavailableError):
        send({"a": b"new", "b": b"b" * 400}, machine=CutShort(after))
    send({"a": b"old"})
    assert listing(there) == {"a": b"old"}


def test_the_journal_does_not_grow_for_ever(send, there):
    for round_ in range(8):
        files = {f"f{n}": b"%d" % round_ for n in range(60)}
        send(files)
    assert len((there / ".cubuild/sent").read_text().splitlines()) < 300
    assert send(files).sent == ()


def test_put_never_stores_one_file_of_a_pattern_as_the_next(there, tmp_path, monkeypatch):
    monkeypatch.chdir(write(tmp_path, {"a.bin": "a", "b.bin": "b", "c.bin": "c"}))
    machine = LocalMachine(Settings())
    for names in (["a.bin"], ["a.bin", "b.bin"]):
        with pytest.raises(InputError, match="one more file"):
            put(machine, list(map(Path, names)), "c.bin", Reporter())
    assert Path("c.bin").read_text() == "c"
    put(machine, [Path("a.bin")], "~/c.bin", Reporter())
    assert Path("c.bin").read_text() == "a"


def test_messages_get_local_names():
    files = {
        "src/project/my src/x.cu": Path("/p/my src/x.cu"),
        "src/external/y.h": Path("/opt/inc/y.h"),
        "src/common/z.h": Path("/p/my src/../../common/z.h"),
    }
    names = PathTranslator(FileSet(files), Path("/p"), "/home/u/w")
    assert names("src/project/my src/x.cu(3): error") == "my src/x.cu(3): error"
    assert names("from /home/u/w/src/external/y.h:1") == "from /opt/inc/y.h:1"
    for untouched in ("/usr/src/project/z.h:1", '    3 | #include "src/project/x.h"'):
        assert names(untouched) == untouched


def test_a_mode_change_on_either_side_is_synchronized(send, there, tmp_path):
    file = write(tmp_path, {"a": "one"}) / "a"
    for mode in (0o644, 0o600, 0o700, 0o755, 0o644):
        file.chmod(mode)
        assert send({"a": file}).sent == ("a",)
        assert (there / "a").stat().st_mode & 0o777 == mode
        assert send({"a": file}).sent == ()
    (there / "a").chmod(0o755)
    assert send({"a": file}).sent == ("a",)


def test_a_retargeted_link_is_sent_again(send, there, tmp_path):
    write(tmp_path, {"1/a": "1", "2/a": "2"})
    for name in "12":
        (tmp_path / "link").unlink(missing_ok=True)
        (tmp_path / "link").symlink_to(name)
        send({"a": tmp_path / "link/a"})
        assert listing(there) == {"a": name.encode()}


def test_python_sees_a_new_module_of_the_same_size(send, there):
    for value in "12":
        files = {"helper.py": f"print({value})".encode()}
        assert [send(files).sent for _ in range(2)] == [("helper.py",), ()]
        command, env = (sys.executable, "-c", "import helper"), {"PYTHONDONTWRITEBYTECODE": ""}
        assert run(*command, cwd=there, env=env).stdout == f"{value}\n"
