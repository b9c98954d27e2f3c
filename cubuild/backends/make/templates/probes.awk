# Prints the paths outside the bundle that __has_include may have tried, since no tool lists them.
# Reads the folders that a compile searched, then the lines of its files that mention a probe.

NR == FNR { folders[$0] = 1; next }

# The uses of such a macro are found instead.
/#[ \t]*define[ \t]+[A-Za-z0-9_]*(has_include|HAS_INCLUDE)[A-Za-z0-9_]*\(/ { next }

{
    for (line = $0; match(line, /(has_include|HAS_INCLUDE)[A-Za-z0-9_]*[ \t]*\([ \t]*/); ) {
        line = substr(line, RSTART + RLENGTH)
        if (match(line, /^[<"][^>"\t]+/)) names[substr(line, 2, RLENGTH - 1)] = 1
        else if (line ~ /^[A-Za-z_]/) is_computed = 1
    }
}

END {
    for (name in names) if (name ~ /^\//) print name
    for (folder in folders) {
        is_bundled = folder ~ /^(src|generated|obj)(\/|$)/
        for (name in names) if (name !~ /^\// && (!is_bundled || name ~ /\.\.\//)) print folder "/" name
        if (is_computed && !is_bundled) list_below(folder)
    }
}

# A macro may name any header.
function list_below(folder,    command, line) {
    gsub(/'/, "'\"'\"'", folder)
    command = "find -L '" folder "' -type d 2>/dev/null"
    while ((command | getline line) > 0) print line "/."
    close(command)
}
