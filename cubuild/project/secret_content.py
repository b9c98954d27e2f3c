"""Recognises private keys and logins in a file's bytes, a block at a time."""

import base64
import re
from collections.abc import Callable
from contextlib import suppress
from io import BytesIO
from typing import IO

from cubuild.project.secret_base64 import EncodedArchives
from cubuild.project.secret_literals import literal_bytes
from cubuild.project.secret_settings import LOGIN_URL, sets_a_secret

_BLOCK_BYTES, _OVERLAP_BYTES, _ENV_FILE_BYTES = 1 << 20, 4096, 1 << 16
_WIDE_START = re.compile(rb"\xff\xfe|\0{0,2}\xfe\xff|\0{0,3}(?:[\t-~]\0{1,3}){4}")
_ZEROS = re.compile(rb"\0\0*")  # they end the strings in binary data
_WIDE_HEADERS = ["PRIVATE KEY".encode(f"utf-{bits}-le") for bits in (16, 32)]

# How a file that is nothing but a key starts.
_LENGTH = rb"(?:[\x00-\x80]|\x81.|\x82..)"
_PKCS = rb"\x2a\x86\x48\x86\xf7\x0d\x01"
_DER_KEY = re.compile(
    rb"\x30(?:[\x1d-\x80]|\x81.|\x82..)(?:%b)"
    % b"|".join(
        (
            rb"\x02\x01[\x00\x01]\x30.\x06",  # PKCS#8
            rb"\x30%b\x06.%b[\x05\x0c]" % (_LENGTH, _PKCS),  # the same, encrypted
            rb"\x02\x01\x03\x30%b\x06\x09%b\x07" % (_LENGTH, _PKCS),  # PKCS#12
            rb"\x02\x01\x00\x02[\x41\x81\x82]",  # RSA and DSA
            rb"\x02\x01\x01\x04[\x18\x1c\x20\x30\x42]",  # elliptic curves
        )
    ),
    re.DOTALL,
)
_BINARY_KEY = re.compile(
    b"|".join(
        (
            _DER_KEY.pattern,
            rb"\x1e\xf1\xb5\xb0\x00{4}|\x07\x02\x00\x00.{4}(?:RSA|DSS)2",  # Windows's .pvk and .snk
            # Dropbear's: a public key in SSH's binary form, and then its secret.
            rb"\0\0\0\x0bssh-ed25519\0\0\0\x40|\0\0\0\x07ssh-rsa\0\0\0\x03\x01\0\x01"
            rb"\0\0(?:\0\x81.{129}|\x01\x01.{257}|\x01\x81.{385}|\x02\x01.{513})\0\0[\0-\x02]",
            rb"\0\0\0\x13ecdsa-sha2-nistp\d{3}\0\0\0\x08nistp\d{3}"
            rb"\0\0\0(?:\x41.{65}|\x61.{97}|\x85.{133})\0\0\0[\x1e-\x42]",
            # An OpenPGP secret-key packet: version, date, algorithm, then a bit count or a curve.
            rb"(?:[\x94\xc5].|[\x95\xc5]..)\x04.{4}"
            rb"(?:[\x01\x11][\x04\x08\x0c\x10]\x00|[\x13\x16][\x05\x08\x09][\x2a\x2b])",
        )
    ),
    re.DOTALL,
)

_ARMOR = rb"BEGIN [A-Z0-9 ]{0,30}PRIVATE KEY(?: BLOCK)? ?-{4,5}"
_FIRST_LINE = re.compile(rb"\s*(?:-{4,5} ?%b|PuTTY-User-Key-File-\d|SSH PRIVATE KEY FILE)" % _ARMOR)

_BASE64 = rb"[A-Za-z0-9+/]"
_ENCODED = re.compile(rb"[A-Za-z0-9+/\r\n]{16,}=*\s*")
_BREAK = rb"(?:[\r\n]|\\{1,2}[rn]|&#(?:1[03]|x0?[ADad]);)"  # also as JSON, C and XML write it
_PEM_FIELD = rb"(?:Proc-Type|Version|Comment): [^\0]{0,300}?%b[ \t]*" % _BREAK
_PEM_BODY = b"|".join(
    (
        rb"(?:[\s\"',+#*/%%>;|]|-- |\\[rn]?){1,200}?[A-Za-z0-9+]%b{39}" % _BASE64,
        # How every key starts, after whatever a script, a log or a patch puts around its lines.
        rb"(?:(?!BEGIN|END)[^\0]){0,200}?(?:M[A-I]|b3Bl)%b{38}" % _BASE64,
        rb"(?:[ \t]*%b){1,4}[ \t]*(?:%b)?%b+=*%b" % (_BREAK, _PEM_FIELD, _BASE64, _BREAK),
        rb"(?:[\s\"',+#*/]|\\[rn]?){1,200}?Proc-Type: [^\0]{0,300}?%b{64}" % _BASE64,
    )
)
# Elsewhere a header counts only with a body, since manuals, code and libraries hold headers.
_PEM_IN_URL = rb"PRIVATE(?:%20|\+)KEY-{5}(?:%0[ADad]){1,2}[\w%/]{40}"
_WIREGUARD_VALUE = rb"[\s\"':=>|\\-]{1,40}%b{43}=" % _BASE64
# Each pattern runs only if its marker is there, which takes far less time to find out.
_MARKED = {
    b"PRIVATE KEY": rb"%b(?:%b)" % (_ARMOR, _PEM_BODY),
    **dict.fromkeys((b"PRIVATE%20KEY", b"PRIVATE+KEY"), _PEM_IN_URL),
    b"Private-Lines: ": rb"Private-Lines: \d+\s+%b{20}" % _BASE64,
    # WireGuard's keys. Its public ones look the same, so only a name tells them apart.
    **{
        start: rb"%b(?i:(?:ate)?[_-]?(?:key)?)%b" % (start, _WIREGUARD_VALUE)
        for start in (b"priv", b"Priv", b"PRIV")
    },
    b"reshared": rb"reshared[_-]?[Kk]ey%b" % _WIREGUARD_VALUE,
    b"tunnels": rb"(?<![\w-])(?:key|shared)%b" % _WIREGUARD_VALUE,  # netplan
    b"OpenVPN Static key": rb"BEGIN OpenVPN Static key V1-+\s+[0-9a-f]{32}",
    b"secret key": rb"untrusted comment: [^\n]{0,40}secret key\s+%b{80}" % _BASE64,  # minisign
    b"Private-Key:": rb"Private-Key:\s.{0,4000}?(?:privateExponent|priv):\s+(?:\w\w:){15}",
    b"<RSAKeyValue>": rb"<D>%b{40}" % _BASE64,  # .NET
    b"secret-key": rb'secret-key\s*=\s*"[!-~]{40}"',  # ZeroMQ
    b"AGE-SECRET-KEY-1": rb"AGE-SECRET-KEY-1[A-Z0-9]{50}",
    b"client-key-data": rb"client-key-data\"?: \"?%b{40}" % _BASE64,  # a kubeconfig
    b"aws_secret_access_key": rb"aws_secret_access_key ?= ?%b{40}" % _BASE64,
    b'"kty"': rb'"d"\s*:\s*"[\w-]{40}',  # JWK
    # DER: RSA's version, modulus and exponent; a curve's version, secret and public point.
    b"\x02\x03\x01\x00\x01\x02": rb"\x02\x01\x00\x02[\x81\x82].{129,1027}?\x02\x03\x01\x00\x01\x02",
    b"\x02\x01\x01\x04": rb"\x02\x01\x01\x04(?:\x20.{32}|\x30.{48}|\x42.{66})"
    rb"(?:\xa0[\x07\x0a]\x06|\xa1\x81?.\x03\x81?.\x00\x04)",
    # Ed25519 and X25519. Libraries hold this start alone, with text or padding after it.
    b"\x06\x03\x2b\x65": rb"\x30\x2e\x02\x01\x00\x30\x05\x06\x03\x2b\x65[\x6e\x70]\x04\x22\x04\x20"
    rb"(?![ -~]{16}|.{0,29}\0\0\0|\x30.{1,2}(?:\x02\x01|\x30.\x06)).{32}",
    # What protects a key in Java's JKS and JCEKS stores.
    b"\x2b\x06\x01\x04\x01\x2a\x02": rb"\x04\x01\x2a\x02(?:\x11\x01\x01[\x04\x05]|\x13\x01\x30)",
    **{
        start: rb"%b(?:[A-Za-z0-9+/\s]|\\n){40}" % start
        for start in (
            b"IFBSSVZBVEUgS0VZLS0t",  # the PEM header in base64, at each alignment
            b"UFJJVkFURSBLRVktLS0t",
            b"UklWQVRFIEtFWS0tLS0t",
            b"BADANBgkqhkiG9w0BAQEFAAS",  # PKCS#8 with no header
            b"CAQAwBQYDK2V",
            b"AgEAMBMGByqGSM49",
            b"b3BlbnNzaC1rZXktdjEA",  # OpenSSH's with no header
        )
    },
}
_ANYWHERE = {marker: re.compile(pattern, re.DOTALL) for marker, pattern in _MARKED.items()}
# The start of DER in base64.
_BASE64_BYTES = re.compile(rb"M(?<!%bM)[A-I]%b{42}" % (_BASE64, _BASE64))

_LOGINS = re.compile(rb"\s*(?:machine\s+\S+\s+login\s+\S+\s+password\s|%b)" % LOGIN_URL)
# The middle of a long run of numbers. Its end stays, since it starts the next line.
_NUMBERS = re.compile(rb"[\s\[][-\d][-+\d\s.,eE\[\]]{200,}(?=[-+\d\s.,eE\[\]]{40})")
# A long random value under a plain name is a secret in any text, such as a script or a notebook.
_ISSUED_MARKERS = (b"token", b"secret", b"_key", b"apikey", b"api-key", b"bearer")
_ISSUED = re.compile(
    rb"(?:TOKEN|SECRET|(?i:(?:access|api|auth|bot|hf|refresh)[_-]?token|(?:api|access|secret)[_-]?key"
    rb"|client_?secret|bearer))(?:[\\\"' \t\]]{0,8}[=:]|(?<=earer) )[\\\"' \t]{0,8}"
    rb"(?=[\w+/-]{0,60}\d[\w+/-]{0,60}?\d[\w+/-]{0,60}?[A-Za-z]\d)(?![\w+/-]{0,60}[a-z]{4}[_/-][a-z]{4})"
    rb"[\w+/-]{20,200}(?![(\w])"
)
# These services mark what they issue, so it is a secret under any name or none.
_BY_ISSUER = {
    b"hf_": rb"hf_(?=[a-z]*[A-Z])(?=[A-Z]*[a-z])[A-Za-z]{34}\b",
    **{start: rb"%b(?![xX0]{8})[A-Za-z0-9]{36}\b" % start for start in (b"ghp_", b"gho_", b"ghs_")},
    **{
        start: rb"%b(?=[\w-]{0,40}\d)(?=[\w-]{0,40}[A-Z])[\w-]{%d}" % (start, length)
        for start, length in {
            b"github_pat_": 60,
            b"glpat-": 20,
            b"nvapi-": 60,
            b"sk-proj-": 40,
            b"sk-ant-": 40,
            b"xoxb-": 40,
            b"xoxp-": 40,
            b"pypi-AgE": 60,
            b"tskey-": 30,
            b"sk_live_": 24,
        }.items()
    },
    b"SG.": rb"SG\.[\w-]{22}\.[\w-]{43}\b",
    b"hooks.slack.com": rb"hooks\.slack\.com/services/\w+/\w+/(?!X{8})\w{24}",
    b"AccountKey=": rb"AccountKey=%b{86}==" % _BASE64,
    b"Secret access key": rb"AKIA[A-Z0-9]{16},%b{40}" % _BASE64,  # as the AWS console saves it
    b'"auths"': rb'"auth"\s*:\s*"%b{12}' % _BASE64,  # docker login
    b'"username"': rb'\A\s*\{\s*"username"\s*:\s*"[^"]+",\s*"key"\s*:\s*"[0-9a-f]{32}"',  # Kaggle
}
_ISSUERS = {marker: re.compile(pattern) for marker, pattern in _BY_ISSUER.items()}


def content_reason(stream: IO[bytes], search: Callable[[IO[bytes]], str | None]) -> str | None:
    """Return why the content is a secret, as the end of a sentence about its file.

    `search` gets each file that the content holds in an encoded form.
    """
    block = stream.read(_BLOCK_BYTES)
    start, is_wide = as_ascii(block[:_ENV_FILE_BYTES]), bool(_WIDE_START.match(block))
    if (decoded := _decoded(start)) and (reason := search(BytesIO(decoded))):
        return reason
    if _BINARY_KEY.match(block) or _FIRST_LINE.match(start):
        return "holds a private key"
    settings = start if is_wide else as_ascii(_ZEROS.sub(b"\n", block[:_ENV_FILE_BYTES]))
    if len(block) > _ENV_FILE_BYTES and b"\0" not in block:  # settings may follow a large matrix
        settings = _NUMBERS.sub(b" ", as_ascii(block))[:_ENV_FILE_BYTES]
    if _LOGINS.match(start) or sets_a_secret(settings):
        return "holds a password or a token"
    data, archives = b"", EncodedArchives()
    while block:
        data = data[-_OVERLAP_BYTES:] + block
        # In other data a zero ends a string, and keeps a header apart from the next one.
        has_wide_text = is_wide or any(header in data for header in _WIDE_HEADERS)
        narrowed = as_ascii(data) if has_wide_text else b""
        if reason := _text_reason(data) or _text_reason(narrowed):
            return reason
        text = as_ascii(block) if is_wide else block
        found = archives.add(text) if b"\0" not in text else ()
        if reason := next(filter(None, map(search, found)), None):
            return reason
        block = stream.read(_BLOCK_BYTES)
    return next(filter(None, map(search, archives.add(b""))), None)


def as_ascii(content: bytes) -> bytes:
    """Without zeros and a byte order mark, ASCII is the same in UTF-8, UTF-16 and UTF-32."""
    return content.translate(None, b"\0").lstrip(b"\xef\xbb\xbf\xfe\xff")


def _decoded(text: bytes) -> bytes:
    """Return what a file of nothing but hexadecimal or base64 digits stands for."""
    if not _ENCODED.fullmatch(text):
        return b""
    digits = b"".join(text.split())
    with suppress(ValueError):
        return bytes.fromhex(digits[: len(digits) // 2 * 2].decode())
    digits = digits.partition(b"=")[0]
    return base64.b64decode(digits[: len(digits) // 4 * 4])


def _text_reason(data: bytes) -> str | None:
    spelled = literal_bytes(data)
    if _DER_KEY.search(spelled) or _holds_key(data) or _holds_key(spelled):
        return "holds a private key"
    texts = (as_ascii(each) for each in (data, spelled.replace(b"\0", b"\n")) if b"\0" not in each)
    return "holds a password or a token" if any(map(_holds_token, texts)) else None


def _holds_key(data: bytes) -> bool:
    # Base64 starts too often in binary data to search it quickly.
    starts = () if b"\0" in data else map(base64.b64decode, _BASE64_BYTES.findall(data))
    return _holds_any(data, _ANYWHERE) or any(map(_BINARY_KEY.match, starts))


def _holds_any(data: bytes, patterns: dict[bytes, re.Pattern[bytes]]) -> bool:
    return any(marker in data and pattern.search(data) for marker, pattern in patterns.items())


def _holds_token(text: bytes) -> bool:
    is_named = any(map(text.lower().__contains__, _ISSUED_MARKERS)) and _ISSUED.search(text)
    return bool(is_named) or _holds_any(text, _ISSUERS)
