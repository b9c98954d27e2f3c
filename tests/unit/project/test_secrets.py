"""Keys and env files stay on this machine. Every key here is made up on the spot."""

import base64
import binascii
import bz2
import gzip
import io
import json
import lzma
import os
import random
import shutil
import tarfile
import tracemalloc
import zipapp
import zipfile
from urllib.parse import quote, quote_plus

import lz4.frame
import pytest
import zstandard
from cryptography.hazmat.primitives import serialization as forms
from cryptography.hazmat.primitives.asymmetric import ec, ed25519, rsa
from cryptography.hazmat.primitives.serialization import Encoding, PrivateFormat, pkcs12
from scipy.io import savemat

from cubuild.backends.make.secret_filter import SecretFilter
from cubuild.commands.bundle import bundle
from cubuild.plan.model import Copy, File
from cubuild.project.load import load_project
from cubuild.project.secrets import SecretDetector
from cubuild.util.errors import InputError
from cubuild.util.reporter import Reporter
from cubuild.util.settings import Settings
from tests.helpers import cubuild, write

KEYS = (
    rsa.generate_private_key(65537, 2048),
    ec.generate_private_key(ec.SECP256R1()),
    ed25519.Ed25519PrivateKey.generate(),
)
PLAIN, LOCKED = forms.NoEncryption(), forms.BestAvailableEncryption(b"sesame")
PEM = KEYS[1].private_bytes(Encoding.PEM, PrivateFormat.PKCS8, PLAIN).decode()
PUBLIC_FORMAT = forms.PublicFormat.SubjectPublicKeyInfo
PUBLIC = KEYS[0].public_key().public_bytes(Encoding.PEM, PUBLIC_FORMAT).decode()


def reason(root, content, name="notes.dat"):
    (root / name).write_bytes(content.encode() if isinstance(content, str) else content)
    return SecretDetector(root).reason(name)


@pytest.mark.parametrize("key", KEYS, ids=["rsa", "ec", "ed25519"])
def test_a_key_is_found_in_every_format_and_its_public_half_is_not(tmp_path, key):
    encodings = (Encoding.PEM, Encoding.DER)
    ways = [(each, PrivateFormat.PKCS8, lock) for each in encodings for lock in (PLAIN, LOCKED)]
    ways.append((Encoding.PEM, PrivateFormat.OpenSSH, PLAIN))
    if key is not KEYS[2]:
        ways += [(each, PrivateFormat.TraditionalOpenSSL, PLAIN) for each in encodings]
        ways.append((Encoding.PEM, PrivateFormat.TraditionalOpenSSL, LOCKED))
    for way in ways:
        before = PUBLIC.encode() * (way[0] == Encoding.PEM)
        assert reason(tmp_path, before + key.private_bytes(*way)), way
    assert reason(tmp_path, pkcs12.serialize_key_and_certificates(b"a", key, None, None, LOCKED))
    for encoding in encodings:
        assert not reason(tmp_path, key.public_key().public_bytes(encoding, PUBLIC_FORMAT))


@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig", "utf-16", "utf-16-be"])
def test_text_secrets_are_found_however_they_are_saved(tmp_path, encoding):
    for text in (
        PEM,
        PUBLIC * 300 + PEM,
        json.dumps({"type": "service_account", "private_key": PEM}),
        "tls:\n  key: |\n    " + PEM.replace("\n", "\n    "),
        "-----BEGIN OPENSSH PRIVATE KEY----- cut short",
        "Our key:\n-----BEGIN PGP PRIVATE KEY BLOCK-----\nVersion: 2\n\nlFgE\n",
        "PuTTY-User-Key-File-3: ssh-ed25519\nEncryption: none\n",
        "# production\nHOST=db\nexport DB_PASSWORD='sesame'\n",
        f"HF_TOKEN = hf_{'aB' * 17}\n",
        "DATABASE=postgres://me:sesame@db/main\n",
        "machine example.org\n  login me\n  password sesame\n",
    ):
        assert reason(tmp_path, text.replace("\n", "\r\n").encode(encoding)), text[:60]


@pytest.mark.parametrize("encoding", ["utf-16-le", "utf-32-le"])
def test_a_key_is_found_as_wide_text_in_binary_data(tmp_path, encoding):
    assert reason(tmp_path, b"\x93NUMPY\x01\x00" + PEM.encode(encoding))


def test_secrets_are_recognised_by_file_name(tmp_path):
    for name in ("id_rsa", "id_rsa.bak", "tls.key", "PROD.ENV", ".env.local", "_netrc", "a.p12"):
        assert reason(tmp_path, "x", name), name


def test_ordinary_files_are_no_secrets(tmp_path):
    mention = 'if (line == "-----BEGIN PRIVATE KEY-----\\n") {\n  parse();\n}\n'
    manual = "Paste:\n-----BEGIN RSA PRIVATE KEY-----\n...\n-----END RSA PRIVATE KEY-----\n"
    files = {"id_rsa.pub": "ssh-rsa AAAA", "server.pem": PUBLIC, "vendor.key": PUBLIC}
    files |= {"pem.cpp": mention, "README.md": manual, "id_map.csv": "1,2", "env.h": "", "key": ""}
    files |= {"model.cfg": "MAX_TOKENS=512\nEOS_TOKEN=2\nPAD_TOKEN=<pad>\nPASSWORD=\n"}
    files |= {"id_map.txt": "1 car", "id_list": "1", "crash.key": "*KEYWORD\n" + "1,0.5\n" * 3000}
    for name, text in files.items():
        assert not reason(tmp_path, text, name), name
    seeded = random.Random(1)
    assert not any(reason(tmp_path, seeded.randbytes(64)) for _ in range(300))


class Warnings(Reporter):
    def __init__(self):
        self.said = []

    def warning(self, text):
        self.said.append(text)


def bundled(root, keys, reporter=None):
    write(root, {"cubuild.yaml": f"name: p\nartifacts:\n  a: {{kind: executable, {keys}}}\n"})
    with tarfile.open(
        bundle(root, "host", settings=Settings(reporter=reporter or Reporter())).path
    ) as t:
        return {e.name.removeprefix("p/src/") for e in t if e.isfile() and "/src/" in e.name}


@pytest.mark.parametrize("data", ["config", "'config/*'", "'config/**'"])
def test_no_link_brings_a_secret_into_a_bundle_until_it_is_named(tmp_path, data):
    write(tmp_path, {"dotfiles/ssh/config": "x", "vault/blob": "x"})
    (tmp_path / ".ssh").symlink_to("dotfiles/ssh")
    files = {"m.cpp": "", ".env": "x", "config/a.txt": "", "config/tls": PEM}
    # A project may lie in a folder that would be private inside it.
    root = write(
        tmp_path / ".docker/project", {**files, ".git/annex/objects/w": "", ".git/config": ""}
    )
    (root / ".env.prod").symlink_to(tmp_path / "vault/blob")
    links = {"settings": "../.env", "keys": tmp_path / ".ssh", "chain": "../.env.prod"}
    links |= {"remote": "../.git/config", "copy.yaml": "../cubuild.yaml"}
    for name, target in {**links, "weights": "../.git/annex/objects/w"}.items():
        (root / "config" / name).symlink_to(target)
    os.link(root / ".env", root / "config/hard")
    ordinary, warnings = {"m.cpp", "config/a.txt", "config/weights"}, Warnings()
    assert bundled(root, f"sources: m.cpp, data: {data}", warnings) == ordinary
    assert len(warnings.said) == 7 and all("under `data`" in each for each in warnings.said)
    named = f"sources: m.cpp, data: [{data}, ./config/tls, .env]"
    assert bundled(root, named) == {*ordinary, "config/tls"}
    never = ("settings", "keys/config", "chain", "remote", "copy.yaml", "hard")
    named = ", ".join(f"config/{name}" for name in (*never, "weights"))
    assert bundled(root, f"sources: m.cpp, data: [{named}]") == {"m.cpp", "config/weights"}


def test_a_key_in_the_code_stops_a_bundle_until_it_is_named(tmp_path):
    write(tmp_path, {"m.cpp": '#include "key.h"', "inc/key.h": f'auto key = R"({PEM})";'})
    with pytest.raises(InputError, match=r"inc/key\.h, which holds a private key"):
        bundled(tmp_path, "sources: '*.cpp', include: inc")
    assert "inc/key.h" in bundled(tmp_path, "sources: ['*.cpp', inc/key.h], include: inc")


def test_no_message_repeats_a_password_in_the_project_file(tmp_path):
    head = "name: p\nartifacts: {a: {kind: executable, sources: m.cpp}}\n"
    write(tmp_path, {"m.cpp": "", "cubuild.yaml": head + "targets: {b: {ssh: 'me:sesame@board'}}"})
    assert "me:***@board" in cubuild("targets", "--json", cwd=tmp_path).stdout
    assert "sesame" not in cubuild("bundle", "-t", "b", "--offline", cwd=tmp_path, status=3).stderr
    entry = f"{{url: 'https://me:open/sesame@example.org/a.tar', sha256: {'a' * 64}}}"
    write(tmp_path, {"cubuild.yaml": f"{head}requires: {{cudnn: {entry}}}"})
    refusal = cubuild("bundle", "--offline", cwd=tmp_path, status=2).stderr
    assert "%2F" in refusal and "sesame" not in refusal


def test_a_key_is_found_without_its_header_in_base64_and_far_into_a_text(tmp_path):
    for key in KEYS:
        pem = key.private_bytes(Encoding.PEM, PrivateFormat.PKCS8, PLAIN)
        assert reason(tmp_path, b"".join(pem.splitlines()[1:-1]))
        for before in (b"", b" ", b"  "):
            assert reason(tmp_path, b"tls.key: " + base64.b64encode(before + pem))
    assert not reason(tmp_path, base64.b64encode(PUBLIC.encode()))
    for size in (2**20 + 4080, 3 * 2**20):
        assert reason(tmp_path, "1\n" * (size // 2) + PEM)


def test_env_files_are_found_however_their_names_are_spelt(tmp_path):
    for text in ("db_password=a", "PGPASSWORD=123456", "PASSWORD = a", "MAPS_KEY=" + "a1" * 12):
        assert reason(tmp_path, text), text
    for text in (
        "render_pass=forward",
        "use_password=false",
        "sort_key=time_since_the_first_frame",
    ):
        assert not reason(tmp_path, text), text
    for name in ("env.production", "app.env.staging", ".env copy", "prod.env (1)", ".prod.env.swp"):
        assert reason(tmp_path, "x", name), name


@pytest.mark.parametrize("form", ["zip", "tar", "gztar", "xztar"])
def test_archives_are_opened(tmp_path, form):
    cases = {"a/tls": PEM, "a/.env": "x", ".ssh/config": "x", "plain.txt": PUBLIC}
    for index, (name, text) in enumerate(cases.items()):
        folder = write(tmp_path / str(index), {"0.txt": "first", name: text})
        archive = shutil.make_archive(tmp_path / f"{index}", form, folder)
        assert bool(SecretDetector(tmp_path).reason(archive)) == (name != "plain.txt"), name
    assert reason(tmp_path, gzip.compress(PEM.encode()))
    assert reason(tmp_path, lzma.compress(PEM.encode(), lzma.FORMAT_ALONE))
    assert not reason(tmp_path, b"\x1f\x8b damaged")
    assert not reason(tmp_path, (93).to_bytes(4, "little") + bytes(range(256)))


def zipped(content, name="inner"):
    with zipfile.ZipFile(buffer := io.BytesIO(), "w", zipfile.ZIP_DEFLATED) as archive:
        archive.writestr("first", "text")
        archive.writestr(name, content)
    return buffer.getvalue()


def tarred(content, name="inner"):
    with tarfile.open(fileobj=(buffer := io.BytesIO()), mode="w") as tar:
        entry = tarfile.TarInfo(name)
        entry.size = len(content)
        tar.addfile(entry, io.BytesIO(content))
    return buffer.getvalue()


def debian(content):
    members = {b"debian-binary": b"2.0\n", b"control.tar": b"odd", b"data.tar": content}
    return b"!<arch>\n" + b"".join(
        b"%-48b%-10d`\n%b%b" % (name, len(data), data, b"\n" * (len(data) % 2))
        for name, data in members.items()
    )


@pytest.mark.parametrize("seed", range(20))
def test_archives_inside_archives_are_opened(tmp_path, seed):
    packers = (zipped, tarred, debian, gzip.compress, zstandard.compress)
    contents = [zipped(PEM), zipped("x", "a/.env"), zipped(PUBLIC)]
    for pack in random.Random(seed).choices(packers, k=4):
        contents = list(map(pack, contents))
    found = [reason(tmp_path, each) for each in contents]
    assert found == ["holds a private key", "holds a/.env", None]


def test_a_tar_file_of_the_oldest_format_is_opened(tmp_path):
    for name, found in ((".env", "holds .env"), ("a.txt", None)):
        content = bytearray(tarred(b"A=1", name))
        content[148:156], content[257:265] = b" " * 8, bytes(8)
        content[148:155] = b"%06o\0" % sum(content[:512])
        assert reason(tmp_path, content) == reason(tmp_path, gzip.compress(content)) == found


@pytest.mark.parametrize(
    "pack", [gzip.compress, lzma.compress, bz2.compress, zstandard.compress, zipped]
)
@pytest.mark.parametrize(
    "spell",
    [
        lambda data: base64.b64encode(data),
        lambda data: base64.encodebytes(data).decode().encode("utf-16"),
        lambda data: data.hex(),
        lambda data: json.dumps({"a": "H4sI", "b": base64.encodebytes(data).decode(), "c": 1}),
        lambda data: b"a: |\n  " + base64.encodebytes(data).replace(b"\n", b"\n  ") + b"\nnext: 1",
    ],
)
def test_an_archive_in_base64_is_opened(tmp_path, pack, spell):
    for padding in ("", "\n", "\n#a"):
        assert reason(tmp_path, spell(pack((PEM + padding).encode()))) == "holds a private key"
        assert not reason(tmp_path, spell(pack((PUBLIC + padding).encode())))


@pytest.mark.parametrize("block", range(1000, 1005))
def test_an_archive_in_base64_may_span_blocks(tmp_path, monkeypatch, block):
    monkeypatch.setattr("cubuild.project.secret_content._BLOCK_BYTES", block)
    archive = gzip.compress(tarred(random.Random(1).randbytes(90_000)) + tarred(b"A=1", ".env"))
    text = json.dumps({"a": "." * 983, "b": base64.encodebytes(archive).decode()})
    assert reason(tmp_path, text) == "holds .env"


@pytest.mark.parametrize(
    "pack", [gzip.compress, lzma.compress, bz2.compress, zstandard.compress, zipped]
)
@pytest.mark.parametrize("wrap", [bytes, zipped])
def test_the_archive_at_the_end_of_a_script_is_opened(tmp_path, pack, wrap):
    script = b"#!/bin/sh\n" + b"echo unpacking\n" * 2000
    assert reason(tmp_path, wrap(script + pack(tarred(b"A=1", ".env")))) == "holds .env"
    plain = pack(tarred(b"A=1"))
    assert not reason(tmp_path, wrap(script + plain))
    assert reason(tmp_path, wrap(script + b"export DB_PASSWORD=sesame\n" + plain))


def test_a_python_zip_application_is_opened(tmp_path):
    write(tmp_path, {"app/__main__.py": "", "app/tls": PEM})
    zipapp.create_archive(tmp_path / "app", interpreter="python3", compressed=True)
    assert SecretDetector(tmp_path).reason("app.pyz") == "holds a private key"


def test_damage_hides_nothing_before_it(tmp_path):
    packed = gzip.compress(PEM.encode())
    assert reason(tmp_path, packed + b"trailer") and reason(tmp_path, packed[:-4])


def test_a_large_archive_is_searched_in_little_memory(tmp_path):
    with zipfile.ZipFile(tmp_path / "big.zip", "w") as archive:
        archive.writestr("weights", random.Random(1).randbytes(1 << 20) * 65)
        archive.writestr("tls", PEM, zipfile.ZIP_DEFLATED)
    tracemalloc.start()
    try:
        assert SecretDetector(tmp_path).reason("big.zip") == "holds a private key"
        assert tracemalloc.get_traced_memory()[1] < 10 << 20
    finally:
        tracemalloc.stop()


@pytest.mark.parametrize("encode", [quote, quote_plus])
def test_a_percent_encoded_key_is_found(tmp_path, encode):
    assert reason(tmp_path, f"https://host/?pem={encode(PEM)}") == "holds a private key"
    assert reason(tmp_path, f"https://host/?pem={encode(PUBLIC)}") is None


def test_a_damaged_member_hides_no_other(tmp_path):
    assert reason(tmp_path, zipped(PEM).replace(b"first", b"wrong", 1))
    assert reason(tmp_path, b"PK\3\4" + PEM.encode())


def test_an_archive_that_cannot_be_searched_is_left_out(tmp_path, monkeypatch):
    monkeypatch.setattr("cubuild.project.secret_archives._ALWAYS_ALLOWED_BYTES", 1 << 20)
    assert "times its size" in reason(tmp_path, zipped(zipped(zipped(bytes(4 << 20)))))
    assert "7z" in reason(tmp_path, zipped(b"7z\xbc\xaf\x27\x1c"))
    content = b"text"
    for _ in range(20):
        content = gzip.compress(content)
    assert "nested too deeply" in reason(tmp_path, content)


@pytest.mark.parametrize("offset", [5000, 2**20 - 20])
def test_a_key_is_found_anywhere_in_a_binary_file(tmp_path, offset):
    noise = random.Random(1).randbytes(offset)
    keys = [key.private_bytes(Encoding.PEM, PrivateFormat.PKCS8, PLAIN) for key in KEYS]
    keys += [PEM.encode("utf-16-le")]
    for form in (PrivateFormat.PKCS8, PrivateFormat.TraditionalOpenSSL):
        keys += [key.private_bytes(Encoding.DER, form, PLAIN) for key in KEYS[:2]]
    for index, key in enumerate(keys):
        assert reason(tmp_path, noise + key + noise[:100]), index
    public = KEYS[0].public_key().public_bytes(Encoding.DER, PUBLIC_FORMAT)
    assert not reason(tmp_path, noise + public + noise[:100])


def test_a_library_that_reads_keys_is_no_secret(tmp_path):
    header, alphabet = b"-----BEGIN RSA PRIVATE KEY-----", base64.b64encode(bytes(range(48)))
    for rest in (b"\0", b"\n\0", b"", b"\nProc-Type: 4,ENCRYPTED\nDEK-Info: %s\n\0"):
        assert not reason(tmp_path, b"\x7fELF\2\1\0" + header + rest + alphabet + b"\n\0"), rest


def test_a_large_file_is_searched_again_only_when_it_changes(tmp_path, monkeypatch):
    monkeypatch.setattr("cubuild.project.secrets.COARSE_TICK_NS", 0)
    (tmp_path / "build/.cubuild").mkdir(parents=True)
    assert not reason(tmp_path, bytes(2 << 20))
    with monkeypatch.context() as unread:
        unread.delattr("cubuild.project.secrets.unpack")
        assert not SecretDetector(tmp_path).reason("notes.dat")
    for _ in range(2):
        assert reason(tmp_path, bytes(2 << 20) + PEM.encode())


@pytest.mark.parametrize(
    ("name", "content"),
    [
        ("privatekey", f"{'k' * 43}=\n"),
        ("ta.pem", f"#\n-----BEGIN OpenVPN Static key V1-----\n{'0f' * 16}\n"),
        ("host_ed", "\0\0\0\x0bssh-ed25519\0\0\0\x40" + "k" * 64),
        ("host_ec", f"\0\0\0\x13ecdsa-sha2-nistp256\0\0\0\x08nistp256\0\0\0A{'p' * 65}\0\0\0 k"),
        ("server.cert", f'curve\n    secret-key = "{"D:)Q[Il+" * 5}"\n'),
        ("sign.sec", f"untrusted comment: minisign encrypted secret key\n{'k' * 200}\n"),
        ("dump.txt", f"Private-Key: (256 bit)\npriv:\n    {'0f:' * 15}\n"),
        ("app.xml", f"<key>{PEM.replace(chr(10), '&#10;')}</key>"),
        ("key.inc", ", ".join(map("0x{:02x}".format, PEM.encode())).replace("56, ", "56,\n  ")),
        ("app.cfg", "api_key = abcd1234efgh\n"),
    ],
    ids=lambda text: text if len(text) < 11 else "",
)
def test_what_other_tools_write_is_found(tmp_path, name, content):
    assert reason(tmp_path, content, name)


def test_naming_an_env_file_does_not_put_it_in_a_cmake_projects_bundle(tmp_path):
    files = {
        "cubuild.yaml": "name: p\nartifacts: {p: {kind: cmake, path: ., data: [.env]}}",
        "CMakeLists.txt": "project(p C)",
        ".env": "PASSWORD=abcdefgh1",
    }
    done = cubuild("bundle", cwd=write(tmp_path, files))
    assert done.stderr.count(".env is left out") == 1
    with tarfile.open(done.stdout.strip()) as archive:
        assert [name for name in archive.getnames() if name.endswith((".env", "Lists.txt"))] == [
            "p/src/CMakeLists.txt"
        ]


def test_what_cmake_copies_from_a_secret_is_one_too(tmp_path):
    sources = {"config/prod.env": "PW=1", "config/a.txt": "text", "empty.env": ""}
    staged = {f"build/stage/{index}.cfg": text for index, text in enumerate(sources.values())}
    project = "name: p\nartifacts: {p: {kind: cmake, path: .}}"
    write(tmp_path, {**sources, **staged, "cubuild.yaml": project, "CMakeLists.txt": ""})
    secrets = SecretFilter(load_project(tmp_path), Reporter())
    for top in ("", f"{tmp_path}/"):
        assert [secrets.allows_file(top + each) for each in staged] == [False, True, True]


def test_only_a_real_library_under_lib_goes_unsearched(tmp_path):
    files = {"api.south.pem": PEM, "tls.so": PEM, "libtls.so.1": b"\x7fELF" + PEM.encode()}
    project = "name: p\nartifacts: {p: {kind: cmake, path: .}}"
    write(tmp_path, {**files, "cubuild.yaml": project, "CMakeLists.txt": ""})
    secrets = SecretFilter(load_project(tmp_path), Reporter())
    copies = (Copy(File("project", name), File("build", f"lib/{name}")) for name in files)
    assert list(map(secrets.allows_data, copies)) == [False, False, True]


@pytest.mark.parametrize(
    ("line", "is_secret"),
    [
        ('api_key = os.environ.get("API_KEY")', False),
        ('api_key = "{{ api_key }}"', False),
        ("quick_access_key = F1", False),
        ("require_api_key = off", False),
        ("use_password = false  # see the manual", False),
        ('use_password = "false"', False),
        ("secret_key = 'x(7!kq2#vb'", True),
        ("password = no-entry", True),
        ('declare -x API_TOKEN="sesame"', True),
        ("set DB_PASSWORD=sesame", True),
        ('$env:DB_PASSWORD = "sesame"', True),
        ("CONFIG_WIFI_CREDENTIALS=y", False),
        ("CONFIG_ASK_PASSWORD=n", False),
        ('CONFIG_WIFI_PASSWORD="yes-no"', True),
        ("TLS_PRIVATE_KEY=/etc/ssl/private/dev.pem", False),
        ("GOOGLE_APPLICATION_CREDENTIALS=keys/robot.json # mounted", False),
        ('secret_key: "/run/secrets/app"', False),
        ("SECRET_KEY=/q7Zk2Lm9/x4Tb1Lm9x4Tb1", True),
        ("password=Master1.key", True),
        ('{"username": "admin", "password": "Kennwort7"}', True),
    ],
)
def test_a_secret_is_told_from_a_setting(tmp_path, line, is_secret):
    assert bool(reason(tmp_path, f"{line}\n")) == is_secret


TOKEN = "q7Zk2" + "Lm9x4Tb1" * 3
SCRIPT = "#!/bin/sh\nset -e\ncd /opt/app\n{}\n./app --serve\necho done\nexit\n"
UNIT = "[Unit]\nDescription=App\n[Service]\n{}\nExecStart=/opt/app\n[Install]\n"


@pytest.mark.parametrize(
    "text",
    [
        UNIT.format("Environment=API_TOKEN=sesame"),
        UNIT.format('Environment="MODE=fast" "DB_PASSWORD=open sesame"'),
        UNIT.format("Environment=DATABASE=postgres://me:sesame@db/main"),
        SCRIPT.format("export DB_PASSWORD=sesame"),
        SCRIPT.format(f"export MODE=fast MAPS_KEY={TOKEN}"),
        SCRIPT.format("setenv DB_PASSWORD sesame"),
        SCRIPT.format("docker run --rm -e DB_PASSWORD=sesame app"),
        SCRIPT.format(f"HF_TOKEN=hf_{TOKEN} ./fetch"),
        SCRIPT.format(f'curl -H "Authorization: Bearer {TOKEN}" "$url"'),
        "FROM base\nRUN make\nENV MODE=fast API_TOKEN=sesame\nCOPY . .\nCMD app\nUSER app\n",
        "services:\n  app:\n    environment:\n      - DB_PASSWORD=sesame\n",
        "services:\n  app:\n    environment:\n      DB_PASSWORD: sesame\n",
        "camera:\n  source: rtsp://admin:sesame@camera/live\n  rate: 30\n",
        json.dumps({"broker": "here", "user": "me", "password": "sesame"}, indent=2),
        json.dumps({"url": "here", "apiKey": TOKEN}),
        "<settings>\n  <user>me</user>\n  <password>sesame</password>\n</settings>\n",
        '<?xml version="1.0"?>\n<db host="here" user="me" password="sesame"/>',
        '<launch><param name="/mqtt/password" type="str" value="sesame" /></launch>',
        '<properties><entry key="db.password">sesame</entry></properties>',
        '<add name="main" connectionString="Server=a;User Id=sa;Password=sesame;"/>',
        '<camera name="front" url="rtsp://admin:sesame@camera/live"/>',
        'CERTIFICATE="a\nb\nc\nd"\nDB_PASSWORD=sesame\n',
        json.dumps({"cells": ["1\n" * 50_000, f'os.environ["HF_TOKEN"] = "hf_{TOKEN}"']}),
    ],
    ids=lambda text: "",
)
def test_a_secret_is_found_whichever_tool_sets_it(tmp_path, text):
    assert reason(tmp_path, text) == "holds a password or a token"


@pytest.mark.parametrize(
    "text",
    [
        UNIT.format("Environment=MAX_TOKENS=512 API_TOKEN=${TOKEN}"),
        SCRIPT.format('export API_TOKEN="$1"'),
        "Log in first.\n\n    export HF_TOKEN=your_token\n\nThen run it.\nIt is quick.\n",
        "name: app\nenv:\n  API_TOKEN: ${{ secrets.TOKEN }}\n  password: !secret db\n",
        json.dumps({"token": TOKEN, "sample_token": TOKEN, "eos_token": "</s>"}, indent=2),
        json.dumps({"password": "Password", "user": "User"}, indent=2),
        "enum {\n  BAD_PASSWORD = BASE + 1,\n  NO_PASSWORD = BASE + 2, // none\n  LAST = 9,\n};\n",
        json.dumps({"pass": 6, "password": 7, "past": 8}, indent=2),
        json.dumps({"title": "Log in", "forgot_password": "Forgot it?"}, indent=2),
        '<launch><arg name="password" default=""/><param name="password" value="$(arg password)"/>',
        '<html><input type="password" name="password"><label name="password">Password:</label>',
        '<resources><string name="bad_password">Try again</string><password>${PW}</password>',
        '<robot name="arm"><pass>2</pass><use_password>false</use_password></robot>',
        'CHALLENGE_PASSWORD = Identifier("1.2.840")\n',
        'NAMES = {\n    MSG_TOKEN: "userauth-token",\n    MSG_ERROR: "error",\n}\n',
        "login.user = argv[1];\nlogin.password = given;\n",
        "class Login:\n    user: str\n    password: str | None\n    END_TOKEN: int\n",
        "int f() {\n  auto api_key = derive_sha256_from_v2_header(x);\n  return 1;\n}\n",
    ],
    ids=lambda text: "",
)
def test_a_mention_of_a_secret_is_none(tmp_path, text):
    assert not reason(tmp_path, text)


LETTERS = "qZkLmxTb" * 4 + "Aa"


@pytest.mark.parametrize(
    "text",
    [
        *(f"HOST=a\n{name}=sesame\n" for name in ("MQTT_PWD", "DB_PW", "DBPASS", "db_pass")),
        *(f"HOST=a\n{name}=sesame\n" for name in ("KEY_PASSPHRASE", "DB_PASSWORD_PROD")),
        "JWT_SECRET_PROD=sesame",
        f"AUTH=eyJ{TOKEN}.eyJ{TOKEN}.{TOKEN}",
        "[wifi]\nssid=lab\n[wifi-security]\nkey-mgmt=wpa-psk\npsk=sesame\n",
        "DB_PASSWORD='$esame'",
        f"MAPS_KEY={TOKEN} # live",
        f"ENCRYPTION_KEY={TOKEN}/{TOKEN}=",
        'DB="Server=a;User Id=sa;Password=sesame;"',
        'network={\n\tssid="lab"\n\tpsk="open sesame"\n}\n',
        json.dumps({"db": {"user": "me", "password": "sesame"}}),
        json.dumps({"username": "me", "key": "0f" * 16}),
        json.dumps({"auths": {"registry": {"auth": TOKEN}}}),
        f"hf_{LETTERS}",
        f'import hub\nhub.login("hf_{LETTERS}")\n',
        SCRIPT.format(f"git clone https://ghp_{LETTERS}12@host/repository"),
        f"sk-proj-{TOKEN * 2}",
        f"Access key ID,Secret access key\nAKIA{'Q' * 16},{TOKEN * 2}",
    ],
    ids=lambda text: "",
)
def test_a_login_is_found_under_a_short_name_or_none(tmp_path, text):
    assert reason(tmp_path, text) == "holds a password or a token"


def test_settings_that_resemble_those_are_none(tmp_path):
    settings = "PWD=/opt\nPASSWORD_FILE=/run/pw\nPASSWORD_LENGTH=12\nlow_pass=40\nPULSE_PW=12.5\n"
    for text in (settings, "psk=8\nqam=16", f"ghp_{'x' * 36}", json.dumps({"a": 1, "password": 7})):
        assert not reason(tmp_path, text), text


def test_a_key_is_found_as_an_array_of_bytes_and_in_any_comment(tmp_path):
    for key in KEYS:
        der = key.private_bytes(Encoding.DER, PrivateFormat.PKCS8, PLAIN)
        public = key.public_key().public_bytes(Encoding.DER, PUBLIC_FORMAT)
        arrays = (", ".join(map("0x{:02X}".format, each)) for each in (der, public))
        assert [bool(reason(tmp_path, f"char k[] = {{\n{a}}};")) for a in arrays] == [True, False]
    for mark in ("% ", "> ", "-- "):
        assert reason(tmp_path, "".join(f"{mark}{line}\n" for line in PEM.splitlines()))


@pytest.mark.parametrize("is_compressed", [False, True])
def test_the_variables_of_a_mat_file_are_searched(tmp_path, is_compressed):
    weights = list(random.Random(1).randbytes(200_000))
    for text in (PEM, PUBLIC):
        savemat(tmp_path / "saved.mat", {"w": weights, "s": text}, do_compression=is_compressed)
        assert bool(SecretDetector(tmp_path).reason("saved.mat")) == (text == PEM)


@pytest.mark.parametrize(
    "line",
    ['echo "{}" >> key', "-{}", "12:00:00 INFO {}", "'{}' newline ...", 'b"{}\\n"', "{}<br>"],
)
def test_a_key_is_found_whatever_surrounds_its_lines(tmp_path, line):
    assert reason(tmp_path, "\n".join(map(line.format, ["start", *PEM.splitlines()])))
    mention = ["see", PEM.splitlines()[0], "...", *PUBLIC.splitlines()]
    assert not reason(tmp_path, "\n".join(map(line.format, mention)))


def test_a_key_is_found_in_any_style_of_array_and_as_xml(tmp_path):
    for item in ("0x%02X, ", "0x%02x,"):
        assert reason(tmp_path, "char k[] = {" + "".join(item % c for c in PEM.encode()))
    public = f"<RSAKeyValue><Modulus>{TOKEN * 4}</Modulus>"
    assert not reason(tmp_path, public) and reason(tmp_path, f"{public}<D>{TOKEN * 4}</D>")


@pytest.mark.parametrize(
    "line", ["LOW_PASS=0.25", "FIRST_PASS=true", "PAD_TOKEN=[PAD]", 'PASS="\\033[32mPASS"']
)
def test_filters_switches_and_colours_are_no_passwords(tmp_path, line):
    assert not reason(tmp_path, f"{line}\nSIZE=3\n")


@pytest.mark.parametrize("encode", [base64.b64encode, base64.encodebytes, binascii.hexlify])
def test_a_secret_is_found_in_a_file_of_nothing_but_its_digits(tmp_path, encode):
    der = (Encoding.DER, PrivateFormat.TraditionalOpenSSL, PLAIN)
    bundled = pkcs12.serialize_key_and_certificates(b"a", KEYS[0], None, None, LOCKED)
    for secret in (*(key.private_bytes(*der) for key in KEYS[:2]), bundled, b"DB_PASSWORD=sesame"):
        assert reason(tmp_path, encode(secret))
    assert not reason(tmp_path, encode(random.Random(1).randbytes(100_000)))


ENV_NAMES = ("envfile", "app.envfile", "app.environment", "envvars", "environment", "env_a.list")


def test_variables_under_a_name_like_an_env_files_are_one(tmp_path):
    for name in ("app.env.jetson", "env.jetson", "env-prod", "deploy_env", *ENV_NAMES):
        assert reason(tmp_path, "# the broker\nHOST=a\nLOGIN=sesame\n", name), name
    assert not reason(tmp_path, "HOST=a\n", "envelope.txt")
    assert not reason(tmp_path, "#define A 1\nint b;\n", "env.h")


@pytest.mark.parametrize(
    ("name", "text", "is_secret"),
    [
        *((name, "{}\n", True) for name in ("wg_priv", "wg0.private", "privkey", "peer.psk")),
        *((name, "{}\n", False) for name in ("wg0.pub", "publickey", "keypoints.sha256")),
        ("privacy.txt", "We keep nothing.\n", False),
        ("wg.yaml", "tunnels:\n  wg0:\n    key: {}\n", True),
        ("wg.yaml", "tunnels:\n  wg0:\n    keys:\n      private: '{}'\n", True),
        ("wg.yaml", "tunnels:\n  wg0:\n    peers:\n    - keys: {{shared: {}}}\n", True),
        ("wg.yaml", "tunnels:\n  wg0:\n    key: /a\n    peers:\n    - keys: {{public: {}}}", False),
        ("network", "config interface wg0\n\toption private_key '{}'\n", True),
        ("wg.json", '{{"privateKey": "{}"}}', True),
        ("index.json", '{{"key": "{}"}}', False),
    ],
)
def test_a_wireguard_key_is_told_from_a_public_one(tmp_path, name, text, is_secret):
    content = text.format(base64.b64encode(random.Random(1).randbytes(32)).decode())
    assert bool(reason(tmp_path, content, name)) == is_secret
    assert bool(reason(tmp_path, zipped(content, name))) == is_secret


def test_a_bare_key_and_a_copy_of_a_repository_are_left_out(tmp_path):
    for name in ("server_privatekey", "client_private_key", "wg0.priv"):
        assert reason(tmp_path, base64.b64encode(bytes(range(32))), name), name
    assert reason(tmp_path, "ED25519 Private-Key:\npriv:\n    " + "ab:" * 15)
    assert reason(tmp_path, "# v2 git bundle\n")
    loose = f"mirror/objects/ab/{'0' * 38}"
    write(tmp_path, {"mirror/HEAD": "ref: refs/heads/main", loose: "", "scene/objects/a": ""})
    assert reason(tmp_path, "", "mirror/packed-refs") and reason(tmp_path, "", loose)
    assert reason(tmp_path, tarred(b"", loose))
    assert not reason(tmp_path, "", "scene/objects/a")


@pytest.mark.parametrize(
    ("name", "text", "is_secret"),
    [
        ("env.jetson", "export BROKER=a\nexport BROKER_AUTH=sesame\n", True),
        ("env.jetson", "BROKER_AUTH=sesame\nno_proxy=localhost\n", True),
        ("env.jetson", "broker = a\nbroker_auth = sesame\n", True),
        ("env.jetson", 'set -a\nsource base\nCERT="a\nb\nc"\nAUTH=sesame\nset +a\n', True),
        ("env.jetson", "A=1\nAUTH=sesame\nulimit -c 0\n", True),
        ("env.sh", "#!/bin/sh\nexport auth=sesame\nno_proxy=localhost\n", True),
        ("env.sh", f"export AUTH={'a' * 76}\n" * 100, True),
        ("setup_env.sh", "A=1\nB=2\npython3 -m venv .venv\n", False),
        ("env_config.py", "N=3\ngamma = 0.9\n", False),
        ("sim_env.ini", "WIND=3\nRHO=1.2\n", False),
        ("env_params.m", "g=9.81;\n", False),
        ("env.txt", "HOME=/home/me\nAUTH=sesame\nnpm_config_prefix=/a\n", True),
        ("env_params.txt", "gravity = 9.81\nwind = 3\n", False),
        ("sky_env.hdr", "#?RADIANCE\nGAMMA=1\nFORMAT=rgbe\n\n-Y 64 +X 64\n", False),
        ("env_map.meta", "width=2048\nheight=1024\n", False),
        ("environment.cfg", "GRAVITY=9.81\n", False),
        ("app-env.properties", "db.pw=sesame\ndb.user=a\n", True),
        ("qpsk_bits.txt", "0110" * 16, False),
        ("deploy_env.bak", "broker=a\nauth=sesame\n", True),
        ("environment.yml", "name: a\ndependencies:\n- numpy=2\n- scipy=1\n- h5py=3\n", False),
        ("env.txt.md", "Set these:\n\nA=1\n\nThen build.\n", False),
    ],
    ids=lambda value: str(value)[:14],
)
def test_an_env_file_is_told_from_code_with_such_a_name(tmp_path, name, text, is_secret):
    assert bool(reason(tmp_path, text, name)) == is_secret
    assert bool(reason(tmp_path, zipped(text, f"config/{name}"))) == is_secret


@pytest.mark.parametrize(
    "text",
    [
        "mqtt:\n  password: sesame\nclasses:\n" + "  - traffic light\n" * 9,
        "password: sesame\nK: [1, 2, 3]\nD: [1, 2]\n",
        "password: sesame\nnames: [car, bus,\n" + "  van, bike,\n" * 9 + "  cat]\n",
        "password: sesame\nabout: |\n" + "  Some words here.\n" * 9,
        "password: sesame\nnames:\n" + "  0: car\n" * 9,
        "mqtt: {user: me, password: sesame}\n",
        "cameras:\n  - rtsp://admin:sesame@camera/live\n",
        "cameras: [rtsp://camera/a, 'rtsp://admin:sesame@camera/b']\n",
        *(
            json.dumps(content, indent=indent)
            for indent in (None, 2)
            for content in (
                {"password": "sesame", "K": [[1, 0, -1.5]] * 3, "names": ["a b"] * 9},
                {"K": [0.123456] * 20_000, "password": "sesame"},
                [{"user": "me", "password": "sesame"}],
                {"cameras": ["rtsp://admin:sesame@camera/live"]},
            )
        ),
        "wifi:\n  ssid: lab\n  password: correct horse battery  # rotated\n",
        "[wifi]\nssid = lab\npassword = correct horse battery\n",
        "[wifi]\nssid: our lab\npassword: Open Sesame 12\n",
        *(f"db:\n  password: {each}\n" for each in ("Sesame", "Passw0rd!", "12345", "a;b(c")),
        *(f"HOST=a\n{each}=nvidia\n" for each in ("BOARD_PASS", "JETSON_PW", "SUDO_PWD")),
        "source: rtsp://admin:12345@camera/live\n",
        "name,url\nfront,rtsp://camera/a\nback,rtsp://admin:sesame@camera/b\n",
        "steps:\n  - run: |\n      import os\nenv:\n  DB_PASSWORD: sesame\n",
        "#include common.conf\nDB_PASSWORD=sesame\n",
        'import ssh\nPASSWORD = "nvidia"\nssh.connect(PASSWORD)\nssh.close()\n',
        "camera:\n  user: admin\n  pass: sesame12\n",
        "HOST=a\nDRONE_PASS=Zq8vLm2xRt\n",
        'import db\nuser = "me"\npassword = "sesame"\n',
        "#!/bin/sh\nDB_PASSWORD=sesame\npython3 <<END\nimport db\nEND\n",
        '{"user": "me",\n "port": 1, "password": "sesame"}',
        json.dumps({"password": "correct horse battery"}),
        "password: a[1]b'c # it's old\n",
        "CAMERA_PASS=SUPER_PASS\n",
        *(f"DB_PASSWORD={each}\n" for each in ("1234", "password", "!ab(c", "%abc,")),
        "password = open.sesame\n",
        "jwt_secret=three_plain_words_2024\n",
        "license_key=123e4567-e89b-12d3-a456-426614174000\n",
        "mapsKey=q7Zk2Lm_9x4Tb1a-Lm9x4Tb\n",
    ],
    ids=lambda text: "",
)
def test_a_password_is_found_whatever_else_the_settings_hold(tmp_path, text):
    assert reason(tmp_path, text) == "holds a password or a token"


@pytest.mark.parametrize(
    "text",
    [
        "[model]\nkeypoint_model = hrnet_w32_coco_256x192\n",
        "keyframe_dir=rgbd_dataset_freiburg1_xyz\n",
        "KEYPOINT_MODEL=MobileNetV3Small224x224\n",
        "cache_key=rgbd_dataset_freiburg1_xyz\n",
        "LOW_PASS=300Hz\nAUDIO_PASS=1.5kHz\nRENDER_PASS=forward\n",
        "enum Pass {\n  FIRST_PASS=0,\n  SECOND_PASS=1,\n  LAST_PASS=SECOND_PASS\n};\n",
        "typedef enum\n{\n  NAME,\n  BAD_PASSWORD=NAME\n} Kind;\n",
        "start: item*\nTOKEN: /_?[A-Z]+/\n%ignore WS\n",
        "END_TOKEN=2\nLAST_TOKEN=END_TOKEN\n",
        SCRIPT.format("PASS=`expr $PASS + 1`"),
        SCRIPT.format('DB_PASSWORD="`cat /run/pw`"'),
        "user = args.user\npassword = args.password\n",
        "import sys\nuser=given\npassword=sys.argv[2]\n",
        "class Login(Model):\n    user: str\n    password: SecretStr\n",
        "title: Log in\npassword: Enter your password\nbad_password: Try again\n",
        "user: the name to log in with\npassword: the word that goes with it\n",
        "Give these settings.\n\nuser: who logs in\npassword: what they type\n",
        "cameras:\n  - rtsp://admin:${PW}@camera/a\n  - rtsp://user:password@camera/b\n",
        "BLUR_PASS=gaussian\nPOST_PASS=tonemap\nEDGE_PASS=sobel3x3\nAA_PASS=FXAA\n",
        "# password = sesame\npsk=qpsk\n",
        "Cameras have addresses such as these.\n\n- rtsp://admin:sesame@camera/live\nTry one.\n",
        "Set `DB_PASSWORD=secret` first.\nThen run it.\n",
        "USER=ci\nPASS=12\nFAIL=0\n",
        SCRIPT.format('echo -n "Password: " ; read -s word; echo "ok"'),
        "export BLUR_PASS=gaussian\n",
        "START_TOKEN=startseq\nEND_TOKEN=endseq\n",
        json.dumps({"user": "Benutzer", "password": "Passwort"}),
        '#pragma once\n// As in "https://me:sesame@host".\nconst char *API_KEY = "x-api-key";\n',
        '<a href="next.html" accesskey="n">',
        "\x7fELF\2\1\0PASSWORD=\0usage\0",
        "import enum\nclass Kind(Enum):\n    SECRET_KEY = 'secret-key'\n",
    ],
    ids=lambda text: "",
)
def test_settings_code_and_prose_hold_no_password(tmp_path, text):
    assert not reason(tmp_path, text)


@pytest.mark.parametrize(
    "line",
    [
        "DB_PASSWORD={} # production",
        "PGPASSWORD={} psql -h db",
        "readonly DB_PASSWORD={}",
        'password="{}"',
    ],
)
def test_a_password_among_a_scripts_commands(tmp_path, line):
    script = f"#!/bin/sh\nset -e\ncd /opt/app\n{line}\n./run\nsync\n"
    assert reason(tmp_path, script.format("Zq8vLm2xRt"), "run.sh")
    assert not reason(tmp_path, script.format("$1"), "run.sh")


@pytest.mark.parametrize(
    "line",
    [
        'url="rtsp://$user:$pass@$1/stream"',
        "gpg_key=A4B469963BF863CC3B4FE6ACC0B21F32A1B2C3D4",
        "password= # set below",
        'readonly PASS="✅"',
    ],
)
def test_a_scripts_other_assignments_are_no_secrets(tmp_path, line):
    assert not reason(tmp_path, f"#!/bin/sh\nset -e\ncd /opt/app\n{line}\n./run\nsync\n", "run.sh")


SPELLINGS = {
    "comment": lambda der: "char k[] = { /* DER */\n" + "".join(f" 0x{b:02x}," for b in der),
    "suffix": lambda der: "{" + ", ".join(f"0x{b:02X}U" for b in der),
    "string": lambda der: "".join(f'"\\x{b:02x}"\n' for b in der),
    "octal": lambda der: '"' + "".join(f"\\{b:03o}" for b in der),
    "casts": lambda der: ", ".join(f"(byte) {b - 256 * (b > 127)}" for b in der),
    "rows": lambda der: "".join(f"/* {at} */ {b:#x}, // {b}\n" for at, b in enumerate(der)),
    "macro": lambda der: "#define K {" + "".join(f"{b}, \\\n" for b in der),
    "commented out": lambda der: "".join(f"// {b:#x},\n" for b in der),
    "characters": lambda der: ", ".join(repr(bytes([b]))[1:] for b in der),
    "decimal": lambda der: json.dumps({"k": list(der)}),
    "base64": lambda der: json.dumps({"k": base64.b64encode(der).decode()}),
}


@pytest.mark.parametrize("spell", SPELLINGS.values(), ids=SPELLINGS)
@pytest.mark.parametrize("form", [PrivateFormat.PKCS8, PrivateFormat.TraditionalOpenSSL])
@pytest.mark.parametrize("encoding", [Encoding.DER, Encoding.PEM])
def test_a_key_is_found_however_text_spells_it(tmp_path, spell, form, encoding):
    for key in KEYS[:2]:
        assert reason(tmp_path, spell(key.private_bytes(encoding, form, PLAIN)))
        assert not reason(tmp_path, spell(key.public_key().public_bytes(encoding, PUBLIC_FORMAT)))


def test_a_token_as_an_array_is_found_and_a_table_of_numbers_is_no_secret(tmp_path):
    assert reason(tmp_path, SPELLINGS["decimal"](f"hf_{'aB' * 17}\0".encode()))
    assert not reason(tmp_path, SPELLINGS["decimal"](random.Random(1).randbytes(50_000)))


def test_a_keys_name_counts_inside_an_archive_too(tmp_path):
    assert reason(tmp_path, zipped("0a" * 32, "keys/sbk.key"))
    assert not reason(tmp_path, zipped("v 1 2 3\n" * 4000, "mesh.key"))
    for key in KEYS:
        public = key.public_key().public_bytes(Encoding.DER, PUBLIC_FORMAT)
        assert not reason(tmp_path, public, "public.key")
        assert not reason(tmp_path, zipped(public, "public.key"))


@pytest.mark.parametrize("algorithm", ["2b060104012a021101010500", "2b060104012a021301300e"])
def test_a_java_key_store_is_found_under_any_name(tmp_path, algorithm):
    assert reason(tmp_path, bytes.fromhex(f"feedfeed00000002000000010000300e060a{algorithm}"))


@pytest.mark.parametrize(
    "text",
    [
        'db:\n  password: "!{}"',
        '{{"user": "a", "password": "*{}"}}',
        "db:\n  password: My_{}",
        "camera:\n  user: admin\n  pass: {}",
        "env:\n  - name: DB_PASSWORD\n    value: {}",
        "#!/bin/sh\nplay location=rtsp://admin:{}@camera/a ! sink",
        "#!/bin/sh\ncd /opt/app && export DB_PASSWORD={}",
        "[wireguard]\nprivate-key={0}{0}{0}{0}abc=",
    ],
)
def test_a_password_in_further_forms(tmp_path, text):
    assert reason(tmp_path, text.format("Zq8vLm2xRt"))


@pytest.mark.parametrize(
    "line", ["password: !vault pw", 'password: "****"', "pass: forward", "F_PASS: 2.5e6"]
)
def test_tags_masks_and_passes_are_no_passwords(tmp_path, line):
    assert not reason(tmp_path, f"user: a\n{line}\n")


@pytest.mark.parametrize("start", [b"\x1e\xf1\xb5\xb0\0\0\0\0", b"\x07\x02\0\0\0\xa4\0\0RSA2"])
def test_a_key_in_a_format_of_windows_is_found(tmp_path, start):
    assert reason(tmp_path, start + bytes(range(256)))
    assert not reason(tmp_path, b"\x06\x02\0\0\0\xa4\0\0RSA1" + bytes(range(256)))


def test_a_hexadecimal_array_is_found_inside_binary_data(tmp_path):
    der = KEYS[2].private_bytes(Encoding.DER, PrivateFormat.PKCS8, PLAIN)
    assert reason(tmp_path, bytes(range(256)) + SPELLINGS["comment"](der).encode())


@pytest.mark.parametrize("key", KEYS, ids=["rsa", "ec", "ed25519"])
@pytest.mark.parametrize("start", [None, ":10{:04X}00", "S113{:04X}", "S315{:08X}"])
def test_a_key_is_found_in_firmware(tmp_path, key, start):
    def firmware(content):
        image = bytes(range(250)) + content + bytes(16)
        places = range(0, len(image) - 16, 16)
        lines = (f"{start.format(at)}{image[at : at + 16].hex()}00\r\n" for at in places)
        return "".join(lines) if start else image

    public = key.public_key().public_bytes(Encoding.DER, PUBLIC_FORMAT)
    private = key.private_bytes(Encoding.DER, PrivateFormat.PKCS8, PLAIN)
    if key is KEYS[2]:
        private = private[:16] + bytes(range(128, 160))
        assert not reason(tmp_path, firmware(private[:16] + b"a library's next string" * 2))
    assert reason(tmp_path, firmware(private)) == "holds a private key"
    assert not reason(tmp_path, firmware(public))


def test_a_zip_may_have_backslashes_in_its_names(tmp_path):
    with zipfile.ZipFile(content := io.BytesIO(), "w") as archive:
        archive.writestr("app\\.env.jetson", "MODE=fast\n")
    assert reason(tmp_path, content.getvalue()) == "holds app/.env.jetson"


@pytest.mark.parametrize(
    "pack", [lz4.frame.compress, lambda data: b"\x27\x05\x19\x56" + bytes(60) + gzip.compress(data)]
)
def test_a_key_is_found_in_an_lz4_file_and_a_u_boot_image(tmp_path, pack):
    key = KEYS[0].private_bytes(Encoding.PEM, PrivateFormat.PKCS8, PLAIN)
    assert "a private key" in reason(tmp_path, pack(b"-----BEGIN PRIVATE\n" * 9 + key))
    assert not reason(tmp_path, pack(b"weights" * 99))
