"""What one file declares, uses and includes, in order, in every #if branch that may be taken."""

import re
from typing import Literal

from msgspec import Struct

WORD = re.compile(r"\b[^\W\d]\w*")

DeclarationKind = Literal["function", "type", "object", "macro"]

# Declared by whatever acts on code that never names it: operators and using-directives.
AMBIENT = "<ambient>"


class Declared(Struct, frozen=True, array_like=True):
    name: str
    entity: str  # equal texts mean the same entity, in any file
    kind: DeclarationKind
    linkage: Literal["", "C", "private"] = ""  # an earlier declaration overrides it
    scoped: bool = False  # inside a namespace
    member: bool = False  # may be named after . or ->


class ClassMember(Struct, frozen=True, array_like=True):
    """One declaration in a class, with its body."""

    names: tuple[str, ...]
    words: frozenset[str]
    has_arithmetic: bool


class Statement(Struct, frozen=True, array_like=True, tag=0):
    """A declaration at namespace scope, with its body."""

    conditional: bool
    declares: tuple[Declared, ...]
    words: frozenset[str]  # every name in it
    free: frozenset[str]  # those that it looks up, members apart
    calls: frozenset[str]  # those of them that are called, built or measured
    head: frozenset[str]  # the words outside bodies and values: a macro here changes the parse
    defines: tuple[str, ...]  # symbols for other files, as "owner::name"
    claims: tuple[str, ...]  # what only one file in a compile may define
    # For a variable or type, the words that decide if making one runs code. For `T f(a, b);`, the
    # words that make it a function only if they are all types.
    built_from: frozenset[str]
    inline_methods: frozenset[str]  # of a class
    overloaded_on: frozenset[str]  # the words in the parameters of methods that share a name
    bases: tuple[str, ...]  # the words after the colon
    traits: frozenset[str]
    # For `T f(a * b);`, the words that make it a variable if one of them is a value.
    operands: frozenset[str] = frozenset()
    members: tuple[ClassMember, ...] = ()  # of a class


# A statement's traits
CODE = "code"  # has a body or a value
RUNS = "runs"  # certainly runs code when made
STARTS = "starts"  # a class whose static variable may run code when the program starts
VARIABLE = "variable"  # defines one
PER_FILE = "per file"  # every source that includes it must get its own
PROMISE = "promise"  # declares a symbol without defining it
EXPOSED = "exposed"  # callers compile differently when they see this definition
ARITHMETIC = "arithmetic"  # a function that could be fused with a caller's arithmetic
TEMPLATE = "template"
SPECIAL = "specialisation"
PRIVATE = "private"  # in an unnamed namespace
PRIVATE_FUNCTION = "private function"  # per file if a macro gives it a static variable
NVCC_ONLY = "nvcc only"  # a device function that an #ifdef hides from other compilers
MULTIPLE_BASES = "multiple bases"  # or virtual ones: a cast can move the pointer


class Macro(Struct, frozen=True, array_like=True, tag=1):
    conditional: bool
    name: str
    body: str | None  # from the parameter list on; None for #undef


class MacroTest(Struct, frozen=True, array_like=True, tag=2):
    """The macros in an #if or a #pragma."""

    names: frozenset[str]


class IncludeLine(Struct, frozen=True, array_like=True, tag=3):
    name: str
    angled: bool
    conditional: bool
    repeats: bool = False  # outside the include guard
    in_c_block: bool = False  # inside `extern "C" {}`


FileItem = Statement | Macro | MacroTest | IncludeLine


class FileFacts(Struct, frozen=True, array_like=True):
    items: tuple[FileItem, ...] = ()
    guarded: bool = False  # a second #include of it does nothing
    guard: str = ""  # its include guard
    assumes: frozenset[str] = frozenset()  # macros whose absence decided an #if
    blocker: str = ""  # why the items cannot be trusted, or may act on other files
    words: frozenset[str] = frozenset()  # all its names, if it has a blocker


class FileOutline(Struct, frozen=True, array_like=True):
    """A file's includes and macro names, over all its #if branches."""

    includes: tuple[IncludeLine, ...] = ()
    changed: tuple[str, ...] = ()  # the macro of each #define and #undef
    tested: tuple[str, ...] = ()
    digest: str = ""  # of its code, without comments, literals or layout
    size: int = 0  # of that code
    kernels: int = 0  # declarations and definitions
    has_disputed_literal: bool = False  # its value may depend on the compiler


class MacroContext(Struct, frozen=True, array_like=True):
    """What the options and the other files determine about how a file is read."""

    defined: tuple[tuple[str, bool], ...] = ()  # or undefined, throughout
    own: tuple[str, ...] = ()  # undefined at first, and changed by this file alone
    specifiers: tuple[tuple[str, str], ...] = ()  # macros for words like `inline`, with those words
    skims: bool = False  # the file stays alone, so only what it gives the linker counts
