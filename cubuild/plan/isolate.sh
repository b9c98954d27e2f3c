# Keeps a GPU Coder component's internal names private. It needs binutils 2.29 or later.
#
# isolate.sh list OUTPUT NM OBJECT...
#     Lists the names that the objects use and do not define.
# isolate.sh names OUTPUT NM RULES OBJECT... LIST...
#     Decides from RULES and the LISTs what becomes of each name. Few edits change the result.
# isolate.sh rivals OUTPUT ARTIFACT NAMES LIST -- LINK_COMMAND...
#     Fails if a library in the command defines a name that is shown only because LIST has it.
# isolate.sh checks|forwarding-checks OUTPUT NAMES -- CXX...
#     Compiles the markers and checks of the forwarded functions, without or with the forwarders.
# isolate.sh forwarders OUTPUT AR NAMES -- CXX...
#     Makes an archive, with no index, that has a member for each forwarded function or class.
# isolate.sh seal|open OUTPUT OBJCOPY NAMES CHECKS OBJECT... -- CXX...
#     Joins the objects into one that shows only the chosen names. With `seal` the objects include
#     their device link, and no later device link sees their code.
# isolate.sh archive OUTPUT AR OBJCOPY FORWARDERS... -- OBJECT... -- JOINED MEMBER...
#     Archives components. nvlink reads only the first fatbin of an `open` one's joined object, so
#     each OBJECT's device code becomes a member of its own, with no symbol for the host linker.
#
# A function F that another component may have too is local, with the alias F.code_HASH.own_ID, to
# which the public F forwards. Copies with the same HASH are interchangeable. As an archive member of
# its own, the forwarder is linked only if the program calls F. Every component defines a marker for
# each digit of HASH, and that member defines the markers of all other digits. So the linker refuses
# it beside a different F, also outside cubuild.
# A shared or whole library has all its forwarders linked. So all components in a process share one
# variable with HASH, which any that differs clears at start, and the public F then ends the program.
# Two shared libraries that show one variable would silently share it, so they end it at start.
set -ef
export LC_ALL=C
mode=$1 output=$2
shift 2
work=$output.work
[ ! -e "$work" ] || rm -rf "$work"
mkdir "$work"
trap 'rm -rf "$work"' EXIT
newline='
'
IFS=$newline
# A bundle's Makefile puts a long list of objects into a file.
case $* in *@*.objects*)
    set -- $(for each; do case $each in @*.objects) cat "${each#@}" ;; *) printf '%s\n' "$each" ;; esac; done)
esac
hide_device_code=--rename-section=__nv_relfatbin=.nv_linked_fatbin\
$newline--rename-section=__nv_module_id=.nv_linked_module_id
# A component has no LTO bytecode. Given a format, nm and ar load no LTO plugin, which is most of
# their time where LLVM is installed. They still read other formats.
without_plugins=--target=elf64-little

list() {
    nm=$1
    shift
    "$nm" -Pg "$@" >"$work/symbols"
    awk '$2 ~ /^[Uvw]$/ { used[$1]; next } { defined[$1] }
        END { for (name in used) if (!(name in defined)) print name }' "$work/symbols" |
        sort >"$output"
}

# nm remarks on objects without symbols.
defined() {
    "$nm" $without_plugins --defined-only "$@" $objects 2>"$work/errors" ||
        { cat "$work/errors" >&2; exit 1; }
}

# The hashes in RULES describe the files as they were bundled, and a bundle has no cubuild.yaml.
is_edited() {
    [ -f SHA256SUMS ] && [ ! -e cubuild.yaml ] && grep -q '^hashed' "$rules" || return
    awk -F '\t' '$1 == "hashed" { hashed[$2] } FILENAME == ARGV[1] { next }
        { name = $0; sub(/.*\//, "", name) } name in hashed' "$rules" SHA256SUMS >"$work/sums"
    [ -s "$work/sums" ] && ! sha256sum -c "$work/sums" >/dev/null 2>&1
}

names() {
    nm=$1 rules=$2 objects= lists= edited=
    shift 2
    for file; do
        case $file in
            *.used) lists=$lists$file$newline ;;
            *) objects=$objects$file$newline ;;
        esac
    done
    if is_edited; then edited=1; fi
    defined -pg >"$work/mangled"
    defined -pgC >"$work/demangled"
    work=$work awk -F '\t' -v edited=$edited '
    # Return the one of these classes that the name belongs to.
    function class_of(name, classes) {
        sub(/^guard variable for /, "", name)
        do if (name in classes) return name; while (sub(/::[^:]*$/, "", name))
        return ""
    }
    function is_from_library(mangled, variable,    words, n) {
        sub(/^(guard variable|reference temporary #[0-9]+) for /, "", variable)
        gsub(/\[abi:[^]]*\]/, "", variable)
        # The C++ library has only constants in its headers.
        if (variable ~ /^std::/) return 0
        for (n = split(variable, words, /[^A-Za-z0-9_:]+/); n; n--) if (class_of(words[n], types) != "") return 0
        # Names inside a function or lambda do not count. A C function has no brackets to cut at.
        if (!sub(/[(<{].*/, "", variable) && mangled ~ /^_Z(G[VR])?Z/) sub(/::.*/, "", variable)
        for (n = split(variable, words, /[^A-Za-z0-9_]+/); n; n--)
            if (words[n] != "" && !(words[n] in own) && words[n] !~ "^(" pieces "[0-9])+$") return 1
        return 0
    }
    function is_exported(mangled, full, name,    plain, glob, found) {
        plain = name
        sub(/<.*/, "", plain); sub(/.*(::| )/, "", plain)
        for (glob in regex)
            if (mangled ~ regex[glob] || full ~ regex[glob] || name ~ regex[glob] || plain ~ regex[glob])
                found = matched[glob] = 1
        return found
    }
    FILENAME != ARGV[1] { used[$1]++; next }
    $1 == "component" { artifact = $2; suffix = $3; next }
    $1 == "function" { functions[$2]; next }
    $1 == "class" { classes[$2]; next }
    $1 == "state" { state[$2]; next }
    $1 == "type" { types[$2]; next }
    $1 == "own" { own[$2]; next }
    $1 == "piece" { pieces = pieces $2 "|"; next }
    $1 == "weak" { weak[$2]; next }
    $1 == "foreign" { foreign[$2]; next }
    $1 == "code" { code[$2] = edited ? substr(suffix, 6, 8) : $3; next }
    $1 == "helper" { helpers[$2]; next }
    $1 == "checked" { checked[$2]; next }
    $1 == "static" { is_static = 1; next }
    $1 == "order-safe" { is_order_safe = 1; next }
    $1 == "hidden" { is_hidden = 1; next }
    $1 == "export" { regex[$2] = $3; next }
    END {
        work = ENVIRON["work"]
        while ((getline line <(work "/mangled")) > 0) {
            getline full <(work "/demangled")
            split(line, field, " "); type = field[2]; mangled = field[3]
            if (!sub(/^[0-9a-f]+ . /, "", full) || full ~ /\.o:$/ || seen[mangled]++) continue
            name = full
            gsub(/\[abi:[^]]*\]/, "", name); sub(/\(.*/, "", name)
            is_export = is_exported(mangled, full, name)
            is_wanted = mangled in used && !(name in foreign)
            is_shown = is_export
            # Users make their own copies of inline functions, which must not replace these.
            is_inline_code = type == "W" && full ~ /\(/ && full !~ /\)::[^(]*$/
            # A variable of an inline function or class stays one with its copies in other artifacts.
            owner = name; sub(/<.*/, "", owner)
            if (type ~ /^[uVW]$/ && !is_inline_code && class_of(owner, state) != "") is_shown = 1
            # So does one from the header of a library, but no table that a compiler makes.
            if (type ~ /^[uV]$/ && mangled !~ /^(_ZT|DW\.ref\.|hostRef)/ && is_from_library(mangled, full)) is_shown = 1
            if (name in weak && type ~ /^[VW]$/) is_shown = 1
            owner = name in functions ? name : class_of(name, classes)
            if (owner != "" && !is_inline_code && mangled !~ /^_ZG?V?Z/) is_shown = 1
            is_constant = name ~ /^rt(NaN|Inf|MinusInf)F?$/
            # A function from `sources` may be meant to replace that of a library.
            is_by_chance = type == "T" ? name in checked : type ~ /^[BDR]$/
            if (is_wanted && !is_shown && !is_constant && !(name in code) && is_by_chance) print "wanted", mangled
            if (is_wanted) is_shown = 1
            # A forwarder keeps a helper out of the links that do not call it, but a later library in
            # a link would not find it.
            if (is_static && name in helpers && !is_hidden && is_shown && !is_export && owner == "" && !(name in code) &&
                (is_order_safe || used[mangled] < ARGC - 2)) code[name] = substr(suffix, 6, 8)
            if (name in code) owner = name
            readable = name; gsub(/[ "\\]/, "_", readable)
            if (!is_shown) {
                # objcopy cannot make a unique symbol local.
                if (type == "u") print "rename", mangled, mangled suffix
            } else if (type == "T" && owner in code) {
                print "forward", mangled, mangled ".code_" code[owner] suffix, code[owner], suffix, owner, readable
            } else if (is_constant) print "constant", mangled
            else if (type ~ /^[BD]$/ && mangled !~ /^_ZT/ && !is_hidden)
                print "variable", mangled, mangled, substr(suffix, 6, 8), readable
            else print "keep", mangled
        }
        for (glob in regex)
            if (!(glob in matched)) {
                print "error: artifacts." artifact ".exports: " glob " matches no name that " \
                    artifact " defines; correct it or remove it" | "sort >&2"
                status = 1
            }
        exit status
    }' "$rules" $lists >"$work/names"
    # The order must not depend on how the sources were batched.
    sort "$work/names" >"$output"
}

rivals() {
    artifact=$1
    wanted=$(awk 'FILENAME == ARGV[1] { if ($1 == "wanted") shown[$2]; next } $1 in shown' "$2" "$3")
    shift 4
    if [ -n "$wanted" ]; then
        printf -- '-Wl,-u,%s\n' $wanted >"$work/options"
        printf -- '-Wl,-y,%s\n' $wanted >>"$work/options"
        # The link fails for want of a program, but has by then told where each name is defined.
        "$@" -nostdlib "@$work/options" -Wl,-Map=/dev/null -o "$work/trial" >"$work/trace" 2>&1 || :
        demangle=$(command -v c++filt) || demangle=cat
        if "$demangle" <"$work/trace" | grep -E ': (shared |common )?definition of ' >"$work/found"; then
            artifact=$artifact awk '{
                name = $0; sub(/.*definition of /, "", name)
                sub(/: [a-z ]*definition of .*/, ""); sub(/.*: /, ""); sub(/\(.*/, ""); sub(/.*\//, "")
                print "error: " name " is ambiguous: \047" ENVIRON["artifact"] "\047 and " $0 " each have their own"
            }' "$work/found" >&2
            echo "  help: give '$artifact' a C++ namespace; or, to use its own, add the name to its \`exports\`" >&2
            exit 1
        fi
    fi
    : >"$output"
}

# For a `forward` row of NAMES, on the machine that the variable `machine` names.
forwarding='
    function marker(what) { return $2 ".differs_between_components" what }
    function label(name) { return ".globl " name "\n.hidden " name "\n" name ":\n" }
    function forwarder(binding,    word, jump, unless_set, plt) {
        word = marker("_hash"); jump = "b "
        if (machine ~ /^x86_64/) {
            jump = "jmp "; plt = "@PLT"
            unless_set = "movq " word "@GOTPCREL(%rip), %r11; cmpl $0, (%r11); je 1f"
        } else if (machine ~ /^aarch64/)
            unless_set = "adrp x16, :got:" word "; ldr x16, [x16, :got_lo12:" word "]; ldr w16, [x16]; cbz w16, 1f"
        return ".balign 4\n" binding " " $2 "\n.type " $2 ", %function\n" $2 ":\n" unless_set "\n" \
            jump $3 plt "\n1: " jump marker($5) plt "\n.size " $2 ", . - " $2 "\n"
    }
    $1 != "forward" { next }'

checks() {
    names=$1 machine=
    shift 2
    grep -qE '^(forward|constant|variable)' "$names" || { : >"$output"; return; }
    [ "$mode" = checks ] || machine=$("$@" -dumpmachine)
    # Older code sets its own rtInf only in its initialize, so others get one that is always set.
    awk -v machine="$machine" '$1 == "constant" {
        value = $2 ~ /NaN/ ? "__builtin_nan(\"\")" : $2 ~ /Minus/ ? "-__builtin_inf()" : "__builtin_inf()"
        print "__attribute__((weak)) " ($2 ~ /F$/ ? "float " : "double ") $2 " = " value ";"
    }
    $1 == "variable" {
        print "__attribute__((weak)) unsigned owner" NR " __asm__(\"" marker("_owner") "\") = 0x" $4 ";"
        compare = compare "if (owner" NR " != 0x" $4 ") { dprintf(2, \"error: %s is ambiguous: this program has" \
            " GPU Coder components that each have their own\\n\", \"" $5 "\"); abort(); }\n"
    }'"$forwarding"'
    BEGIN { print "extern void abort(void); extern int dprintf(int, const char *, ...);" }
    {
        hash = "(0x" $4 " | 1)"
        print "__attribute__((weak)) unsigned hash" NR " __asm__(\"" marker("_hash") "\") = " hash ";"
        print "__attribute__((visibility(\"hidden\"))) void refuse" NR "(void) __asm__(\"" marker($5) "\");"
        print "void refuse" NR "(void) { dprintf(2, \"error: %s is ambiguous: this program has GPU Coder" \
            " components with different versions of it\\n\", \"" $7 "\"); abort(); }"
        compare = compare "if (hash" NR " != " hash ") hash" NR " = 0;\n"
        text = machine ? ".pushsection .text\n" forwarder(".weak") ".popsection\n" : ""
        for (i = 1; i <= length($4); i++) {
            name = marker("_" i substr($4, i, 1))
            text = text ".pushsection .rodata." name ",\\\"aG\\\",%progbits," name ",comdat\n" \
                label(name) ".byte 0\n.popsection\n"
        }
        gsub(/\n/, "; ", text)
        print "__asm__(\"" text "\");"
    }
    END { print "__attribute__((constructor(101))) static void compare(void) {\n" compare "}" }
    ' "$names" >"$work/checks.c"
    "$@" -x c -fPIC -fno-lto -c - -o "$output" <"$work/checks.c"
}

forwarders() {
    ar=$1 names=$2 members=
    shift 3
    grep -q '^forward' "$names" || { echo '!<arch>' >"$output"; return; }
    # Names this short need no table in the archive, so `archive` can append one to another.
    work=$work awk -v machine="$("$@" -dumpmachine)" "$forwarding"'
    {
        if (!($6 in member)) member[$6] = ++count
        copy = $2 ".code_" $4
        text = ".section .text." copy ",\"axG\",%progbits," copy ",comdat\n" forwarder(".globl")
        for (i = 1; i <= length($4); i++)
            for (digit = 0; digit < 16; digit++)
                if (sprintf("%x", digit) != substr($4, i, 1)) text = text label(marker(sprintf("_%d%x", i, digit)))
        texts[member[$6]] = texts[member[$6]] text ".long 0\n"
    }
    END {
        for (i = 1; i <= count; i++) {
            file = ENVIRON["work"] "/api_" i ".s"
            print texts[i] ".section .note.GNU-stack,\"\",%progbits" >file
            close(file)
            print "api_" i
        }
    }' "$names" >"$work/members"
    while read -r member; do
        "$@" -c "$work/$member.s" -o "$work/$member.o" </dev/null
        members=$members$work/$member.o$newline
    done <"$work/members"
    rm -f "$output"
    "$ar" qcSD "$output" $members
}

isolate() {
    objcopy=$1 names=$2 checks=$3 objects=
    shift 3
    while [ "$1" != -- ]; do
        objects=$objects$1$newline
        shift
    done
    shift
    # A forwarded function keeps its name, now local, for debuggers and profilers.
    awk '$1 == "forward" { print "\"" $3 "\" = \"" $2 "\";" } END { print "/* */" }' "$names" >"$work/aliases"
    # With no COMDAT groups left, no other object's inline function or vtable replaces one of these.
    "$@" -r -nostdlib -fno-lto -Wl,-d,--force-group-allocation,--build-id=none $objects \
        "$work/aliases" -o "$work/all.o"
    # libcudadevrt stays outside the object, and calls the function that registers it.
    for_cuda='__cudaRegisterLinkedBinary_[[:alnum:]_]*cuda_device_runtime'
    [ "$mode" = seal ] || for_cuda='__(cudaRegisterLinkedBinary|fatbinwrap)_' hide_device_code=
    # objcopy takes an empty list for a mistake.
    grep -aoE "${for_cuda}[[:alnum:]_]*" "$work/all.o" >"$work/kept" || echo cubuild.none >"$work/kept"
    echo cubuild.none cubuild.nothing >"$work/renamed"
    work=$work awk '
        $1 != "constant" && $1 != "wanted" { print (NF > 2 ? $3 : $2) >>(ENVIRON["work"] "/kept") }
        $1 == "rename" { print $2, $3 >>(ENVIRON["work"] "/renamed") }' "$names"
    "$objcopy" --redefine-syms="$work/renamed" --keep-global-symbols="$work/kept" \
        $hide_device_code "$work/all.o" "$work/private.o"
    if [ -s "$checks" ]; then
        "$@" -r -nostdlib -fno-lto -Wl,--build-id=none "$work/private.o" "$checks" -o "$output"
    else
        mv -f "$work/private.o" "$output"
    fi
}

archive() {
    ar=$1 objcopy=$2 members= count=0
    shift 2
    echo '!<arch>' >"$output"
    for forwarders; do
        shift
        [ "$forwarders" != -- ] || break
        tail -c +9 "$forwarders" >>"$output"
    done
    for object; do
        shift
        [ "$object" != -- ] || break
        grep -q __nv_relfatbin "$object" || continue
        count=$((count + 1))
        members=$members$work/device_$count.o$newline
        "$objcopy" --strip-all -j __nv_relfatbin -j __nv_module_id -j '.nvHR*' -j .nvFatBinSegment \
            -R .rela.nvFatBinSegment "$object" "$work/device_$count.o"
    done
    [ $# = 1 ] || without_plugins= # other members may have LTO bytecode
    if [ -n "$members" ]; then
        joined=$work/${1##*/}
        "$objcopy" $hide_device_code --rename-section=.nvFatBinSegment=.nv_linked_segment "$1" "$joined"
        members=$members$joined
        shift
    fi
    "$ar" $without_plugins qcsD "$output" $members "$@"
}

case $mode in
    seal | open) isolate "$@" ;;
    *checks) checks "$@" ;;
    *) "$mode" "$@" ;;
esac
