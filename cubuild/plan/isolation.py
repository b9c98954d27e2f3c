"""The rules that keep a GPU Coder component's internal names private.

The work is in `isolate.sh`, so that a bundle's Makefile runs the same code as a local build.
"""

import hashlib
import re
from collections.abc import Mapping, Sequence

from msgspec import Struct

from cubuild.plan.model import File

SCRIPT = File("build", "obj/isolate.sh")


class ComponentInterface(Struct, frozen=True):
    """What a component shows to others. Names are demangled and have no parameters."""

    functions: Sequence[str]
    classes: Sequence[str]
    fingerprints: Mapping[str, str]  # of the functions whose identical copies may merge
    shares_device_code: bool  # with the kernels of another artifact
    # Inline functions, variables and classes from headers that another artifact includes too.
    shared_state: Sequence[str] = ()
    # Those of `functions` that get no forwarder: what the component is named for, and kernels.
    direct: Sequence[str] = ()
    # A variable of inline code is from a library's header, unless its name has one of these types
    # or consists of these words.
    own_types: Sequence[str] = ()
    own_words: Sequence[str] = ()
    overridable: Sequence[str] = ()  # declared weak
    undeclared: Sequence[str] = ()  # C names that other artifacts cannot mean
    helpers: Sequence[str] = ()  # generated functions, whose addresses never matter
    has_hidden_visibility: bool = False
    hashed_files: Sequence[str] = ()  # the names of the files that `fingerprints` describe
    own_pieces: Sequence[str] = ()  # what its macros may paste into further `own_words`
    # Its sources that are not known to be the user's, which are never meant to replace a library's
    # code, and their functions.
    checked_sources: frozenset[str] = frozenset()
    checked_functions: Sequence[str] = ()


def rules(
    project: str,
    artifact: str,
    interface: ComponentInterface,
    exports: Sequence[str],
    linked_with: Sequence[ComponentInterface],
    is_static: bool,
    meets_libraries: bool,
) -> str:
    """Return the table that tells the script which names stay visible."""
    suffix = hashlib.sha256(ascii((project, artifact)).encode()).hexdigest()[:12]
    foreign = {name for other in linked_with for name in other.functions}
    foreign.update(interface.undeclared)
    # An archive's one object would clash with another's over a name that nobody calls.
    offered = {*interface.functions, *interface.classes} - {*interface.direct}
    forwarded = {
        **dict.fromkeys(offered if is_static else (), suffix[:8]),
        **interface.fingerprints,
    }
    rows = [
        ("component", artifact, f".own_{suffix}"),
        *(("function", name) for name in interface.functions),
        *(("class", name) for name in interface.classes),
        *(("state", name) for name in interface.shared_state),
        *(("hashed", name) for name in interface.hashed_files),
        *(("type", name) for name in interface.own_types),
        *(("own", word) for word in interface.own_words),
        *(("piece", word) for word in interface.own_pieces),
        *(("weak", name) for name in interface.overridable),
        *(("foreign", name) for name in sorted(foreign)),
        *(("code", *pair) for pair in sorted(forwarded.items())),
        *(("helper", name) for name in interface.helpers),
        *(("checked", name) for name in interface.checked_functions),
        *[("static",)] * is_static,
        *[("order-safe",)] * (not meets_libraries),
        *[("hidden",)] * interface.has_hidden_visibility,
        *(("export", " ".join(glob.split()), _regex(glob)) for glob in exports),
    ]
    return "".join("\t".join(row) + "\n" for row in rows)


def dynamic_list(interface: ComponentInterface) -> str:
    """Return the linker's list of the functions that a program may replace in a shared library."""
    names = (re.sub(r"^:+|~", "*", name) for name in interface.overridable)
    patterns = "".join(f"{name}; {name}[!a-zA-Z0-9_]*; " for name in names)
    return f'{{ extern "C++" {{ {patterns}}}; }};\n'


def _regex(glob: str) -> str:
    """Translate `*`, `?` and `[a-z]` for any awk."""

    def translate(match: re.Match[str]) -> str:
        if len(piece := match[0]) > 1:
            return piece.replace("[!", "[^")
        return {"*": ".*", "?": "."}.get(piece, f"\\{piece}")

    body = re.sub(r"\[!?\w[\w-]*\]|[][*?.+(){}|^$\\]", translate, " ".join(glob.split()))
    return f"^{body}$"
