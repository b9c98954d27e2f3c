# Lists the paths in CMake's build folder that each step names, but does not depend on.
# It reads build.ninja or each build.make, from the folder BUILD, and prints "OUTPUT<tab>PATH".
# A step also names what its scripts name, and the shared libraries of the programs that it names.
# What a step does depend on, there or in the folder PROJECT, has "<tab>declared" added.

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

function is_file(path) {
    return !system("test -f '" replaced(path, "'", "'\\''") "'")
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

function report_declared(step, name,    path) {
    if (!(name in followed)) {
        path = absolute(name, build)
        if (index(path, build) == 1) path = substr(path, length(build) + 1)
        else if (index(path, project) != 1) path = ""
        # An object or a library of this build always gets a new date.
        if (path ~ /(^|\/)CMakeFiles\// || (path in named && path ~ /\.(a|so[.0-9]*)$/)) path = ""
        followed[name] = path
    }
    if (followed[name] != "") print step "\t" followed[name] "\tdeclared"
}

function end_rule() {
    if (link_line != "") add_command(link_line)
    link_line = ""
}

# What `ninja -t deps` prints.
depfiles && sub(/: #deps .*/, "") { object = $0; next }
depfiles && sub(/^    /, "") { report_declared(object, $0); next }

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
    if (/_FLAGS\)/ && sub(/build\.make$/, "flags.make", flags)) add_command(text_of(flags))
}

END {
    for (step in named) report(step, step)
    for (pair in inputs) {
        split(pair, ends, SUBSEP)
        if (ends[1] in named) report_declared(ends[1], ends[2])
    }
}
