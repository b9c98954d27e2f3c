"""A real sccache, with a real scheduler and build server on loopback."""

import json
import os
import shutil
import subprocess
import sys
import time
from contextlib import ExitStack
from pathlib import Path

import pytest

from tests.helpers import ROOT, cubuild, run, write
from tests.rigs.board import free_port
from tests.rigs.timing import wait_for

SCCACHE = Path(sys.executable).parent / "sccache"


@pytest.fixture
def cluster(tmp_path):
    scheduler, server = f"127.0.0.1:{free_port()}", f"127.0.0.1:{free_port()}"
    token = 'type = "token"\ntoken = "test"'
    configs = {
        "scheduler": f'public_addr = "{scheduler}"\n[client_auth]\n{token}\n[server_auth]\n{token}',
        "server": f'cache_dir = "{tmp_path}/toolchains"\npublic_addr = "{server}"\n'
        f'scheduler_url = "http://{scheduler}"\n[scheduler_auth]\n{token}\n'
        f'[builder]\ntype = "overlay"\nbuild_dir = "{tmp_path}/work"\n'
        f'bwrap_path = "{shutil.which("bwrap")}"',
        "client": f'[dist]\nscheduler_url = "http://{scheduler}"\ncache_dir = "{tmp_path}/dist"\n'
        f"[dist.auth]\n{token}",
    }
    write(tmp_path, configs)
    env = {
        "CUBUILD_SCCACHE": SCCACHE,
        "SCCACHE_CONF": tmp_path / "client",
        "SCCACHE_CACHED_CONF": tmp_path / "cached-config",
        "SCCACHE_DIR": tmp_path / "shared",
        "SCCACHE_SERVER_PORT": free_port(),
    }
    as_root = [] if os.geteuid() == 0 else ["unshare", "--map-root-user"]
    with ExitStack() as stack:
        for role in ("scheduler", "server"):
            argv = [*as_root, f"{SCCACHE}-dist", role, "--config", tmp_path / role]
            child = subprocess.Popen(argv, env={**os.environ, "SCCACHE_NO_DAEMON": "1"})
            stack.enter_context(child)
            stack.callback(child.kill)
            time.sleep(0.5)
        stack.callback(run, SCCACHE, "--stop-server", env=env, status=None)
        wait_for(lambda: '"num_servers":1' in run(SCCACHE, "--dist-status", env=env).stdout)
        yield env


def statistics(env):
    return json.loads(run(SCCACHE, "--show-stats", "--stats-format=json", env=env).stdout)["stats"]


def test_workers_compile_a_colleague_gets_hits_and_no_object_is_stale(cluster, tmp_path):
    root = shutil.copytree(ROOT / "tests/cases/host-only-edit", tmp_path / "p")

    def build(cache):
        cubuild("clean", cwd=root)
        cubuild("build", cwd=root, env={**cluster, "CUBUILD_CACHE_DIR": tmp_path / cache})
        return run(root / "build/host/bin/app").stdout

    assert build("first") == "1\n"
    first = statistics(cluster)
    assert sum(first["dist_compiles"].values()) > 0
    assert build("second") == "1\n"
    assert statistics(cluster)["cache_hits"]["counts"] != first["cache_hits"]["counts"]
    (root / "main.cu").write_text((root / "main.cu").read_text().replace(", 1)", ", 2)"))
    assert build("second") == "2\n"


def test_a_missing_sccache_is_named(tmp_path):
    root = shutil.copytree(ROOT / "tests/cases/host-only-edit", tmp_path / "p")
    done = cubuild("build", cwd=root, env={"CUBUILD_SCCACHE": "/no/sccache"}, status=2)
    assert "/no/sccache" in done.stderr
