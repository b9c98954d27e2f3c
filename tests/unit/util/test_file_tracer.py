"""The tracer's log."""

from pathlib import Path

from cubuild.util.file_tracer import READ, WriteLog, trace_files
from cubuild.util.settings import Settings
from tests.helpers import run


def test_a_read_is_logged_once_for_all_processes_and_a_write_each_time(tmp_path):
    settings = Settings()
    script = "for n in 1 2 3; do cat /etc/passwd >out; done"
    with trace_files(settings, settings.environ) as (environ, trace):
        run("sh", "-c", script, cwd=tmp_path, env=environ)
        assert Path(environ["CUBUILD_FILE_LOG"]).read_bytes().count(b"r/etc/passwd\0") == 1
        assert len(WriteLog(environ).positions()[str(tmp_path / "out")]) == 3
    assert (READ, "/etc/passwd") in trace
