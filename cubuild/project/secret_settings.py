"""Recognises a password or a token among the settings and variables of a text."""

import re
from collections.abc import Iterator

LOGIN_URL = rb"\w{1,20}://[^\s/:@]*:[^\s/@]+@"

# How shells, systemd, Docker and Compose set a variable.
_SETTER = re.compile(
    rb"(?:(?:export|readonly|(?:declare|typeset)(?: -\w+)?|SET|setx?|setenv|env|ENV|ARG|-)\s+"
    rb"|\$[Ee]nv:|\w*Environment\s*="
    rb"|.*?(?<!\S)(?:-e|--env|--build-arg)[\s=]|(?=[A-Z_\d]+=\S*[^\s,;](?:\s+#.*)?$))"
    rb"(?=(?:(?<!\s)\s+)?[\"']?\w+(?:\s*=|\s+\S+$))"
)
_COMMENT_OR_SECTION = re.compile(rb"[#;]|\[[\w. -]+\]$")
_SETTING = re.compile(rb"([A-Za-z_]\w*)(\s*=\s*|\s+(?=\S+$))(\"[^\"]*\"|'[^']*'|[^\s\"']*)")
_SECRET_WORD = re.compile(rb"pass|pw|psk|token|secret|key|credential|eyj|://")
# An enumerator, a call, or a statement that copies a variable is code.
_ASSIGNMENT = re.compile(
    rb"[A-Za-z_][\w.]*[ \t]*=(?!\s(?:.*,|[^\"']*;)(?:\s*/[*/].*)?$|\s+[\w.:]+[(\[])"
)
_MEMBER = re.compile(rb"(?:- +)?([\"']?)([A-Za-z_][\w.-]*)\1\s*:(?:\s+|$|(?<=\":))(.*)")
_YAML_VALUE = re.compile(rb"(?:(\"[^\"]*\"|'[^']*'|\S*(?<![,\]]))\s*|(.*?))(?:\s#|$)")
_INLINE_MEMBER = re.compile(
    rb"(?:^(?:- )?|[{,]\s*)\"([A-Za-z_][\w.-]*)\"\s*:\s*\"([^\"]*)\""
    rb"|[{,]\s*([A-Za-z_][\w-]*): +(\"[^\"]*\"|'[^']*'|[^\s,\[\]{}]+)(?=\s*[,}])"
)
# An item of a list, a row of a matrix, a bracket, or a member with an unusual name.
_DATA = re.compile(rb"[-\[\]{}\"'\d]|%YAML|[\w/<][\w./<-]*:(?:\s|$)")
_LISTED_LOGIN = re.compile(rb"\w://[^\s/:@]*:(?![$<{%*\[]|(?i:pass(?:word|wd)?|x+)@)[^\s/@\"',]+@")
# A label, a description or a type, rather than a password of several words.
_PROSE = re.compile(
    rb"[A-Z][^A-Z\d]*$|.*(?:[.,:;?]$|[|=(\[]|(?i:passw|\b(?:the|an?|your|to|for|of|if|or)\s))"
)
_ENUM = re.compile(rb"\benum\s[^{};]{0,200}\{[^{}]*\}")
_NAME_AND_VALUE = re.compile(rb"\bname: *[\"']?(\w+)[\"']?\s+value:")  # a variable in Kubernetes
_LATER_EXPORT = re.compile(rb"(?:&&|;) *(?=export )")
_CODE = re.compile(
    rb"(?m)^(?:import [\w.]+(?:,| as |\r?$)|from [\w.]+ import |def \w+\(|class \w+[(:]"
    rb"|#include\s*[<\"])"
)
_SHELL = re.compile(rb"#!.*sh\b")
# An enumerator's value only repeats its name.
_CONSTANT = re.compile(rb"[A-Z_\d]+ = [\"'](?!(?i:[a-z_-]*(?:secret|key|token|passw)[a-z_-]*)\W)")
_UNQUOTED = re.compile(rb"[\w.]+\s*=\s*(?![bru]?[\"']|\s)")
# As in `password = args.password`.
_COPY = re.compile(
    rb"(?:(?:[a-z_]+\.)+(?:[a-z]+_)*(?:pass(?:word|wd|phrase)?|pwd?|key|token|secret)"
    rb"|(?:args|self|opts|options|cfg|config|settings)\.[A-Za-z_.]+)(?:\s+#.*)?$"
)
_EXAMPLE = re.compile(
    rb"(?i)=\s*(?:[*!&|>~]|[\"']?(?:your|my[-_][a-z_-]+\d{0,3}\b|/[^\s\[]*\[\S*/$|(?:\w+[-_])?x{3}"
    rb"|[.{\[%(]|\W+$|(?:passwor[dt]|str|string|int|bytes)\b\W*$))"
)
# A switch, or a command's output.
_SWITCH = rb"(?:[01ynm]|(?i:true|false|yes|no|on|off|none|null)|`[^`]*`)[\"']?;?(?:\s+[#%;].*)?$"
# A filter's frequency, a tokenizer's marker, or a test's verdict and its colour.
_PLAIN_VALUE = (
    rb"(?:\d{1,6}(?:\.\d+)?(?i:e[-+]?\d\d?|[kmg]?hz|[mun]?s|db|%)?|\[[A-Z]+\]|(?i:ok|passed)|PASS)"
    rb"[\"']?(?:\s+#.*)?$|\\(?:033|e|x1[bB])\[|\xe2\x9c"
)
# The passes of a filter, a renderer or an algorithm, and a tokenizer's markers.
_PLAIN_NAME = (
    rb"(?:\w*_)?(?:LOW|HIGH|BAND|ALL|FIRST|SECOND|THIRD|LAST|FINAL|NEXT|SINGLE|MULTI|TWO"
    rb"|FORWARD|BACKWARD|RENDER|SHADOW|DEPTH|BLUR|POST|EDGE|AA)_PASS"
    rb"|(?:\w*_)?(?:[BES]OS|PAD|UNK|SEP|CLS|MASK|START|STOP|END)_TOKEN"
)
# With a number, the short names are pulse widths and modulations.
_PASSWORD_NAME = (
    rb"(?:[\w.]*(?i:password|passwd|passphrase)"
    rb"|(?:\w+_(?:PWD|PSK|PW)|PW|psk)(?=\s*=\s*(?![-+.\d]+[a-z]{0,2}\b)\S.{5})"
    rb"|pass(?=\s*=\s*[\"']?(?=\S*\d)(?=\S*[A-Za-z]{2})(?![-+.\d]+[a-z]{0,3}\b)\S{8})"
    rb"|(?i:(?:\w+_)?(?:db|pg|sql|mysql|redis|smtp|mail|mqtt|ftp|ssh|wifi|admin|root)_?(?:pass|pwd?)))"
)
_SHELL_PASSWORD = re.compile(rb"%b=\S" % _PASSWORD_NAME)
# As in DB_PASSWORD_PROD. Other endings, such as _FILE or _LENGTH, name settings.
_STAGE = rb"(?:_(?i:prod(?:uction)?|dev|test|staging|local|live|old|new|\d+))?"
_END = rb"[\"']?(?:\s+#.*)?$"
# Where a secret is kept.
_MENTION = re.compile(
    rb"[\w.]+\s*=\s*[\"']?(?:~|\.\.?|/(?:etc|run|var|opt|home|root|usr|srv|mnt|data))/[\w./-]+%b"
    rb"|[\w.]*(?i:key|credentials?)\s*=\s*[\"']?[\w./-]+\.(?:pem|key|der|p8|json)%b" % (_END, _END)
)
_SECRET_ASSIGNMENT = re.compile(
    rb"%b%b\s*=\s*(?:'\$\w+'|[\"']?(?!%b)[^\s\"'$<])"
    # Programs issue these, so a short value is a setting, and one with brackets is code.
    rb"|[\w.]*(?i:(?:api|access|secret)_key|client_secret)\s*=\s*"
    rb"(?:[\"'][^\s\"'$<{][^\s\"']{7}|[\w+/=.~:-]{8,}(?![^\s;]))"
    rb"|(?!%b)(?:\w*_)?(?:SECRET|TOKEN|PASS|APIKEY|CREDENTIALS?|(?:API|ACCESS|SECRET|PRIVATE)_KEY)%b"
    rb"(?:=[\"']?(?!%b|%b)[^\s\"'$<]|\s*=\s*[\"']?(?=\S*[a-z])[\w-]{20,}[\"']?$)"
    rb"|[\w.]+\s*=\s*[\"']?(?:%b|eyJ[\w-]+\.eyJ|.*;\s*(?i:password|pwd)=[^\s\"'$<{;])"
    % (_PASSWORD_NAME, _STAGE, _SWITCH, _PLAIN_NAME, _STAGE, _SWITCH, _PLAIN_VALUE, LOGIN_URL)
)
# Under a vaguer name, the value must be long and look random, unlike words joined by `_` or `-`.
_VAGUE_NAME = re.compile(rb"(?i:secret|token|key|pwd)[sS]?(?![a-z]|[A-Z]{2})")
_LONG_VALUE = re.compile(
    rb"([\w.]+)\s*=\s*[\"']?(?=\S*\d)([A-Za-z0-9][\w+=-]{19,}|[A-Za-z0-9+/]{22,}=+)[\"']?(?:\s+#.*)?$"
)
_RANDOM = re.compile(rb"[A-Za-z0-9+/]{16}|[0-9a-f]{12}|(?:(?:\d[A-Za-z]|[a-z][A-Z]).{0,8}?){4}")
# A setting as an element, as an attribute, or as a name and a value, which ROS and .NET write.
_XML_SETTING = re.compile(
    rb"""\s(?:name|key)=["']([\w./:~-]+)["'][^<>]{0,200}?"""
    rb"""(?:\s(?:value|default)=["']([^"'<>]+)["']|>([^<>]{1,400})</)"""
    rb"""|<(?:\w+:)?([\w.-]+)>([^<>]{1,400})</|\s([\w.-]+)=["']([^"'<>]{1,400})["']"""
)


def sets_a_secret(text: bytes) -> bool:
    return bool(_SECRET_WORD.search(text.lower())) and (_lines_set_one(text) or _xml_sets_one(text))


def _lines_set_one(text: bytes) -> bool:
    """Look at the variables that the text sets and, if it is mostly settings, at all of those."""
    exported: list[bytes] = []
    variables: list[bytes] = []
    assignments, data, others = [], [], 0
    text = _NAME_AND_VALUE.sub(rb"\1:", _ENUM.sub(b"enum", text))
    for line, is_continued in _lines(_LATER_EXPORT.sub(b"\n", text)):
        if setter := _SETTER.match(line):
            found = (b"%b=%b" % each[::2] for each in _SETTING.findall(line, setter.end()))
            (exported if setter.end() else variables).extend(found)
        elif _ASSIGNMENT.match(line):
            assignments.append(line)
        elif is_continued or _DATA.match(line) or _MEMBER.match(line):
            data.append(line)
        else:
            others += 1
    settings = len(exported) + len(variables) + len(assignments)
    is_env_file = settings > others + len(data)
    # However long a list is, it says nothing about whether the text is settings.
    named = sum(1 for line in data if _MEMBER.match(line))
    is_shell = _SHELL.match(text)
    is_code = not is_shell and _CODE.search(text)
    if others and others >= settings + named:
        in_script = assignments if is_shell or is_code else ()
        is_setting = _SHELL_PASSWORD if is_shell else _CONSTANT
        assignments, data = list(filter(is_setting.match, in_script)), []
    variables = _without_copies(variables + assignments)
    members = [each for line in data for each in _members(line, with_phrases=not others)]
    if is_code:  # there, only a literal can be a secret
        variables = [each for each in variables if not _UNQUOTED.match(each)]
        members, data = [each for each in members if not _UNQUOTED.match(each)], []
    variables = [each for each in exported + variables if is_env_file or not _EXAMPLE.search(each)]
    members = [each for each in members if not _EXAMPLE.search(each)]
    # A list of addresses may have titles in its first line.
    is_list = 0 < text.strip().count(b"\n") <= text.count(b"://") and not is_code
    commands = [line for line, _ in _lines(text)] if is_shell or is_list else []
    # Data sets name their records by a `token` or `key`, so a member needs a plainer name.
    return (
        any(map(_is_secret, variables + members))
        or any(map(_is_random_secret, variables))
        or any(map(_LISTED_LOGIN.search, commands + data))
    )


def _members(line: bytes, *, with_phrases: bool) -> Iterator[bytes]:
    """Yield what a line of YAML or JSON sets, as assignments."""
    found = []
    member = _MEMBER.match(line)
    if member and member[1] != b'"' and (match := _YAML_VALUE.match(member[3])):
        found.append((member[2], match[1] or match[2] or b"", match[2]))
    for json_name, text, name, value in _INLINE_MEMBER.findall(line):
        found.append((json_name or name, value or b'"%b"' % text, b" " in text and text))
    for name, value, phrase in found:
        if not phrase or (with_phrases and not _PROSE.match(phrase)):
            yield b"%b=%b" % (name.replace(b"-", b"_"), value)


def _without_copies(assignments: list[bytes]) -> list[bytes]:
    parts = [[part.strip() for part in each.partition(b"=")] for each in assignments]
    constants = {name for name, _, _ in parts if name.isupper() and b"_" in name}
    return [
        assignment
        for assignment, (_, _, value) in zip(assignments, parts, strict=True)
        if value not in constants and not _COPY.match(value)
    ]


def _lines(text: bytes) -> Iterator[tuple[bytes, bool]]:
    """Yield each line but comments, and whether it continues the value of a member above it."""
    depth = None
    for whole in text.splitlines():
        line = whole.strip()
        if not line or _COMMENT_OR_SECTION.match(line):
            continue
        indent = len(whole) - len(whole.lstrip())
        is_continued = depth is not None and indent > depth
        if not is_continued:
            member = _MEMBER.match(line)
            depth = indent if member and member[3].startswith((b"[", b"{", b"|", b">")) else None
        yield line, is_continued


def _is_secret(assignment: bytes) -> bool:
    return bool(_SECRET_ASSIGNMENT.match(assignment)) and not _MENTION.match(assignment)


def _is_random_secret(assignment: bytes) -> bool:
    match = _LONG_VALUE.match(assignment)
    if not match or not _VAGUE_NAME.search(match[1]):
        return False
    return match[1].lower().endswith(b"secret") or bool(_RANDOM.search(match[2]))


def _xml_sets_one(text: bytes) -> bool:
    for match in _XML_SETTING.finditer(text) if text.lstrip().startswith(b"<") else ():
        name, value = (each.strip() for each in match.groups() if each is not None)
        setting = b'%b="%b"' % (re.sub(rb"[-/:~]", b"_", name), value)
        is_label = len(value.split()) > 1 and b";" not in value
        if not is_label and not _EXAMPLE.search(setting) and _is_secret(setting):
            return True
    return False
