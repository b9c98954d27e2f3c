"""The steps that check a link for undefined symbols, and for symbols that two libraries define.

`--no-undefined` alone would reject a library that calls back into the project's program or a
sibling library. The checks are shell scripts, so that a bundle's Makefile runs them too.
"""

from collections.abc import Iterator, Mapping, Sequence

from cubuild.plan.artifact import ArtifactPlan
from cubuild.plan.model import NVCC, Arg, File, GeneratedFile, Step, Var
from cubuild.plan.python import API_SYMBOL

CLASH_SCRIPT = File("build", "obj/clashes.sh")
PLUGIN_FLAG = "-Wl,--unresolved-symbols=ignore-all"
UNDEFINED_SYMBOL_HELP = (
    "add the source or the `uses` entry that defines it; a program exports its symbols with the "
    f"link flag -rdynamic; a plugin for another program takes the link flag `{PLUGIN_FLAG}`"
)

CHECK_SCRIPT = GeneratedFile(
    File("build", "obj/unresolved.sh"),
    r"""# unresolved.sh NM LIBRARY [PROVIDER...] -- LINK_COMMAND... -o STAMP
export LC_ALL=C
nm=$1 library=$2
shift 2
for stamp; do :; done
trap 'rm -f "$stamp.wanted" "$stamp.found"' EXIT

"$nm" -DP "$library" >"$stamp.wanted" || exit
while [ "$1" != -- ]; do
    "$nm" -DP --defined-only "$1" || exit
    shift
done >"$stamp.found"
shift

# The link found each symbol that has a version, and the program brings Python's and a sanitizer's.
candidates=$(awk '
    FILENAME == ARGV[1] { sub(/@.*/, "", $1); found[$1]; next }
    $2 == "U" && !($1 in found) && $1 !~ /@|^__([a-z]+san|sanitizer)_|^PYTHON/ { print $1 }
' "$stamp.found" "$stamp.wanted") || exit

# Only the linker knows which of the others come from outside libraries. It obeys the user's flags.
if [ -n "$candidates" ] && ! "$@" -Wl,--no-demangle,-Map=/dev/null >"$stamp.found" 2>&1; then
    printf '%s\n' "$candidates" >"$stamp.wanted"
    missing=$(grep undefined "$stamp.found" | tr -s " \`'" '\n' | grep -Fxf "$stamp.wanted")
    if [ -n "$missing" ]; then
        demangle=$(command -v c++filt) || demangle=cat
        printf '%s\n' "$missing" | sort -u | "$demangle" | while IFS= read -r symbol; do
            printf "%s: undefined reference to \`%s'\n" "${library##*/}" "$symbol"
        done >&2
        echo 'No program or shared library of the project exports it: REMEDY' >&2
        exit 1
    fi
fi
: >"$stamp"
""".replace("REMEDY", UNDEFINED_SYMBOL_HELP).replace("PYTHON", API_SYMBOL),
)


def undefined_symbol_checks(
    parts: Mapping[str, ArtifactPlan], steps: Sequence[Step]
) -> Iterator[Step]:
    """Yield a check for each shared library whose symbols no program's link checks."""
    loaded = [part for part in parts.values() if part.traits.is_loaded]
    checked = {
        name
        for part in loaded
        # TensorRT brings --allow-shlib-undefined, which turns the linker's check off.
        if part.traits.is_program and "tensorrt" not in part.usage.libraries
        if not any("shlib-undefined" in flag for flag in part.artifact.flags.link)
        for name in part.usage.used
    }
    for link in (step for step in steps if step.action == "link"):
        part, script = parts[link.artifact], CHECK_SCRIPT.output
        if part.traits.is_loaded and not part.traits.is_program and part.name not in checked:
            files = (link.output, *(other.product for other in loaded if other is not part))
            # --no-undefined comes first, so that the user's own flags override it.
            flags = (script, Var("NM"), *files, "--", link.tool, "-Wl,--no-undefined", *link.flags)
            done = part.scratch("symbols.checked")
            yield Step("check", part.name, "sh", flags, done, (*files, script), ("-o", done))


def clash_checks(part: ArtifactPlan) -> list[Step]:
    """Return the step that compares the libraries of a link, which covers those that it uses.

    A static library stands for the link of any program that uses it.
    """
    is_library = part.traits.is_library
    exposed = dict.fromkeys(part.exposed_objects)
    has_component = exposed or any(each.interface for each in (part, *part.dependencies))
    prebuilt = part.usage.prebuilt if has_component else ()
    shared = [used for used in part.dependencies if used.traits.is_shared_library]
    # The linker lets a program replace a variable of a shared component.
    counts = is_library or bool(exposed) or any(used.interface for used in shared)
    if part.traits.is_device_code or len(part.dependencies) + len(prebuilt) + counts < 2:
        return []
    groups: list[Arg] = []
    for definer in (part, *part.dependencies):
        role = "component" if definer.interface else "library"
        heading = f"{'program' if definer is part and not is_library else role}:{definer.name}"
        if definer is part or definer.name in part.usage.absorbed:
            groups += [heading, *(file for file in definer.members if file not in exposed)]
        if definer is part and exposed:
            groups += [f"generated:{part.name}", part.scratch("names.txt"), *exposed]
        for holder in shared:
            if definer.name in (holder.name, *holder.usage.absorbed):
                groups += [heading, holder.product, *definer.members]
    for library in prebuilt:
        groups += [f"prebuilt:{library.name}", *(each.file for each in library.files)]
    done = part.scratch("libraries.compared")
    inputs = (*dict.fromkeys(arg for arg in groups if isinstance(arg, File)), CLASH_SCRIPT)
    has_rdc = any(each.has_relocatable_code for each in (part, *part.dependencies))
    unpack: tuple[Arg, ...] = ("--", Var("GENCODE"), NVCC) if has_rdc else ()
    flags = (CLASH_SCRIPT, done, Var("NM"), *groups, *unpack)
    return [Step("compare", part.name, "sh", flags, done, inputs)]
