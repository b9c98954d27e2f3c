# Prints "remove OUTPUT" for each output that is out of date, and "keep COPY" for a file in the place
# of data that make did not put there. Reads obj/state, obj/seen, obj/steps, then the files that exist.
#   step     OUTPUT  INPUTS  COMMAND
#   data     OUTPUT  ORIGIN
#   file     NAME    SIGNATURE     under src/ or generated/
#   outside  NAME    SIGNATURE     anything else that a step read or looked for
#   exists   NAME    DATE

BEGIN { FS = OFS = "\t" }
$1 == "exists" { exists[$2] = $3; next }
FILENAME == "obj/seen" { seen[$2, $3] = 1; next }
FILENAME == "obj/state" && $1 == "file" && $3 ~ /^[0-9]+ [0-9]+$/ { checksum[$2] = $3 }
FILENAME == "obj/state" { before[$1, $2] = before[$1, $2] $0; if ($1 == "data") was[$2] = $3; next }
$1 == "outside" { outside[$2] = $3; next }
{ now[$1, $2] = now[$1, $2] $0 }
$1 == "data" { origin[$2] = $3 }
$1 == "step" { steps[++count] = $2; inputs[$2] = $3 }

END {
    for (key in before) {
        split(key, words, SUBSEP)
        if (key in now) continue
        if (words[1] == "file") note_name(words[2])
        if (words[1] == "step") print "remove", words[2]
        if (words[1] == "data") drop_copy(words[2])
    }
    for (key in now) {
        split(key, words, SUBSEP)
        if (words[1] != "file") continue
        if (!(key in before)) note_name(words[2])
        else if (before[key] != now[key]) changed[plain(words[2])] = any_change = 1
    }
    # Of two equal headers, #pragma once reads and lists only one.
    for (name in checksum)
        if (("file", name) in now && !index(now["file", name], "\t" checksum[name])) outgrown[checksum[name]] = 1
    for (name in checksum)
        if (checksum[name] in outgrown && name ~ /\.(h|hh|hpp|hxx|cuh|inc|inl)$/) changed[plain(name)] = 1
    for (key in seen) {
        split(key, words, SUBSEP)
        if (outside[words[1]] != words[2] && !is_own(words[1])) changed[words[1]] = any_change = 1
    }
    for (output in origin)
        if (differs("data", output) || plain(origin[output]) in changed || !is_copy(output)) {
            drop_copy(output)
            print "remove", "obj/data.copied"
        }
    for (at = 1; at <= count; at++) {
        output = steps[at]
        record = "obj/.reads/" output ".list"
        if (differs("step", output) || !(record in exists) || has_changed_input(output, record)) {
            changed[output] = 1
            if (output in exists) print "remove", output
        }
    }
}

function differs(kind, output) {
    return !(output in exists) || before[kind, output] != now[kind, output]
}

# A copy has the date that its origin had.
function is_copy(output) {
    if (output in was) return has_date(before, was[output], exists[output])
    return output in origin && has_date(now, origin[output], exists[output])
}

function has_date(state, name, date) {
    return (("file", name) in state) && index(state["file", name], "\t" date)
}

function drop_copy(output) {
    print (output in exists && !is_copy(output) ? "keep" : "remove"), output
}

# A file that comes or goes can change which file of its name is found.
function note_name(name) {
    name = plain(name)
    changed[name] = changed["__has_include"] = any_change = 1
    sub(/\.gch$/, "", name)
    renamed[base(name)] = 1
}

function is_own(name) {
    if (index(name, ENVIRON["HERE"] "/") == 1) name = substr(name, length(ENVIRON["HERE"]) + 2)
    if (name ~ /^\//) return 0
    name = plain(name)
    return name in inputs || name in origin
}

function has_changed_input(output, record,    names, i, name, found) {
    split(inputs[output], names, " ")
    for (i in names) if (names[i] in changed) return 1
    while (any_change && !found && (getline name < record) > 0) {
        if (!(name in verdict))
            verdict[name] = name in changed || plain(name) in changed || base(plain(name)) in renamed
        found = verdict[name]
    }
    close(record)
    return found
}

# One spelling for a file, in the form that the Makefile uses for inputs.
function plain(name,    parts, n, i, depth, kept, result) {
    gsub(/[ #$]/, "_", name)
    n = split(name, parts, /[\/\\]/)  # nvcc lists a backslash as a slash
    for (i = 1; i <= n; i++) {
        if (parts[i] == ".." && depth && kept[depth] != "..") depth--
        else if (parts[i] != "." && parts[i] != "") kept[++depth] = parts[i]
    }
    for (i = 1; i <= depth; i++) result = result (i > 1 ? "/" : "") kept[i]
    return (name ~ /^\// ? "/" : "") result
}

function base(name) {
    sub(/.*\//, "", name)
    return name
}
