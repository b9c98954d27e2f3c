# Lists the paths in CMake's build folder that each step names, but does not depend on.
# It reads build.ninja or each build.make, from the folder BUILD, and prints "OUTPUT<tab>PATH".
# A step also names what its scripts name, and the shared libraries of the programs that it names.
# What a step does depend on, there or in the folder PROJECT, has "<tab>declared" added,
# or "<tab>linked" for a system header's path through a link. The file LAST has the last list.

BEGIN {
    build = ENVIRON["BUILD"] "/"
    project = ENVIRON["PROJECT"] "/"
    script = "(\\.(sh|bash|py|pl|cmake|lds?|rsp)|/link\\.txt)$"
    script_bytes = 131072
    always_runs = "CMakeFiles/([^/]*|.*\\.dir/(depend|clean|build)|.*\\.[is])$"
    runs_once = "-(download|update|patch)$"  # steps of an ExternalProject
}

function absolute(path, folder) {
    if (path !~ /^\//) path = folder "/" path
    while (sub(/\/\.?\//, "/", path) || sub(/\/[^\/]+\/\.\.\//, "/", path)) {}
    return path
}

function text_of(file,    line, text) {
    if (!(file in texts)) {
        if (is_file(file))
            while (length(text) < script_bytes && (getline line <file) > 0) text = text " " line
        close(file)
        texts[file] = text
    }
    return texts[file]
}

function replaced(text, old, new,    at, done) {
    for (; at = index(text, old); text = substr(text, at + length(old)))
        done = done substr(text, 1, at - 1) new
    return done text
}

function quoted(path) {
    return "'" replaced(path, "'", "'\\''") "'"
}

function is_file(path) {
    return !system("test -f " quoted(path))
}

# A quoted part may be one path with spaces, or a command of its own.
# In the words, \001 stands for a space and \002 for the build folder, whose name may hold anything.
function split_words(text, words,    count, parts, at) {
    text = replaced(text, build, "\002")
    gsub(/\\ /, "\001", text)
    count = split(text, parts, /\\*"/)
    for (at = 2; at <= count; at += 2)
        if (gsub(/ /, "\001", parts[at])) text = text " " parts[at]
    return split(text, words, /[][ \t"'\\,;=<>|&()`]+/)
}

# Returns the paths that a command in `folder` names, a line each. `seen` holds the scripts read.
function paths_in(text, folder, seen,    words, count, at, word, option, path, found, places, names, name) {
    count = split_words(text, words)
    for (at = 1; at <= count; at++) {
        word = replaced(replaced(words[at], "\001", " "), "\002", build)
        sub(/^--library-path$/, "-L", word)
        sub(/^--library$/, "-l", word)
        if (word ~ /^-(Wl|Xlinker)$/) continue
        option = (option ~ /^-[Ll]$/ ? option : "") word  # its value may be a word of its own
        if (option ~ /^-L./) places[absolute(substr(option, 3), folder)]
        if (option ~ /^-l./) names["/lib" substr(option, 3)]
        sub(/^(@|-T|\$[^\/]*\/)/, "", word)
        if (word ~ /^(-|$)/) continue
        path = absolute(word, folder)
        if (index(path, build) == 1) found = found "\n" substr(path, length(build) + 1)
        if ((path ~ script || words[at] ~ /^@/) && !(path in seen)) {
            seen[path]
            found = found paths_in(text_of(path), folder, seen)
        }
    }
    for (path in places)
        if (index(path "/", build) == 1)
            for (name in names) {
                word = substr(path name, length(build) + 1)
                found = found "\n" word ".a\n" word ".so"
            }
    return found
}

function add_command(text,    folder, seen) {
    if (output ~ always_runs || output ~ runs_once) return
    if (!(text in known)) {
        folder = build
        if (match(text, /(^|&& )cd ("[^"]+"|[^ ]+)/)) {
            folder = substr(text, RSTART, RLENGTH)
            gsub(/^(&& )?cd |"/, "", folder)
        }
        known[text] = paths_in(text, folder, seen)
    }
    named[output] = named[output] known[text]
}

# `rule` has the outputs and the inputs, with \001 for a space in a name.
function start_rule(rule,    words, count, at, outputs) {
    outputs = split(substr(rule, 1, index(rule " ", ": ") - 1), words, / +/)
    count = split(rule, words, /:? +|:$/)
    for (at = 1; at <= count && words[at] != "||"; at++) {
        gsub(/\001/, " ", words[at])
        declared[words[1], words[at]]
        if (at > outputs + (FILENAME ~ /ninja$/) && words[at] !~ /^\|?$/) inputs[words[1], words[at]]
    }
    output = words[1]
}

function report(step, user,    paths, count, at, path) {
    count = split(named[step], paths, "\n")
    for (at = 2; at <= count; at++) {
        path = paths[at]
        if ((user, path) in reported || path ~ /(^|\/)CMakeFiles\//) continue
        if (step == user ? (user, path) in declared : path !~ /\.so(\.[0-9.]+)?$/) continue
        reported[user, path]
        print user "\t" path
        if (path in named) report(path, user)
    }
}

# gcc lists a system header by its real path. So `links` gets the paths that lead to each real one.
function note_system_links(flags,    words, count, at, folder, command, link, real) {
    if (flags in scanned) return
    scanned[flags]
    count = split_words(flags, words)
    for (at = 2; at <= count; at++) {
        if (words[at - 1] != "-isystem") continue
        folder = absolute(replaced(replaced(words[at], "\001", " "), "\002", build), build)
        if (folder in scanned || own_name(folder) == "") continue
        scanned[folder]
        command = "find -H " quoted(folder) " \\( -type l -o -samefile " quoted(folder) " \\)" \
            " -print -exec realpath -m {} \\; 2>/dev/null"
        while ((command | getline link) > 0 && (command | getline real) > 0)
            if (link != real) links[real] = links[real] "\n" link
        close(command)
    }
}

# Returns a path as the pairs spell it, or nothing if it is not followed.
function own_name(path) {
    if (index(path, build) == 1) path = substr(path, length(build) + 1)
    else if (index(path, project) != 1) return ""
    # An object or a library of this build always gets a new date.
    return path ~ /(^|\/)CMakeFiles\// || (path in named && path ~ /\.(a|so[.0-9]*)$/) ? "" : path
}

# Returns the names under which a file is followed, a line each.
function names_of(path,    top, found, ways, at) {
    found = own_name(path)
    top = path
    do {
        if (top in links)
            for (at = split(links[top], ways, "\n"); at > 1; at--)
                found = found "\n" own_name(ways[at] substr(path, length(top) + 1))
    } while (sub(/\/[^\/]*$/, "", top))
    return found
}

function report_declared(step, file,    paths, at) {
    if (!(file in followed)) followed[file] = names_of(absolute(file, build))
    for (at = split(followed[file], paths, "\n"); at; at--)
        if (paths[at] != "") print step "\t" paths[at] "\t" (at == 1 ? "declared" : "linked")
}

function end_rule() {
    if (link_line != "") add_command(link_line)
    link_line = ""
}

# What `ninja -t deps` prints.
depfiles && sub(/: #deps .*/, "") { object = $0; is_ninja = 1; next }
is_ninja && sub(/^    /, "") { report_declared(object, $0); next }

# The compiler's own files, under make.
depfiles {
    gsub(/\\ /, "\001")
    sub(/ :/, ":")  # as nvcc writes it
    for (field = 1; field <= NF; field++) {
        file = replaced($field, "\001", " ")
        if (sub(/:$/, "", file)) object = file
        else if (file != "\\") report_declared(object, file)
    }
    next
}

FILENAME ~ /ninja$/ {
    gsub(/\$ /, "\001")
    gsub(/\$:/, ":")
    gsub(/\$\$/, "$")
    if (sub(/^build /, "")) start_rule($0)
    else if (sub(/^  (COMMAND|FLAGS|PRE_LINK|POST_BUILD|LAUNCHER) = /, "")) add_command($0)
    else if (sub(/^  LINK_(FLAGS|LIBRARIES|PATH) =/, "")) link_line = link_line $0
    else if (sub(/^  INCLUDES =/, "")) note_system_links($0)
    else if ($0 == "") end_rule()
    next
}

/^[^\t#][^=]*:/ {
    gsub(/\\ /, "\001")
    start_rule($0)
}

/^\t/ && !/cmake_echo_color/ {
    add_command(substr($0, 2))
    flags = FILENAME
    if (/_FLAGS\)/ && sub(/build\.make$/, "flags.make", flags)) {
        add_command(text_of(flags))
        note_system_links(text_of(flags))
    }
}

END {
    # A link that was repointed since no longer leads to what the step has read.
    while ((getline pair <ENVIRON["LAST"]) > 0)
        if (sub(/\tlinked$/, "\tdeclared", pair)) print pair
    for (step in named) report(step, step)
    for (pair in inputs) {
        split(pair, ends, SUBSEP)
        if (ends[1] in named) report_declared(ends[1], ends[2])
    }
}
