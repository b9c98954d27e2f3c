# clashes.sh STAMP NM [ROLE:ARTIFACT [SHARED_LIBRARY] OBJECT...]... [prebuilt:NAME LIBRARY...]...
#     [-- GENCODE... NVCC...]
#
# Warns of a name that two libraries of a link define differently. It is an error if one of them is
# a GPU Coder component, and the name is a variable or other code uses it. Weak names, which inline
# functions and templates have, and names that the program defines itself, are meant to be replaced.
# But one component must not replace another's weak function with a different one, and nothing may
# replace a component's variable that is not weak. Nor may a component replace a function that a
# library defines and calls itself.
# The `generated` code of a program is not hidden, so it must not replace anything of a library. Its
# group has the NAMES of isolate.sh, with the hashes of its functions, before the objects.
# Prebuilt libraries are compared with generated code alone. An artifact is listed once for each
# link that holds it: this one, or that of a SHARED_LIBRARY.
set -ef
export LC_ALL=C
stamp=$1 nm=$2
shift 2
trap 'rm -f "$stamp.symbols" "$stamp.errors" "$stamp.cubin"' EXIT
newline='
'
IFS=$newline

objects= nvcc= sms= is_nvcc=
# nm remarks on each object that has no symbols, and older ones lack --quiet.
list() {
    [ -z "$objects" ] || "$nm" -APg $objects 2>"$stamp.errors" || { cat "$stamp.errors" >&2; exit 1; }
    objects=
}
for word in $(for each; do case $each in @*) cat "${each#@}" ;; *) printf '%s\n' "$each" ;; esac; done); do
    case $is_nvcc$word in
        --) is_nvcc=: ;;
        :-gencode*code=sm_*) sms="$sms ${word##*=}" ;;
        :-gencode*) ;;
        :*) nvcc=$nvcc$word$newline ;;
        *.o) objects=$objects$word$newline ;;
        program:* | generated:* | component:* | library:* | prebuilt:*) list && printf 'group: %s\n' "$word" ;;
        */names.txt) awk '$1 == "forward" { print $3 }' "$word" ;;
        *.a) "$nm" -Pg "$word" 2>/dev/null ;;
        *) printf 'shared: %s\n' "$word" && "$nm" -DP "$word" ;;
    esac
done >"$stamp.symbols"
list >>"$stamp.symbols"

nm=$nm nvcc=$nvcc sms=$sms cubin=$stamp.cubin awk '
    function quoted(text) { gsub(/\047/, "\047\\\\\047\047", text); return "\047" text "\047" }
    function tool(name,    path) { path = ENVIRON["nm"]; sub(/nm$/, name, path); return quoted(path) }
    function readable(name,    command, text) {
        command = tool("c++filt") " " quoted(name) " 2>/dev/null"
        if ((command | getline text) <= 0) text = name
        close(command)
        return text
    }
    # Read the symbols, data and machine code of an object. Addresses are left out of the code.
    function load(file,    command, line, field, words, n, part, section, name, earlier) {
        if (file in loaded) return
        loaded[file]
        # With -d, only the relocations of code are shown.
        command = tool("objdump") " -tsdr --no-show-raw-insn " quoted(file) "; " tool("objdump") " -r " quoted(file)
        while ((command | getline line) > 0) {
            n = split(line, field, " ")
            if (line ~ /^SYMBOL TABLE/) part = "symbols"
            else if (line ~ /^(Contents of section|RELOCATION RECORDS FOR)/) {
                section = field[4]; gsub(/^\[|\]?:$/, "", section); sections[file, section]
                part = section ~ /^\.(text|debug|eh_frame|gnu\.lto)|fatbin/ ? "" : line ~ /^C/ ? "data" : "pointers"
            } else if (line ~ /^Disassembly of/) { part = "code"; section = field[4]; sub(/:$/, "", section) }
            else if (part == "symbols" && split(line, field, "\t") == 2) {
                n = split(field[2], words, " "); name = words[n]; size[file, name] = number(words[1])
                n = split(field[1], words, " "); home[file, name] = words[n]
                start[file, name] = number(words[1]); is_local[file, name] = words[2] == "l"
                if (size[file, name]) name_at[file, words[n], start[file, name]] = name
                if (name ~ /^_GLOBAL__sub_I/ && name !~ /\.cold/) start_up[file] = name
            } else if (part == "data" && line ~ /^ /) {
                line = substr(line, length(field[1]) + 3, 35); gsub(/ /, "", line)
                bytes[file, section] = bytes[file, section] line
            } else if (part == "pointers" && field[2] ~ /^R_/) {
                n = ++pointers[file, section]
                pointer_at[file, section, n] = number(field[1]); pointer_to[file, section, n] = field[3]
            } else if (part == "code" && line ~ /^[0-9a-f]+ <.*>:$/) {
                name = label[file, section, number(field[1])] = substr(field[2], 2, length(field[2]) - 3)
                functions[file, section] = functions[file, section] " " number(field[1])
            } else if (part == "code" && sub(/^[ \t]*[0-9a-f]+:[ \t]+/, "", line) && line !~ /^((data16|cs) +)*nop|^xchg +%ax,%ax/) {
                if (line ~ /^R_/) {
                    # The target shown in the instruction was only a placeholder.
                    sub(/<[^<]*>\n$/, "\n", body[file, name])
                    # x86 counts from the end of the instruction.
                    earlier = earlier " " field[3] (line ~ /^R_X86_64_(PC|PLT)32/ ? "+0x4" : "")
                    refers[file, name] = earlier; line = field[2]
                } else {
                    earlier = refers[file, name]
                    if (sub(/[0-9a-f]+ </, "<", line) && match(line, /<[^+>]*>/))
                        refers[file, name] = earlier " " substr(line, RSTART + 1, RLENGTH - 2)
                }
                body[file, name] = body[file, name] line "\n"
            }
        }
        close(command)
    }
    # Return the checksum and length of the sections that match a pattern.
    function checksum(file, pattern,    command, sum) {
        command = "/^[^ ]/ { on = /^Contents of section " pattern "/; next } on"
        command = tool("objdump") " -s " quoted(file) " 2>/dev/null | awk " quoted(command) " | cksum"
        command | getline sum
        close(command)
        return sum
    }
    # Relocatable device code is compressed, and its names hold an id of the source. So it is linked
    # by itself, and only the contents count. Note the names that it takes from other files.
    function unpacked(file,    link, words, sms, n, i, command, line, sum, sums) {
        for (n = split(ENVIRON["nvcc"], words, "\n"); n; n--) if (words[n] != "") link = quoted(words[n]) " " link
        link = link "-dlink -cubin -cudadevrt none -Xnvlink -r " quoted(file) " -o " quoted(ENVIRON["cubin"])
        for (i = split(ENVIRON["sms"], sms, " "); i; i--) {
            if (system(link " -arch=" sms[i] " >/dev/null 2>&1")) return ""
            if ((sum = checksum(ENVIRON["cubin"], "[.](text|nv[.]constant|nv[.]global)")) ~ / 0$/) return ""
            sums = sums " " sum
            command = tool("objdump") " -t " quoted(ENVIRON["cubin"]) " 2>/dev/null"
            while ((command | getline line) > 0) if (line ~ /\*UND\*/ && sub(/.* /, " ", line)) imports[file] = imports[file] line
            close(command)
        }
        return sums
    }
    # Add the device code of a file to `parts`, and follow the device code that it is linked with.
    function describe_device(file, parts,    names, n, i) {
        if (!(file in device_code)) {
            if ((file, "__nv_relfatbin") in sections) device_code[file] = unpacked(file)
            if (device_code[file] == "") device_code[file] = checksum(file, "([.]nv_|__nv_rel)fatbin")
        }
        parts[++parts[0]] = device_code[file] imports[file]
        # nvcc gives each of these names a stand-in on the host.
        n = split(imports[file], names, " ")
        for (i = 1; i <= n; i++) if (names[i] in anywhere) follow(definer(file, names[i]), DEVICE)
    }
    function number(hex,    i, value) {
        for (i = 1; i <= length(hex); i++) value = value * 16 + index("123456789abcdef", substr(hex, i, 1))
        return value + 0
    }
    # Return one entry of a section of strings or numbers. The linker moves each entry by itself,
    # so code cannot get from one to the next.
    function literal(file, section, at,    width, text, unit, path) {
        match(section, /\.(str|cst)[0-9]+(\.[0-9]+)?$/)
        width = 2 * int(substr(section, RSTART + 4)); at *= 2
        if (substr(section, RSTART + 1, 3) == "cst") return at % width ":" substr(bytes[file, section], at - at % width + 1, width)
        for (; (unit = substr(bytes[file, section], at + 1, width)) ~ /[^0]/; at += width) {
            text = text unit; path = path sprintf("%c", width == 2 ? number(unit) : 32)
        }
        # An object is named after its source, whose path is all that tells two copies apart.
        return substr(file, length(file) - length(path) - 2) == "/" path ".o" ? "__FILE__" : text
    }
    # Return what NAME+0xOFFSET leads to. Most file-local things go by the name of their section.
    function target(file, name, is_pointer,    offset, section, at, starts, n) {
        while (match(name, /[-+]0x[0-9a-f]+$/)) {
            offset += (substr(name, RSTART, 1) == "-" ? -1 : 1) * number(substr(name, RSTART + 3))
            name = substr(name, 1, RSTART - 1)
        }
        offset += 0; section = (file, name) in home ? home[file, name] : name
        at = start[file, name] + offset
        if (section ~ /^\.rodata.*\.(str|cst)[0-9]+(\.[0-9]+)?$/ && name ~ /^\./)
            return " " (name == section ? "0:" literal(file, section, at) : offset ":" literal(file, section, at - offset))
        if (name ~ /^\.L/) { name = section; offset = at }
        if (name == section && (file, section) in functions) {
            for (n = split(functions[file, section], starts, " "); n > 1 && starts[n] + 0 > at; ) n--
            name = label[file, section, starts[n]]; offset = at - starts[n]
        } else if (name == section && is_pointer && (file, section, at) in name_at) {
            # Code may start from the address of a neighbour, so it gets the whole section.
            name = name_at[file, section, at]; offset = 0
        }
        # A name that a shared library keeps to itself clashes with none, so it counts for its users.
        if (name ~ /^\./ || is_local[file, name]) follow(file, name)
        else if (name in unexported) follow(definer(file, name), name)
        return " " name "+" offset
    }
    # Return the object from which the group that is being described gets a name.
    function definer(file, name) {
        if ((file, name) in home && home[file, name] != "*UND*") return file
        if ((side, name) in defined) return defined[side, name]
        return (holder[side], name) in held ? held[holder[side], name] : anywhere[name]
    }
    function follow(file, name) {
        load(file)
        if ((file, name) in home && (file, home[file, name], start[file, name]) in label)
            name = label[file, home[file, name], start[file, name]]  # of its aliases
        if (!((file, name) in followed)) { followed[file, name]; queue[++queued] = name; queued_in[queued] = file }
    }
    # Add a definition or a section to `parts`, and follow the private things that it refers to.
    function describe(file, name, parts,    others, n, i, section, from, count, at) {
        # An object with only LTO bytecode has no symbols for objdump.
        if (!((file, name) in home || (file, name) in body) && name ~ /^[^.]/) unreadable = 1
        section = (file, name) in home ? home[file, name] : name
        from = start[file, name] + 0
        if ((file, name) in body) {
            parts[++parts[0]] = body[file, name]
            n = split(refers[file, name], others, " ")
            for (i = 1; i <= n; i++) parts[++parts[0]] = target(file, others[i], 0)
            # The types that it catches are in a table, which may serve its whole file.
            if (refers[file, name] ~ /__cxa_begin_catch/) {
                section = ".gcc_except_table." name; sub(/\.cold.*/, "", section)
                if (!((file, section) in sections)) section = ".gcc_except_table"
                for (i = 1; i <= pointers[file, section]; i++) parts[++parts[0]] = target(file, pointer_to[file, section, i], 1)
            }
            # A jump table may be the only way to its rarely run part.
            if ((file, name ".cold") in body) follow(file, name ".cold")
        } else if (section ~ /^\.bss/) {
            # Such a variable gets its value at the start, or stands for something on the device.
            parts[++parts[0]] = size[file, name] + 0
            follow(file, DEVICE)
            follow(file, start_up[file])
        } else {
            count = size[file, name] ? size[file, name] : length(bytes[file, section]) / 2
            parts[++parts[0]] = count ":" substr(bytes[file, section], 2 * from + 1, 2 * count)
            for (i = 1; i <= pointers[file, section]; i++)
                if ((at = pointer_at[file, section, i] - from) >= 0 && at < count)
                    parts[++parts[0]] = at target(file, pointer_to[file, section, i], 1)
            # Beside a constant member, others may get their values at the start.
            if (section ~ /^\.data/ && section !~ /\.ro($|\.)|DW\.ref/ && start_up[file] != "") follow(file, start_up[file])
        }
    }
    # The walk has a queue, as some awks allow little recursion.
    function definition(owner, name, parts,    i) {
        split("", followed); queued = parts[0] = 0; side = owner
        # The host code of a kernel only launches it, so the device code of its file is compared.
        follow(object[owner, name], name in kernels ? DEVICE : name)
        for (i = 1; i <= queued; i++)
            if (queue[i] == DEVICE) describe_device(queued_in[i], parts)
            else describe(queued_in[i], queue[i], parts)
    }
    function differ(a, b, name,    one, other, i) {
        unreadable = 0
        split("", one); definition(a, name, one)
        split("", other); definition(b, name, other)
        for (i = 0; i <= one[0]; i++) if (one[i] != other[i]) return 1
        return unreadable
    }
    # Note that the current group defines a name too.
    function clash(other, name, scope, is_weak,    key) {
        key = artifact[other] SUBSEP artifact[group] SUBSEP name SUBSEP is_weak
        if (artifact[other] == artifact[group]) return
        if (!(key in noted)) noted[key] = ++clashes
        key = noted[key]; former[key] = other; later[key] = group; clashing[key] = name
        if (scope != "") is_hidden[key]
        if (is_weak) are_weak[key]
    }
    # Return whether a shared library leaves it to the loader where its calls of a name go.
    function binds_late(library, name,    command, line, field) {
        if (!(library in loaded)) {
            loaded[library]
            command = tool("objdump") " -R " quoted(library)
            while ((command | getline line) > 0)
                if (split(line, field, " ") == 3) { sub(/[@+].*/, "", field[3]); is_late[library, field[3]] }
            close(command)
        }
        return (library, name) in is_late
    }
    # Return the component whose function a library gets when it calls its own, or 0.
    function displacer(group, name, link,    file) {
        if ((file = inline_in[group, name]) != "") {
            # Only inline functions have sections of their own. Other weak ones are meant to be replaced.
            load(file)
            if (!index(home[file, name], name)) return 0
        }
        if ((link, name) in linked && (file != "" || (group, name) in wanted)) return linked[link, name]
        if (!(name in visible)) return 0
        if (role[group] == "prebuilt" && (group, name) in imported) return visible[name]
        return (link == "" ? (group, name) in wanted : binds_late(link, name)) ? visible[name] : 0
    }
    function both(a, b) { return "\047" artifact[a] "\047 and \047" artifact[b] "\047" }
    function fail(name, a, b, remedy) {
        refused[name]
        if (failed[name, artifact[a], artifact[b]]++) return
        print "error: " readable(name) " is ambiguous: " both(a, b) " each have their own\n  help: " remedy
        status = 1
    }
    BEGIN { DEVICE = "device code" }
    $1 == "group:" { split($2, pair, ":"); role[++group] = pair[1]; artifact[group] = pair[2]; next }
    $1 == "shared:" { holder[group] = substr($0, 9); next }
    $2 ~ /^[Uvw]$/ && NF == 2 { sub(/@.*/, "", $1); imported[group, $1]; next }
    role[group] == "prebuilt" || role[group] == "generated" && NF == 1 {
        sub(/@.*/, "", $1)
        if ($2 == "i") $2 = "T"
        if ($2 == "T" && $1 in offered) own[++owns] = group SUBSEP $1 SUBSEP holder[group]
        if (split($1, pair, /\.code_|\.own_/) == 3) hash[group, pair[1]] = pair[2]
        else if ($2 ~ /^[TDBRGS]$/ && $1 in generated) clash(generated[$1], $1, "")
        else if ($2 ~ /^[TDBRGS]$/ && ("", $1) in first && role[first["", $1]] == "component")
            clash(first["", $1], $1, "")
        next
    }
    !(at = index($0, ".o: ")) { sub(/@.*/, "", $1); exported[group, $1]; next }
    {
        file = substr($0, 1, at + 1); split(substr($0, at + 4), field, " "); name = field[1]
        if (field[2] == "U") wanted[group, name]
        if (field[2] ~ /^[Uvw]$/) next
        if (field[2] == "i") field[2] = "T"  # a function that has a version for each CPU
        if (holder[group] != "" && !((group, name) in exported)) unexported[name]
        # A forwarded function of a component has its hash in its name.
        if (split(name, pair, /\.code_|\.own_/) == 3) hash[group, name = pair[1]] = pair[2]
        if (field[2] == "T" && role[group] == "component") offered[name] = offered[name] " " group
        if (field[2] ~ /^[TW]$/ && role[group] == "library") {
            own[++owns] = group SUBSEP name SUBSEP holder[group]
            if (field[2] == "W") inline_in[group, name] = file
        }
        if (field[2] !~ /^[VWu]$/ || !((group, name) in defined))
            defined[group, name] = held[holder[group], name] = anywhere[name] = file
        if (match(name, /^_Z[0-9]+__device_stub_/)) {
            rest = substr(name, RLENGTH + 1); kernels[substr(rest, 1, substr(name, 3, RLENGTH - 16) - 14)]
            next
        }
        if (role[group] == "program" || role[group] == "library" && field[2] ~ /^[Vu]$/) replacer[name] = group
        # A name that a shared library does not export can clash only inside that library.
        scope = (group, name) in exported ? "" : holder[group]
        is_strong = field[2] ~ /^[TDBRGS]$/ && name !~ /^__(cuda|fatbinwrap)|differs_between/
        if (is_strong && field[2] ~ /[DBGS]/ && role[group] != "program") is_variable[name]
        if (role[group] == "program") overridden[name]
        else if (role[group] == "generated") {
            if (is_strong) { generated[name] = group; object[group, name] = file }
        } else if (name in generated && scope == "") {
            # The weak rtInf of a component is only for programs that have none.
            if (role[group] == "component" && field[2] == "V" && name ~ /^rt(NaN|Inf|MinusInf)F?$/) next
            object[group, name] = file
            clash(generated[name], name, "", field[2] == "W")
        } else if (field[2] == "W" && role[group] == "component") {
            weak_object[group, name] = file
            if (!(name in first_weak)) first_weak[name] = group
            else clash(first_weak[name], name, "", 1)
        } else if (is_strong && !((group, name) in object)) {
            object[group, name] = file
            if ((scope, name) in first) clash(first[scope, name], name, scope)
            else first[scope, name] = group
            if (role[group] == "component" && field[2] != "T" && scope == "") variable[++variables] = group " " name
        }
    }
    END {
        for (key in wanted) if (!(key in defined)) { split(key, pair, SUBSEP); used[pair[2]] }
        for (i = 1; i <= variables; i++) {
            split(variable[i], pair, " "); a = pair[1]; name = pair[2]
            if (name in replacer)
                fail(name, a, replacer[name], "rename that of \047" artifact[replacer[name]] "\047, or make it static;" \
                    " to share one, declare it `extern` there")
        }
        for (i = 1; i <= clashes; i++) {
            name = clashing[i]; a = former[i]; b = later[i]
            if (name in overridden && !(i in is_hidden)) continue
            if (role[a] == "generated") {
                if (hash[b, name] != "") {
                    # The component calls its own copy, so only other callers can get the wrong one.
                    if (!(name in used) || hash[a, name] "" == hash[b, name] "") continue
                } else if (role[b] == "component" && !(i in are_weak)) {
                    if (!(name in used) && !(name in is_variable)) continue
                } else if (role[b] != "prebuilt" && !(name in is_variable) && !differ(a, b, name)) continue
                fail(name, a, b, "move the `gpu_coder` of \047" artifact[a] "\047 to a static artifact that it uses," \
                    " which hides its helpers; or give the generated code a C++ namespace")
            } else if (role[a] == "component" || role[b] == "component") {
                if (i in are_weak) {
                    if (hash[a, name] hash[b, name] != "") continue
                    object[a, name] = weak_object[a, name]; object[b, name] = weak_object[b, name]
                    if (!differ(a, b, name)) continue
                } else if (!(name in used) && !(name in is_variable)) continue
                if (hash[a, name] != "" && hash[a, name] "" == hash[b, name] "") continue
                fail(name, a, b, "generate both entry points into one component, or give one a C++ namespace")
            } else if (differ(a, b, name)) {
                how = unreadable ? " in objects with no machine code to compare" : " differently"
                print "warning: " both(a, b) " define " readable(name) how ", and one link holds both"
                print "  help: all callers get the same one; rename one, or make it static"
            }
        }
        for (name in offered)
            for (i = split(offered[name], pair, " "); i; i--) {
                a = pair[i]
                # A forwarder that is not in the object is linked only if something calls it.
                if (hash[a, name] != "" && !((a, name) in weak_object) && !(name in used)) continue
                linked[holder[a], name] = a
                if (!(name in overridden) && (holder[a] == "" || (a, name) in exported)) visible[name] = a
            }
        for (i = 1; i <= owns; i++) {
            split(own[i], pair, SUBSEP); b = pair[1]; name = pair[2]
            if (!(name in offered) || name in refused || name in overridden && pair[3] == "") continue
            if (a = displacer(b, name, pair[3]))
                fail(name, a, b, "\047" artifact[b] "\047 would call that of \047" artifact[a] "\047; give one a C++" \
                    " namespace; or, for a helper or an array function, let \047" artifact[a] "\047 be `static`" \
                    " without `whole_archive`")
        }
        exit status
    }' "$stamp.symbols" >&2
: >"$stamp"
