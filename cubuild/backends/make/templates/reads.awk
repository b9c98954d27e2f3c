# Reads a step's command, and prints what the step read or looked for, by the lists that its tools
# wrote. A name that ends in /. stands for the names in that folder.
# It writes the folders that a compile searched to the record's .folders, for probes.awk.
# Exit status: 2 if a list is missing, 3 if only the assembler's is.

{ read_options($0); command = command $0 }

END {
    record = "obj/.reads/" ENVIRON["OUTPUT"]
    if (index(command, record ".ld") && !read_trace(record ".ld") && !read_link_depfile(record ".ldd")) exit 2
    if (linker != "" && index(command, record ".ld")) list_linker()
    if (!index(command, ENVIRON["OUTPUT"] ".d")) exit
    if (hides_inputs || !read_depfile(ENVIRON["OUTPUT"] ".d")) exit 2
    has_assembled = read_depfile(record ".as")
    list_folders()
    # With link-time optimization, the assembler runs only during the link.
    if (!has_assembled || has_lto) exit 3
}

function list(name) {
    if (name == "" || name in listed || name ~ /^(obj|\/dev|\/proc)\/|\t/) return
    if (name ~ /\/(tmpxft_[^\/]*|cc[A-Za-z0-9][A-Za-z0-9][A-Za-z0-9][A-Za-z0-9][A-Za-z0-9][A-Za-z0-9]\.(s|o|res|(ltrans|debug)[^\/]*))$/) return
    listed[name] = 1
    print name
}

# Splits text into words as a shell does, and as gcc does in a response file.
function read_options(text,    size, at, letter, quote, word) {
    size = length(text)
    for (at = 1; at <= size; at++) {
        letter = substr(text, at, 1)
        if (letter == "\\" && quote != "'") word = word substr(text, ++at, 1)
        else if (letter == quote) quote = ""
        else if (quote == "" && letter ~ /["']/) quote = letter
        else if (quote == "" && letter ~ /[ \t\r]/) { read_word(word); word = "" }
        else word = word letter
    }
    read_word(word)
}

function read_word(word,    pieces, count, at) {
    if (word == "" || word ~ /^(-[DU>]|>|-gencode|-X[a-z]*$)/) return
    if (word !~ /^-(W[a-z],|X|-[a-z-]*options)/ && word ~ /,/) read_piece(word)
    sub(/^(-Xcompiler|-Xlinker|--compiler-options)=/, "", word)
    count = split(word, pieces, word ~ /^-.* -/ ? "[, ]" : ",")
    for (at = 1; at <= count; at++) read_piece(pieces[at])
}

# Any piece may name a file. One that does not is recorded as absent, which does no harm.
function read_piece(piece,    option, line) {
    option = previous
    previous = piece
    if (piece ~ /^-fuse-ld=[^\/]*$/) linker = "ld." substr(piece, 10)
    if (piece ~ /^--ld-path=[^\/]*$/) linker = substr(piece, 11)
    if (piece ~ /^-flto/) has_lto = 1
    if (piece ~ /^-(MMD|wrapper|load)$|^-f(pass-)?plugin=/) hides_inputs = 1
    if (piece ~ /^(-L.|--library-path=)/ || option ~ /^(-L|--library-path)$/)
        library_folders[substr(piece, match(piece, /^(-L|--library-path=)/) ? RLENGTH + 1 : 1)] = 1
    if (match(piece, /^-[A-Za-z_-]*=/) || match(piece, /^(@|-[IT]|-isystem|-iquote|-idirafter)/)) {
        option = substr(piece, 1, RLENGTH)
        sub(/=$/, "", option)
        piece = substr(piece, RLENGTH + 1)
    }
    if (piece ~ /^(-|$)/ || option ~ /^--?(o|Map|MF|MD|dependency-file|out-implib)$/) return
    if (option ~ /^-(I|isystem|iquote|idirafter|-include-path|-include-directory|-system-include)$/) {
        searched[piece] = 1
        return
    }
    if (option ~ /^(@|-optf|--options-file)$/ && !(piece in expanded)) {
        expanded[piece] = 1
        while ((getline line < piece) > 0) read_options(line)
        close(piece)
    }
    list(piece)
}

function read_depfile(file,    line, names, count, at, name, lines) {
    while ((getline line < file) > 0) {
        lines++
        sub(/\\$/, "", line)
        gsub(/\\ /, "\001", line)
        gsub(/\\#/, "#", line)
        gsub(/\$\$/, "$", line)
        count = split(line, names, " ")
        for (at = 1; at <= count; at++) {
            name = names[at]
            gsub(/\001/, " ", name)
            if (name ~ /:$/) continue
            list(name)
            if (name in listed && sub(/\/[^\/]*$/, "", name)) holders[name] = 1
        }
    }
    return lines
}

# GNU ld names each file that it tried, so a library that later comes first on the path is noticed.
function read_trace(file,    line, attempts) {
    while ((getline line < file) > 0) {
        if (line ~ /^==========/) in_script = !in_script
        else if (in_script) continue
        else if (sub(/^attempt to open /, "", line)) {
            attempts++
            sub(/ (succeeded|failed)$/, "", line)
            list(line)
        } else if (sub(/^(opened|cannot find) script file |^found [^ ]* at /, "", line)) list(line)
        else if (sub(/\)$/, "", line) && sub(/^.*\.a\(\//, "/", line) + sub(/[^\/]*\.a\(/, "", line)) list(line)  # lld's member
        else if (line ~ /\.o$/) {
            sub(/^\([^)]*\)/, "", line)
            if (line ~ /\// || line !~ /[ ]/) list(line)  # may be a member of a thin archive
        }
    }
    return attempts
}

# Other linkers name only what they found: one file to a line, which only some of them escape.
function read_link_depfile(file,    line, lines, paths, at, name, names, folder) {
    while ((getline line < file) > 0) {
        if (!lines++ || !sub(/:$/, "", line)) continue
        gsub(/\\ /, " ", line)
        gsub(/\\#/, "#", line)
        gsub(/\$\$/, "$", line)
        list(line)
        if (!match(line, /\/[^\/]*\.(a|so[.0-9]*)$/)) continue
        library_folders[substr(line, 1, RSTART - 1)] = 1
        name = substr(line, RSTART)
        names[name] = 1
        if (sub(/\.a$/, ".so", name) || sub(/\.so$/, ".a", name)) names[name] = 1
    }
    for (at = split("/usr/local/lib:" ENVIRON["LIBRARY_PATH"], paths, ":"); at; at--) library_folders[paths[at]] = 1
    for (folder in library_folders) for (name in names) if (folder != "") list(folder name)
    return lines
}

function list_linker(    paths, at) {
    for (at = split(ENVIRON["COMPILER_PATH"] ":" ENVIRON["PATH"], paths, ":"); at; at--)
        if (paths[at] != "") list(paths[at] "/" linker)
}

# A header that is added to one of these folders may be found ahead of one that was read.
function list_folders(    paths, count, at, folder, holder, tail, tails) {
    count = split("/usr/local/include:" ENVIRON["CPATH"] ":" ENVIRON["C_INCLUDE_PATH"] ":" \
        ENVIRON["CPLUS_INCLUDE_PATH"], paths, ":")
    for (at = 1; at <= count; at++) if (paths[at] != "") searched[paths[at]] = 1
    for (holder in holders) {
        if (!is_bundled(holder)) list(holder "/.")
        print holder >(record ".folders")
        # The compiler's folder for the CPU may have been read only in its subfolders.
        if (match(holder, /^\/.*\/include\/[^\/]*-linux-[^\/]*/)) searched[substr(holder, 1, RLENGTH)] = 1
        for (tail = holder; sub(/^[^\/]*\//, "", tail); )
            if (tail !~ /\.\./) tails[tail] = 1
    }
    for (folder in searched) {
        print folder >(record ".folders")
        if (is_bundled(folder)) continue
        list(folder "/.")
        for (tail in tails) list(folder "/" tail "/.")
    }
}

function is_bundled(name) {
    return name ~ /^(src|generated|obj)(\/|$)/
}
