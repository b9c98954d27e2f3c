"""Reads the steps of one compile from `nvcc --dryrun`. Each step is a shell command."""

import re
from itertools import pairwise

_STEP = "#$ "
_LISTS_DEPENDENCIES = "-- Filter Dependencies -- > "
_WRITES_ID, _NAMES_ID = " --gen_module_id_file", " --module_id_file_name "
# nvcc acts on these itself, so its steps do not show them.
_NVCC_ONLY = re.compile(
    r"--?(v|verbose|time|fdevice-time-trace|dryrun|keep|save-temps|clean|clean-targets"
    r"|MMD|MP|generate-nonsystem-\S+|generate-dependency-targets|dependency-target-name)(=.*)?"
)
# With these, the device compiler reads the source itself, or the host compiler is not gcc.
_UNSUPPORTED = re.compile(r" --?(show-src|clang|pgi|icc|nvhpc)")
# nvcc's own module id is a random one after these headers.
NEEDS_GIVEN_ID = re.compile(rb"/(thrust|cub|cuda/std)/")


class UnrecognisedError(Exception):
    """The compile has to be left to nvcc."""


class Pass:
    """The host pass, or one device pass: a preprocessor, a front end and any runs of ptxas."""

    def __init__(self, preprocess: str, front_end: str) -> None:
        self.preprocess, self.front_end = preprocess, front_end
        self.text = output_of(preprocess)
        self.id_file = f"{self.text}.module_id"
        self.assemblers: list[str] = []


class Recipe:
    def __init__(self, argv: list[str], listing: str, environ: dict[str, str]) -> None:
        self.environ, self.folder = dict(environ), environ["TMPDIR"]
        self.steps: list[str] = []
        self.warnings = self.depfile = ""
        self._read(re.sub(r"tmpxft_[0-9a-f]{8}_", "tmpxft_00000000_", listing))
        options = [*argv, *environ.get("NVCC_PREPEND_FLAGS", "").split()]
        options += environ.get("NVCC_APPEND_FLAGS", "").split()
        if len(self.steps) < 6 or any(map(_NVCC_ONLY.fullmatch, options)):
            raise UnrecognisedError
        *middle, self.embed, self.compile_host = self.steps
        self.host, self.devices = _passes(middle)
        self.source = _found(r'"([^"]+)" -o "', self.host.preprocess)
        self.output = output_of(self.compile_host)
        self.depfile_target = next((b for a, b in pairwise(argv) if a == "-MT"), self.output)
        self.module_id = self._temporary(_NAMES_ID, self.host.front_end)
        self.host_source = self._temporary("--gen_c_file_name ", self.host.front_end)
        self.fatbin_source = self._temporary("--embedded-fatbin=", self.embed)
        stub = _found(r'--stub_file_name "([^"/]+)"', self.host.front_end)
        self.stub_source = f"{self.folder}/{stub}"
        self.gcc_major = int(_found(r"--gnu_version=(\d+)", self.host.front_end)) // 10000
        is_known = (
            self.embed.startswith("fatbinary ")
            and self.compile_host.count(" -c -x c++ ") == 1
            and f'"{self.host_source}"' in self.compile_host
            and _WRITES_ID in self.host.front_end
            and all(f'{_NAMES_ID}"{self.module_id}"' in each.front_end for each in self.devices)
            and not any(_UNSUPPORTED.search(each.front_end) for each in (self.host, *self.devices))
            and ("-MD" in argv or not self.depfile)
        )
        if not is_known:
            raise UnrecognisedError

    def front_end(self, each: Pass, *, is_id_given: bool) -> str:
        """Return a front end that reads its id from `module_id`, or else writes one of its own."""
        command = each.front_end.replace(_WRITES_ID, "")
        writes = f'{_WRITES_ID}{_NAMES_ID}"{each.id_file}"'
        return command if is_id_given else command.replace(f'{_NAMES_ID}"{self.module_id}"', writes)

    def host_command(self, options: str, source: str, output: str) -> str:
        """Return the host compile with other options in place of `-c -x c++`, and other files."""
        command = self.compile_host.rpartition(" -o ")[0].replace(" -c -x c++ ", f" {options} ")
        return command.replace(f'"{self.host_source}"', f'"{source}" -o "{output}"')

    def _read(self, listing: str) -> None:
        for line in listing.removesuffix("\n").split("\n"):
            step = line.removeprefix(_STEP)
            name, equals, value = step.partition("=")
            if line.startswith("nvcc warning"):
                self.warnings += f"{line}\n"
            elif step == line or "\ufffd" in line:
                raise UnrecognisedError
            elif equals and name.isidentifier():
                self.environ[name] = value
            elif step.startswith(_LISTS_DEPENDENCIES):
                self.depfile = step.removeprefix(_LISTS_DEPENDENCIES)
            elif not step.startswith("rm "):
                self.steps.append(step)

    def _temporary(self, option: str, step: str) -> str:
        return _found(f'{option}"({re.escape(self.folder)}/[^"]+)"', step)


def split_words(command: str) -> list[str]:
    """Split a command as nvcc and gcc print it. shlex would take ten times as long."""
    return [word.replace('"', "") for word in re.findall(r'(?:"(?:[^"\\]|\\.)*"|\S)+', command)]


def output_of(step: str) -> str:
    return _found(r' -o "([^"$`\\]+)" *$', step)


def _passes(steps: list[str]) -> tuple[Pass, list[Pass]]:
    """Group the steps by the files that they hand on."""
    preprocessors = {output_of(step): step for step in steps if " -E -x c++ " in step}
    hosts: list[Pass] = []
    devices: list[Pass] = []
    for step in (each for each in steps if each not in preprocessors.values()):
        program = step.partition(" ")[0].strip('"').rpartition("/")[2]
        text = next((file for file in preprocessors if f'"{file}"' in step), None)
        if program in ("cudafe++", "cicc") and text:
            (devices if program == "cicc" else hosts).append(Pass(preprocessors[text], step))
        elif program == "ptxas" and devices and f'"{output_of(devices[-1].front_end)}"' in step:
            devices[-1].assemblers.append(step)
        else:
            raise UnrecognisedError
    if len(hosts) != 1 or not devices or len(preprocessors) != 1 + len(devices):
        raise UnrecognisedError
    return hosts[0], devices


def _found(pattern: str, step: str) -> str:
    if match := re.search(pattern, step):
        return match[1]
    raise UnrecognisedError
