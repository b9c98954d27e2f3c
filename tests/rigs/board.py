"""An emulated aarch64 board behind a real sshd on loopback. It has nvcc 13.0, and no GPU."""

import os
import pty
import re
import select
import shutil
import socket
import subprocess
from contextlib import contextmanager, suppress
from pathlib import Path
from textwrap import dedent

import pytest

from tests.helpers import cubuild, run, write
from tests.rigs.arm_root import arm_root, as_root
from tests.rigs.timing import INTERRUPTIBLE, wait_for

PASSWORD = "s3cret pa$$word"

_UID = os.getuid() or 1000
_SHELLS = {"nvidia": "/bin/sh", "chatty": "/bin/bash"}
_SSHD = """
    ListenAddress 127.0.0.1:{port}
    HostKey {folder}/{name}-ed25519
    HostKey {folder}/{name}-ecdsa
    AuthorizedKeysFile /run/board/etc/authorized_keys
    ChrootDirectory /run/board
    PidFile none
    StrictModes no
    UsePAM no
    LogLevel VERBOSE
    PermitOpen 127.0.0.1:*
    SetEnv DEVICE_TREE=/sys/firmware/devicetree/base
"""
_PATIENT = "\nHost *\nConnectTimeout 120\n"
_RESERVED = []


def free_port():
    """Nothing listens there, and the system gives it to no other test. A server may take it."""
    holder = socket.socket()
    holder.setsockopt(socket.SOL_SOCKET, socket.SO_REUSEADDR, 1)
    holder.bind(("127.0.0.1", 0))
    _RESERVED.append(holder)
    return holder.getsockname()[1]


def make_key(path, kind="ed25519", passphrase=""):
    run("ssh-keygen", "-q", "-t", kind, "-N", passphrase, "-f", path)
    return Path(f"{path}.pub").read_text()


class Board:
    """`root` holds the board's writable folders, and `home` is the client's own HOME."""

    def __init__(self, folder):
        self.folder, self.root, self.home = folder, folder / "root", folder / "client"
        self.ports = {"board": free_port(), "jump": free_port()}
        self.port = self.ports["board"]
        self.ssh = f"nvidia@127.0.0.1:{self.port}"
        self.files = self.root / "home/nvidia"
        self.env = {"HOME": self.home, "SSH_AUTH_SOCK": ""}
        self._lay_out()
        self.reset()

    def reset(self):
        wait_for(lambda: not self.processes())  # an earlier command's watcher takes a moment to go
        shutil.copy(arm_root() / "etc/ld.so.cache", self.root / "etc")
        self.pose("tegra264", "38.2.0", "NVIDIA Jetson AGX Thor Developer Kit")
        self.set_memory(available_mb=6000)
        shutil.rmtree(self.home, ignore_errors=True)
        write(self.home, {".ssh/known_hosts": self.known_host("board")})
        shutil.copy(self.folder / "user", self.home / ".ssh/id_ed25519")
        self.configure("")
        for tool in (self.root / "usr/local/bin").iterdir():
            tool.unlink()

    def configure(self, text):
        """The client's ssh settings."""
        write(self.home, {".ssh/config": dedent(text) + _PATIENT})

    def pose(self, chip, l4t, model="NVIDIA Jetson"):
        major, revision = l4t.split(".", 1)
        release = f"# R{major} (release), REVISION: {revision}, GCID: 1, BOARD: generic\n"
        tree = {"compatible": f"nvidia,p3737\0nvidia,{chip}\0", "model": f"{model}\0"}
        write(self.root / "sys/firmware/devicetree/base", tree)
        write(self.root, {"etc/nv_tegra_release": release})

    def set_memory(self, available_mb):
        text = f"MemTotal: 8000000 kB\nMemAvailable: {available_mb * 1024} kB\nSwapTotal: 0 kB\n"
        write(self.folder, {"meminfo": text})

    def add_tool(self, name, script):
        """Put a script ahead of the board's own programs."""
        write(self.root / "usr/local/bin", {name: f"#!/bin/sh\n{script}\n"})
        (self.root / "usr/local/bin" / name).chmod(0o755)

    def known_host(self, server, kind="ed25519", port=None):
        key = (self.folder / f"{server}-{kind}.pub").read_text()
        return f"[127.0.0.1]:{port or self.ports[server]} {key}"

    def log(self, server="board"):
        return (self.folder / f"{server}.log").read_text()

    def log_after(self, length, server="board"):
        """Only of the connections that began since: earlier ones may still be ending."""
        text = self.log(server)[length:]
        ports = "|".join(re.findall(r"Connection from \S+ port (\d+)", text))
        return "".join(re.findall(rf".* port (?:{ports or 'none'})\b.*\n", text))

    def cubuild(self, *arguments, env=None, **options):
        if "input" not in options:
            options.setdefault("stdin", subprocess.DEVNULL)
        return cubuild(*arguments, env={**self.env, **(env or {})}, **options)

    @contextmanager
    def start(self, *arguments, **options):
        """cubuild in the background, with no controlling terminal. It hears SIGINT."""
        env = {**os.environ, **{name: str(value) for name, value in self.env.items()}}
        streams = dict.fromkeys(("stdin", "stdout", "stderr"), subprocess.PIPE)
        argv = [*INTERRUPTIBLE, *arguments]
        options = {**streams, "env": env, "start_new_session": True, **options}
        with subprocess.Popen(argv, **options) as process:
            try:
                yield process
            finally:
                process.kill()

    @contextmanager
    def at_terminal(self, *arguments, **options):
        """Yields the process, and a function that waits for some text and then types."""
        ours, theirs = pty.openpty()
        screen = bytearray()

        def answer(expected, typed=""):
            while expected.encode() not in screen:
                assert select.select([ours], [], [], 120)[0], screen
                screen.extend(os.read(ours, 4096))
            os.write(ours, typed.encode())
            return screen.decode()

        streams = dict.fromkeys(("stdin", "stdout", "stderr"), theirs)
        with self.start(*arguments, **streams, **options) as process:
            yield process, answer
        os.close(ours)
        os.close(theirs)

    def processes(self):
        """The command lines of all that runs on this board, sshd apart."""
        found = []
        for process in Path("/proc").glob("[0-9]*"):
            with suppress(OSError):
                if os.path.samefile(process / "root/home", self.root / "home"):
                    found.append((process / "cmdline").read_text().replace("\0", " "))
        return [line for line in found if line and not line.startswith("sshd")]

    def _lay_out(self):
        shutil.copytree(arm_root() / "etc", self.root / "etc", symlinks=True)
        for name in ("opt", "tmp", "usr/local/bin", "usr/local/cuda-13.0", "home/nvidia"):
            (self.root / name).mkdir(parents=True)
        (self.root / "tmp").chmod(0o1777)
        (self.root / "usr/local/cuda").symlink_to("/usr/local/cuda-13.0")
        users = [f"{n}:x:{_UID}:{_UID}::/home/{n}:{shell}\n" for n, shell in _SHELLS.items()]
        system = "root:x:0:0::/root:/bin/sh\nsshd:x:100:65534::/run/sshd:/usr/sbin/nologin\n"
        files = {
            "etc/passwd": system + "".join(users),
            "etc/authorized_keys": make_key(self.folder / "user"),
            "home/chatty/.bashrc": "echo Welcome; echo Mind the fan >&2\n",
        }
        write(self.root, files)
        for name in _SHELLS:
            os.chown(self.root / "home" / name, _UID, -1)
        hashed = run("openssl", "passwd", "-6", "-stdin", input=PASSWORD).stdout.strip()
        write(self.folder, {"shadow": "".join(f"{n}:{hashed}:19000::::::\n" for n in _SHELLS)})
        for name, port in self.ports.items():
            for kind in ("ed25519", "ecdsa"):
                make_key(self.folder / f"{name}-{kind}", kind)
            config = _SSHD.format(folder=self.folder, name=name, port=port)
            write(self.folder, {f"{name}.sshd": config, f"{name}.log": ""})


@contextmanager
def running_board(folder):
    made = Board(folder)
    argv = as_root("sh", Path(__file__).with_suffix(".sh"), folder, arm_root())
    with subprocess.Popen(argv, stdin=subprocess.PIPE) as system:
        wait_for(lambda: system.poll() or all("listening" in made.log(n) for n in made.ports))
        assert system.poll() is None, "the board did not start"
        yield made


@pytest.fixture(scope="module")
def board(tmp_path_factory):
    """It says that it is a Thor with JetPack 7.0, until `pose` says otherwise."""
    with running_board(tmp_path_factory.mktemp("board")) as running:
        yield running


@pytest.fixture(autouse=True)
def fresh(board):
    """In a module that imports it, no test meets what another left on the board."""
    board.reset()
