"""Recognises a password or a token that a text gives to a name, in whatever syntax.

The vaguer the name, the more its value must look like a secret, so that users' settings still ship.
"""

import re

LOGIN_URL = rb"\w{1,20}://[^\s/:@]*:[^\s/@]+@"

_SECRET_WORD = re.compile(rb"pass|pw|psk|token|secret|key|credential|eyj|://")
# As in env files, scripts, INI, YAML, JSON and XML. It consumes only the name, since settings nest.
_SETTING = re.compile(
    rb"""(?<![\w$.])([A-Za-z_][\w.-]{0,80})(?=(["']?[ \t]{0,40}(?:=|:(?= )|(?<="):)[ \t]{0,40}"""
    rb"""|["']?>|["']?\s{1,40}(?:type="\w+" )?(?:value|default)[:=] ?)"""
    rb"""("[^"\n]{1,400}"|'[^'\n]{1,400}'|[^\s"'<=][^\s"'<;}]{0,400})(.{0,80}))"""
)
_COMMENT = re.compile(rb"(?m)^(?:\xef\xbb\xbf)?[ \t]*[#;].*")
_SET_WITH_BLANK = re.compile(rb"\b(?:setenv|ENV) +(\w+) +(?!=)")
_LOGIN = re.compile(rb"(?:=|[:-] |[\[\"']) ?[\w+]{1,20}://[^\s/:@]*:([^\s/:@\"',]+)@")

_STAGE = rb"(?:_(?i:prod(?:uction)?|dev|test|staging|local|live|old|new|base|\d+))?"
_PLAIN_NAME = re.compile(
    rb"(?i)(?:.*(?:password|[._]passwd|passphrase|(?:api|access|secret)[_-]key|apikey"
    rb"|(?:client|jwt)_?secret)"
    rb"|(?:.*[_.-])?(?:db|pg|sql|mysql|redis|smtp|mail|mqtt|ftp|ssh|wifi|admin|root|user"
    rb"|proxy|login)_?(?:pass(?:wd)?|pwd?|psk)|psk)%b" % _STAGE
)
# These count only as variables of the environment. A tokenizer's markers are no secrets.
_VARIABLE_NAME = re.compile(
    rb"(?!(?:.*_)?(?:[BES]OS|PAD|UNK|SEP|CLS|MASK|START|STOP|END|FIRST|LAST)_TOKEN)"
    rb"(?:\w*_)?(?:PASSWD|SECRET|TOKEN|CREDENTIALS?|PRIVATE_KEY)%b" % _STAGE
)
_USER_NAME = re.compile(rb"(\w*)(?:USER(?:NAME)?|LOGIN)")
_VAGUE_NAME = re.compile(rb"(?i)[\w.]*(?:pass(?:wd)?|pwd?|psk|secret|token|key|auth)%b" % _STAGE)

# A switch, a placeholder, or what refers to a value elsewhere.
_UNSET = re.compile(
    rb"(?i:[01]|true|false|yes|no|on|off|none|null|\W+|%\w+%|\[\w*\])$|[$<{`\\]|[.~]?/[a-z_.-]+/"
    rb"|(?i:your[-_ ]|my[-_][a-z_-]+\d{0,3}$|(?:\w+[-_])?x{3})"
)
# A type, a small number, a key of the keyboard, a modulation, or a format.
_ORDINARY = re.compile(
    rb"(?i)(?:nil|str|string|int|bool|bytes|required|optional|pass(?:word|wd)?|[bfr]|F\d+|\w{1,2}psk"
    rb"|[-+]?\d{1,5}(?:\.\d+)?(?:e[-+]?\d+)?)$|[%(]"
)
_LABEL = re.compile(rb"[A-Z][^A-Z\d]*$|.*(?:[.,:;?]$|(?i:passw))")
# Unlike words with a number, such as `gaussian5x5`, and unlike a public key's fingerprint.
_RANDOM = re.compile(
    rb"(?=.*\d)(?![\dA-F]{40}$)(?:[\da-f-]{24,}$|(?=.*[a-z][A-Z])[A-Za-z\d+/=]{32,}$|eyJ[\w-]+\.eyJ"
    rb"|(?!.*(?:[a-z]{5}|[A-Z]{5}|[a-z]{3}[_./-][a-z]{3}))(?:.*?(?:\d(?=[A-Za-z])|[a-z](?=[A-Z]))){3})"
)

# Outside its constants, code only passes values around.
_CODE = re.compile(
    rb"(?m)^[ \t]*(?:import [\w.]+(?:,| as |\r?$)|from [\w.]+ import |def \w+\(|class \w+[(:]"
    rb"|#\s*(?:include\s*[<\"]|ifndef|pragma)|(?:typedef )?enum\b)"
)
_CONSTANT = re.compile(rb"(?m)^\w+ ?= ?[\"'].*")
_EXPRESSION = re.compile(
    rb"[!&*|\[]|[\w.:]{2,}[(\[]|.*[,)]$|(?:args|self|opts|options|cfg|config|settings)\."
)
_VALUE_END = re.compile(rb"""\s*(?:$|[#}"']|</)""")


def sets_a_secret(text: bytes) -> bool:
    if not _SECRET_WORD.search(text.lower()):
        return False
    if _CODE.search(text) and not re.match(rb"#!.*sh\b", text):
        text = b"\n".join(_CONSTANT.findall(text))
    text = _SET_WITH_BLANK.sub(rb"\1=", _COMMENT.sub(b"", text))
    if any(not (_UNSET.match(each) or _ORDINARY.match(each)) for each in _LOGIN.findall(text)):
        return True
    settings = _SETTING.findall(text)
    # Beside CAMERA_USER, CAMERA_PASS is a password.
    users = (_USER_NAME.fullmatch(each[0].upper()) for each in settings)
    logins = {user[1] + b"PASS" for user in users if user}
    return any(_is_secret(*each, is_login=each[0].upper() in logins) for each in settings)


def _is_secret(name: bytes, sign: bytes, written: bytes, rest: bytes, *, is_login: bool) -> bool:
    value = written.strip(b"\"'")
    if _UNSET.match(value) and not re.match(rb"='\$\w", sign + written):
        return False
    is_login = is_login and (name.isupper() or not value.isalpha())  # unlike `pass: forward`
    is_plain = is_login or _PLAIN_NAME.fullmatch(name)
    if is_plain and sign == b"=" and name.isupper():
        return True
    is_whole = sign == b"=" or _VALUE_END.match(rest)
    is_literal = value != written or (is_whole and not _EXPRESSION.match(value))
    if not is_literal or _ORDINARY.match(value):
        return False
    if is_plain:
        return sign == b"=" or not _LABEL.match(value)
    if sign == b"=" and _VARIABLE_NAME.fullmatch(name):
        return True
    # Data sets name their records by a `token` or a `key`.
    is_record = b"=" not in sign and name.lower().endswith((b"token", b"key"))
    return bool(not is_record and _VAGUE_NAME.fullmatch(name) and _RANDOM.match(value))
