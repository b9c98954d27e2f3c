# clashes.sh STAMP NM [ROLE:ARTIFACT [SHARED_LIBRARY] OBJECT...]... [prebuilt:NAME LIBRARY...]...
#
# Warns of a name that two libraries of a link define differently. It is an error if one of them is
# a GPU Coder component, and the name is a variable or other code uses it. Weak names, which inline
# functions and templates have, and names that the program defines itself, are meant to be replaced.
# But one component must not replace another's weak function with a different one.
# Prebuilt libraries are compared with components alone.
set -ef
export LC_ALL=C
stamp=$1 nm=$2
shift 2
trap 'rm -f "$stamp.symbols" "$stamp.errors"' EXIT
newline='
'
IFS=$newline

objects=
# nm remarks on each object that has no symbols, and older ones lack --quiet.
list() {
    [ -z "$objects" ] || "$nm" -APg $objects 2>"$stamp.errors" || { cat "$stamp.errors" >&2; exit 1; }
    objects=
}
for word in $(for each; do case $each in @*) cat "${each#@}" ;; *) printf '%s\n' "$each" ;; esac; done); do
    case $word in
        *.o) objects=$objects$word$newline ;;
        program:* | component:* | library:* | prebuilt:*) list && printf 'group %s\n' "$word" ;;
        *.a) "$nm" -Pg --defined-only "$word" 2>/dev/null ;;
        *) echo shared && "$nm" -DP --defined-only "$word" ;;
    esac
done >"$stamp.symbols"
list >>"$stamp.symbols"

nm=$nm awk '
    function quoted(text) { gsub(/\047/, "\047\\\\\047\047", text); return "\047" text "\047" }
    function tool(name,    path) { path = ENVIRON["nm"]; sub(/nm$/, name, path); return quoted(path) }
    function readable(name,    command, text) {
        command = tool("c++filt") " " quoted(name) " 2>/dev/null"
        if ((command | getline text) <= 0) text = name
        close(command)
        return text
    }
    # Read the symbols, data and machine code of an object. Addresses are left out of the code.
    function load(file,    command, line, field, n, part, section, name, relocated) {
        if (file in loaded) return
        loaded[file]
        command = tool("objdump") " -tsdr --no-show-raw-insn " quoted(file)
        while ((command | getline line) > 0) {
            n = split(line, field, " ")
            if (line ~ /^SYMBOL TABLE/) part = "symbols"
            else if (line ~ /^Contents of section/) {
                section = field[4]; sub(/:$/, "", section)
                part = section ~ /^\.(rodata|t?data)/ ? "data" : ""
            } else if (line ~ /^Disassembly of/) part = "code"
            else if (part == "symbols" && split(line, field, "\t") == 2) {
                n = split(field[2], words, " "); name = words[n]; size[file, name] = number(words[1])
                n = split(field[1], words, " "); home[file, name] = words[n]
                start[file, name] = number(words[1]); is_local[file, name] = words[2] == "l"
                if (size[file, name]) name_at[file, words[n], start[file, name]] = name
                if (name ~ /^_GLOBAL__sub_I/ && name !~ /\.cold/) start_up[file] = name
            } else if (part == "data" && n) {
                line = substr(line, length(field[1]) + 3, 35); gsub(/ /, "", line)
                bytes[file, section] = bytes[file, section] line
            } else if (part == "code" && line ~ /^[0-9a-f]+ <.*>:$/) name = substr(field[2], 2, length(field[2]) - 3)
            else if (part == "code" && sub(/^[ \t]*[0-9a-f]+:[ \t]+/, "", line) && line !~ /nop|xchg +%ax,%ax/) {
                if (line ~ /^R_/) {
                    # The target shown in the instruction was only a placeholder.
                    sub(/<[^<]*>\n$/, "\n", body[file, name])
                    relocated = field[3]; sub(/[-+]0x.*/, "", relocated)
                    if (relocated ~ /^\.L/) line = field[2]
                    refers[file, name] = refers[file, name] " " relocated
                } else if (sub(/[0-9a-f]+ </, "<", line) && match(line, /<[^+>]*>/))
                    refers[file, name] = refers[file, name] " " substr(line, RSTART + 1, RLENGTH - 2)
                body[file, name] = body[file, name] line "\n"
            }
        }
        close(command)
    }
    # Return what the pointers in a variable lead to.
    function pointees(file, name, seen,    command, line, field, part, offset, found, n, i, text) {
        command = tool("objdump") " -r -j " quoted(home[file, name]) " " quoted(file)
        while ((command | getline line) > 0) {
            if (split(line, field, " ") != 3 || field[2] !~ /^R_/) continue
            offset = number(field[1]) - start[file, name]
            if (offset < 0 || offset >= size[file, name]) continue
            split(field[3] "+0x0", part, /\+0x/)
            found[++n] = (file, part[1], number(part[2])) in name_at ? name_at[file, part[1], number(part[2])] : part[1]
        }
        close(command)
        for (i = 1; i <= n; i++) text = text (is_local[file, found[i]] ? content(file, found[i], seen) : found[i])
        return text
    }
    function device_code(file,    command, sum) {
        command = tool("objdump") " -s -j .nv_fatbin " quoted(file) " 2>/dev/null | grep \"^ \" | cksum"
        command | getline sum
        close(command)
        return sum
    }
    function number(hex,    i, value) {
        for (i = 1; i <= length(hex); i++) value = value * 16 + index("123456789abcdef", substr(hex, i, 1))
        return value + 0
    }
    # Return a definition with the file-local code and data that it refers to.
    function content(file, name, seen,    text, others, n, i, section) {
        if (name in seen) return ""
        seen[name]
        if (!((file, name) in body)) {
            section = (file, name) in home ? home[file, name] : name
            # Such a variable gets its value at the start, or stands for something on the device.
            if (section ~ /^\.bss/) return size[file, name] device_code(file) content(file, start_up[file], seen)
            if (!size[file, name]) return bytes[file, section]
            text = substr(bytes[file, section], 2 * start[file, name] + 1, 2 * size[file, name])
            if (section ~ /^\.data\.rel/) text = text pointees(file, name, seen)
            return size[file, name] ":" text
        }
        text = body[file, name]
        n = split(refers[file, name], others, " ")
        for (i = 1; i <= n; i++)
            if (others[i] ~ /^\./ || is_local[file, others[i]]) text = text content(file, others[i], seen)
        return text
    }
    function definition(group, name,    seen) {
        # The host code of a kernel only launches it, so the device code of its file is compared.
        if (name in kernels) return device_code(object[group, name])
        load(object[group, name])
        split("", seen)
        return content(object[group, name], name, seen)
    }
    $1 == "group" { split($2, pair, ":"); role[++group] = pair[1]; artifact[group] = pair[2]; next }
    $0 == "shared" { is_shared[group] = 1; next }
    role[group] == "prebuilt" {
        sub(/@.*/, "", $1)
        if (split($1, pair, /\.code_|\.own_/) == 3) hash[group, pair[1]] = pair[2]
        else if ($2 ~ /^[TDBRGS]$/ && $1 in first && role[first[$1]] == "component") {
            later[++clashes] = group; clashing[clashes] = $1
        }
        next
    }
    !(at = index($0, ".o: ")) { sub(/@.*/, "", $1); exported[group, $1]; next }
    {
        file = substr($0, 1, at + 1); split(substr($0, at + 4), field, " "); name = field[1]
        if (field[2] == "U") { wanted[group, name]; next }
        # A forwarded function of a component has its hash in its name.
        if (split(name, pair, /\.code_|\.own_/) == 3) hash[group, name = pair[1]] = pair[2]
        defined[group, name]
        if (match(name, /^_Z[0-9]+__device_stub_/)) {
            rest = substr(name, RLENGTH + 1); kernels[substr(rest, 1, substr(name, 3, RLENGTH - 16) - 14)]
            next
        }
        if (role[group] == "program") overridden[name]
        else if (field[2] == "W" && role[group] == "component") {
            weak_object[group, name] = file
            if (!(name in first_weak)) first_weak[name] = group
            else { later[++clashes] = group; clashing[clashes] = name; is_weak[clashes] }
        } else if (field[2] ~ /^[TDBRGS]$/ && name !~ /^__(cuda|fatbinwrap)|differs_between/ &&
            (!is_shared[group] || (group, name) in exported) && !((group, name) in object)) {
            if (field[2] ~ /[DBGS]/) is_variable[name]
            object[group, name] = file
            if (name in first) { later[++clashes] = group; clashing[clashes] = name } else first[name] = group
        }
    }
    END {
        for (key in wanted) if (!(key in defined)) { split(key, pair, SUBSEP); used[pair[2]] }
        for (i = 1; i <= clashes; i++) {
            name = clashing[i]; a = i in is_weak ? first_weak[name] : first[name]; b = later[i]
            if (name in overridden) continue
            both = "\047" artifact[a] "\047 and \047" artifact[b] "\047"
            if (role[a] == "component" || role[b] == "component") {
                if (i in is_weak) {
                    if (hash[a, name] hash[b, name] != "") continue
                    object[a, name] = weak_object[a, name]; object[b, name] = weak_object[b, name]
                    if (definition(a, name) == definition(b, name)) continue
                } else if (!(name in used) && !(name in is_variable)) continue
                if (hash[a, name] != "" && hash[a, name] "" == hash[b, name] "") continue
                print "error: " readable(name) " is ambiguous: " both " each have their own"
                print "  help: generate both entry points into one component, or give one a C++ namespace"
                status = 1
            } else if (definition(a, name) != definition(b, name)) {
                print "warning: " both " define " readable(name) " differently, and one link holds both"
                print "  help: all callers get the same one; rename one, or make it static"
            }
        }
        exit status
    }' "$stamp.symbols" >&2
: >"$stamp"
