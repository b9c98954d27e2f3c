#!/bin/sh
# cmake.sh WORK SOURCE SETTINGS TARGETS NVCC -ccbin HOST FLAG...
# Builds a CMake project in WORK, and copies its results here. The flags are the -gencode options,
# and the libraries' -I and -L.

set -e
work=$1 source=$2 settings=$3 targets=$4 nvcc=$5 host=$7
shift 7
top=$(pwd -P)
tab=$(printf '\t')
exec >&2

sms= lto=
for word; do
    case $word in
        -gencode=*code=sm_*) sms="$sms $word" lto="$lto ${word%sm_*}lto_${word##*sm_}" ;;
        -gencode=*) sms="$sms $word" ;;
        -I/* | -L/*) folder=${word#-?} ;;
        -I* | -L*) folder=$top/${word#-?} ;;
    esac
    case $word in
        -I*) export CMAKE_INCLUDE_PATH="${CMAKE_INCLUDE_PATH:+$CMAKE_INCLUDE_PATH:}$folder" ;;
        -L*) export CMAKE_LIBRARY_PATH="${CMAKE_LIBRARY_PATH:+$CMAKE_LIBRARY_PATH:}$folder" ;;
    esac
done

# forward SCRIPT PROGRAM
forward() {
    printf '#!/bin/sh\nexec '\''%s'\'' "$@"\n' "$(printf %s "$2" | sed "s/'/'\\\\''/g")" >"$1"
    chmod 755 "$1"
}

# Another compiler or SM gives nvcc another path, from which CMake learns to build again.
tools=$top/$work/tools-$(printf '%s\n' "$TOOLS_ID$nvcc$host$sms" | cat - scripts/nvcc.sh | cksum | tr -d ' ')
if [ ! -x "$tools/bin/nvcc" ]; then
    rm -rf "$work"/tools-*
    mkdir -p "$tools/bin" "$tools/compiler"
    forward "$tools/bin/nvcc.real" "$nvcc"
    forward "$tools/compiler/c++" "$(command -v "$host")"
    set -- $sms
    sed "s/@SMS@/$sms/; s/@FIRST_SM@/$1/; s/@LTO_SMS@/$lto/" scripts/nvcc.sh >"$tools/bin/nvcc"
    chmod 755 "$tools/bin/nvcc"
fi
cuda=$("$nvcc" --dryrun -E -x cu /dev/null 2>&1 | sed -n 's/^#\$ _HERE_=//p' | head -n 1)
cuda=$(cd "${cuda:-${nvcc%/*}}/.." && pwd -P)
export CUDACXX="$tools/bin/nvcc" CUDA_NVCC_EXECUTABLE="$tools/bin/nvcc" CXX="$tools/compiler/c++"
export CUDAHOSTCXX="$CXX" CUDAToolkit_ROOT="$cuda" CUDA_PATH="$cuda" CUDA_BIN_PATH="$cuda"
export CUDAFLAGS="$CPPFLAGS $NVCCFLAGS" ASMFLAGS="$CPPFLAGS $ASMFLAGS"
export CFLAGS="$CPPFLAGS $CFLAGS" CXXFLAGS="$CPPFLAGS $CXXFLAGS"
set -- $sms
export CUDAARCHS="${1##*sm_}"

names() { cut -c 67- "$1" | LC_ALL=C sort | cksum; }
describe() { tr '\n' '\0' | xargs -0 -r stat -L -c '%s %Y %Z %i %n' 2>/dev/null || :; }

# Describes what guides find_package and pkg-config.
searches() {
    env | grep -E '^(PKG_CONFIG[A-Z_]*|[A-Za-z0-9_]+_(ROOT|DIR))=' | grep -v '^XDG_' | LC_ALL=C sort
    echo "$PKG_CONFIG_PATH:$PKG_CONFIG_LIBDIR" | tr ':' '\n' | grep . |
        xargs -r -d '\n' -I @ find -L @ -maxdepth 1 -name '*.pc' -exec cksum {} + 2>/dev/null || :
}

# Lists the folders outside the bundle in which find_package, find_library and the like look.
prefixes() {
    {
        env | sed -nE 's/^(CMAKE_[A-Z]+_PATH|[A-Za-z0-9_]+_ROOT)=//p'
        sed -nE 's/^(CMAKE_[A-Z]+_PATH|[A-Za-z0-9_]+_ROOT):[A-Z]+=//p' "$work/build/CMakeCache.txt" || :
        echo "$PATH:/usr:/usr/local:/opt:" | sed -E 's,/s?bin/?:,:,g'
        cat "$work/hints"
    } 2>/dev/null | tr ':;' '\n\n' | grep ^/ | grep -vF "$top" | grep -vxF -e "$HOME" -e /tmp | LC_ALL=C sort -u
}

# Describes what is installed in the folders that the last build searched.
installed() {
    while IFS= read -r p; do
        printf '%s\0' "$p" "$p/bin" "$p/include" "$p"/include/*/ "$p/share" "$p/lib64" "$p/lib" "$p"/lib/*-linux-*/ \
            "$p"/*/cmake "$p"/*/pkgconfig "$p"/lib/*-linux-*/cmake "$p"/lib/*-linux-*/pkgconfig
    done <"$work/prefixes" | LC_ALL=C xargs -0 -r ls -- 2>/dev/null | cksum
}

# Describes the variables that the project's scripts and programs name. A name that ends in _ starts others.
variables() {
    session='MAKE(FLAGS|LEVEL|OVERRIDES|_TERMOUT|_TERMERR)?|MFLAGS|(SSH_|SUDO_|XDG_|TERM_PROGRAM)[A-Z_]*'
    session="$session|TERM(_SESSION_ID)?|OLDPWD|PWD|PATH|HOME|SHLVL|SHELL|USER|DISPLAY"
    {
        find src -type f -size -128k | grep -viE '\.(c|cc|cpp|cxx|cu|h|hpp|cuh|md|rst)$' | tr '\n' '\0' |
            xargs -0 -r grep -ohIE '(\$(ENV)?\{?|(ENV|env[a-z.]*)[^A-Za-z0-9_]{1,3})[A-Za-z][A-Za-z0-9_]+' -- || :
        grep -rohIE 'getenv *\( *"[A-Za-z0-9_]+' src || :
    } | sed -E 's/.*[^A-Za-z0-9_]/^/; s/[^_]$/&=/' | LC_ALL=C sort -u >"$work/named"
    env | grep -f "$work/named" | LC_ALL=C sort | grep -vE "^($session)=" | cat - "$work/modules" | cksum
}

script_words() {
    find src -type f -size -128k \( -perm -u+x -o -name CMakeLists.txt -o -name '[Mm]akefile' \
        -o -regex '.*\.\(cmake\|sh\|py\|pl\)\(\.in\)?' \) \
        -exec grep -ohIE '[[:alnum:]_][[:alnum:]_.+-]*' {} + || :
}

# Describes the programs on PATH that the last build's scripts name.
programs() {
    tr ':' '\n' <"$work/path" | xargs -r -d '\n' readlink -e -- |
        xargs -r -d '\n' sh -c 'find "$@" -maxdepth 1 ! -type d' find 2>/dev/null |
        awk -F / 'pass == 1 { named[$0] } pass == 2 && $NF in named { print; delete named[$NF] }' \
            pass=1 "$work/words" pass=2 - |
        LC_ALL=C sort | xargs -r -d '\n' stat -L -c '%s %Y %i %n' 2>/dev/null || :
}

# Lists the files outside the bundle that the build has read.
outside() {
    { (cd "$work/build" && [ -f build.ninja ] && ninja -t deps && ninja -t targets rule) ||
        find "$work/build" \( -name '*.d' -o -name link.txt \) -type f -exec cat {} + | tr ' ' '\n'
    } 2>/dev/null | sed -n 's|^ */|/|p' | LC_ALL=C sort -u | grep -vF "$top/"
}

# folders_after OPTION, which is a pattern
folders_after() {
    find "$work/build" \( -name build.ninja -o -name flags.make \) \
        -exec grep -ohE -e "$1"'("[^"]+"|[^ ]+)' {} + 2>/dev/null |
        sed -E "s/^$1//" | tr -d '"' | LC_ALL=C sort -u
}

# Describes the compilers with their variables, and where the system's folders and the links in them lead.
# gcc lists a system header by its real path, which hides a link that is repointed.
system() {
    echo "$TOOLS_ID"
    { folders_after '-isystem[ =]' && echo "$C_INCLUDE_PATH:$CPLUS_INCLUDE_PATH" | tr ':' '\n'; } | grep ^/ |
        xargs -r -d '\n' sh -c 'readlink -f "$@"; find -H "$@" -type l -exec readlink -f {} +' sh 2>/dev/null |
        LC_ALL=C sort
}

# Lists the paths outside the bundle that #include or __has_include may have tried in vain.
# $1 lists what was read.
probed() {
    {
        echo /usr/local/include
        folders_after '-(I|isystem[ =])'
        sed -nE 's|(.*/include(/[^/]*-linux-[^/]*)?)/.*|\1|p' "$1"
    } | grep ^/ | LC_ALL=C sort -u | grep -vF "$top/" >"$work/folders"
    awk 'pass == 1 { folders[$0 "/"] }
        pass == 2 { for (f in folders) if (index($0, f) == 1) names[substr($0, length(f) + 1)] }
        END { for (f in folders) for (name in names) print f name }' pass=1 "$work/folders" pass=2 "$1"
    find src -type f | cat - "$1" | tr '\n' '\0' | xargs -0 grep -shIE 'has_include|HAS_INCLUDE' -- |
        awk -f scripts/probes.awk "$work/folders" - | grep -vF "$top/" || :
}

changed() { grep -vxF -f "$work/sums" -f "$work/written" "$work/sums.new" | cut -c 67- | grep '^src/'; }
seldom_read='(\.(c|cc|cpp|cxx|cu|s|md|rst)|/CMakeLists\.txt)$'

# Lists the files that differ from the last build's, and that a script or a check may have read.
undeclared() { changed | grep -viE "$seldom_read" || :; }

# Succeeds if a script or an #include names a changed file, or has a wildcard for its ending.
is_named() {
    changed | sed 's|.*/||; p; s|.*\.|*.|' | sed 's/[].[*^$\\]/\\&/g; s/$/\\>/' >"$work/names"
    [ -s "$work/names" ] && {
        grep -rhI '^[[:space:]]*#[[:space:]]*include' src
        find src -type f | grep -viE -e "$seldom_read" -e '\.cmake$|/\.[^/]*$' | tr '\n' '\0' |
            xargs -0 -r grep -hIf "$work/names" --
    } | grep -qf "$work/names"
}

# Succeeds if a changed file may hold an ExternalProject's rules, whose own build would keep too much.
changes_sub_build() {
    grep -qs 'given externalproject' "$work/made" && changed | grep -vxF "$source/CMakeLists.txt" |
        grep -qE '/(CMakeLists\.txt|(GNU)?[Mm]akefile[^/]*|configure)$|\.(cmake|mk)$'
}

# Succeeds if a new file of the bundle has the name of an outside one that the build read.
shadows_outside() {
    awk '{ path = substr($0, 67); name = $0; sub(/.*\//, "", name) }
        pass == 1 { opened[name] }
        pass == 2 { known[path] }
        pass == 3 && !(path in known) && name in opened { found = 1 }
        END { exit !found }' pass=1 "$work/opened" pass=2 "$work/sums" pass=3 "$work/sums.new"
}

# Has the build repeat its custom commands, other than the steps of an ExternalProject.
run_custom_commands() (
    ! grep -rqE --include=CMakeLists.txt --include='*.cmake' 'POST_BUILD|PRE_(BUILD|LINK)' "$source" ||
        rm -f "$work/chosen"
    cd "$work/build" 2>/dev/null || exit 0
    external='-(mkdir|download|update|patch|configure|build|install|complete)$'
    if [ -f .ninja_log ]; then
        ninja -t targets rule CUSTOM_COMMAND | grep -vE -e "$external" >../custom || :
        awk -F "$tab" 'pass == 1 { custom[$0] } pass == 2 && !($4 in custom)' \
            pass=1 ../custom pass=2 .ninja_log >../ninja_log
        mv -f ../ninja_log .ninja_log
    elif [ -f CMakeFiles/CMakeRuleHashes.txt ]; then
        sed -n 's/^[0-9a-f]* \([^/.]\)/\1/p' CMakeFiles/CMakeRuleHashes.txt |
            grep -vE -e "$external" | tr '\n' '\0' | xargs -0 -r rm -f -- 2>/dev/null || :
    fi
)

dates() { find src generated -type f -printf '%T@ %p\n'; }

# Unpacking takes back the dates given below, which a step that has not run since still needs.
restore_dates() {
    dates | awk '{ path = substr($0, length($1) + 2) }
        pass == 1 { last[path] = $1 }
        pass == 2 && last[path] + 0 > $1 + 0 { print last[path], path }' \
        pass=1 "$work/dates" pass=2 - >"$work/older"
    for date in $(cut -d ' ' -f 1 "$work/older" | sort -u); do
        sed -n "s/^$date //p" "$work/older" | tr '\n' '\0' | xargs -0 touch -c -d "@$date" --
    done
}

# CMake's builds compare dates, and a bundle's files all have the same one. So a file whose content
# has changed gets today's. A clock that has gone back means starting again, and so does a changed
# file of the system, which keeps the date of its package.
mkdir -p "$work"
touch "$work/opened" "$work/watched" "$work/outside" "$work/system" "$work/written" "$work/prefixes" \
    "$work/dates" "$work/words"
restore_dates
find src generated -type f -exec sha256sum {} + | LC_ALL=C sort >"$work/sums.new"
if [ ! -f "$work/sums" ] || [ -n "$(find "$work/sums" -newer "$work/sums.new")" ] ||
    ! describe <"$work/watched" | cmp -s - "$work/outside" ||
    ! system | cmp -s - "$work/system" || shadows_outside || changes_sub_build ||
    undeclared | grep -qE '\.(zip|7z|tar(\.[a-z0-9]+)?|t[gx]z|tbz2|rsp|patch|diff)$'; then
    rm -rf "$work/build"
else
    # CMake keeps the results of its checks, and does not know what a script reads.
    if undeclared | grep -qviE '\.(h|hh|hpp|hxx|cuh|inl|inc|ipp|tpp)$'; then
        rm -f "$work/configured"
        run_custom_commands
    elif undeclared | sed 's|.*/||' >"$work/headers" && [ -s "$work/headers" ]; then
        run_custom_commands
        # With another end to this record, CMake configures again and keeps its compilers.
        [ ! -f "$work/configured" ] ||
            ! grep -rqi --include=CMakeLists.txt --include='*.cmake' execute_process "$source" ||
            echo outdated >>"$work/configured"
        ! find "$source" \( -name CMakeLists.txt -o -name '*.cmake' \) \
            -exec grep -hiE -A 3 '(check_[a-z_]+|try_(compile|run)) *\(' {} + | grep -qFf "$work/headers" ||
            rm -f "$work/configured"
    elif is_named; then
        run_custom_commands
    fi
    # A new file may shadow any other of its name, or be what __has_include looks for.
    [ "$(names "$work/sums")" = "$(names "$work/sums.new")" ] ||
        grep -rlZ __has_include "$source" | xargs -0 -r touch -c --
    # No depfile names what a source embeds.
    cmp -s "$work/sums" "$work/sums.new" ||
        grep -rslZiIE --exclude='*.ninja' --exclude='*.txt' --exclude='*.cmake' --exclude='*.make' \
            'incbin|\.include[[:space:]"\\]|#[[:space:]]*embed' src "$work/build" | xargs -0 -r touch -c --
    awk '{ path = substr($0, 67); name = path; sub(/.*\//, "", name) }
        pass == 1 { same[$0]; known[path] }
        pass == 2 && !(path in known) { added[name] }
        pass == 3 && (!($0 in same) || name in added) { print path }' \
        pass=1 "$work/sums" pass=2 "$work/sums.new" pass=3 "$work/sums.new" |
        tr '\n' '\0' | xargs -0 -r touch -c --
fi
find src generated -type f -newer "$work/sums.new" -exec touch {} +
dates >"$work/dates.new"
mv -f "$work/dates.new" "$work/dates"
mv -f "$work/sums.new" "$work/sums"
searches | cmp -s - "$work/searches" || rm -f "$work/configured"
installed | cmp -s - "$work/installed" || rm -f "$work/configured"
# The search paths of another user, as under `sudo make install`, do not count.
if [ ! -f "$work/modules" ] || [ -O "$work/modules" ]; then
    printf '%s\n' "$PATH" >"$work/path"
    printf '%s\n' "$LD_LIBRARY_PATH" "$PYTHONPATH" "$PYTHONHOME" "$PERL5LIB" "$NODE_PATH" >"$work/modules"
fi
variables >"$work/variables.new"
programs >"$work/programs.new"
if ! cmp -s "$work/variables.new" "$work/variables" || ! cmp -s "$work/programs.new" "$work/programs"; then
    rm -f "$work/configured"
    run_custom_commands
fi
mv -f "$work/variables.new" "$work/variables"
mv -f "$work/programs.new" "$work/programs"
searches >"$work/searches"

case " $MAKEFLAGS" in
    *" -j"[0-9]*) jobs=${MAKEFLAGS##* -j} jobs=${jobs#-j} jobs=${jobs%% *} ;;
    *" -j"*) jobs=$(nproc) ;;
    *) jobs=1 ;;
esac
unset MAKEFLAGS MAKELEVEL MFLAGS
generator='Unix Makefiles'
! command -v ninja >/dev/null || generator=Ninja

set --
for language in ${LDLIBS:+C CXX CUDA}; do
    set -- "$@" "-DCMAKE_${language}_STANDARD_LIBRARIES=$LDLIBS" --no-warn-unused-cli
done
cmake "-DLISTING=$(names "$work/sums")" "-DSOURCE=$top/$source" "-DWORK=$top/$work" "-DSETTINGS=$top/$settings" \
    "-DTARGETS=$targets" "-DJOBS=$jobs" "-DLOCAL=$top" "-DSEARCH_PATH=$(cat "$work/path")" -P scripts/build.cmake -- \
    "-G$generator" "-DCMAKE_CUDA_COMPILER:FILEPATH=$CUDACXX" "$@"
find src -type f -newer "$work/searches" -exec sha256sum {} + >"$work/written"
touch "$work/sums"
script_words >"$work/words.new"
if ! cmp -s "$work/words.new" "$work/words"; then
    mv -f "$work/words.new" "$work/words"
    programs >"$work/programs"
fi
outside >"$work/opened" || :
probed "$work/opened" | cat "$work/opened" - >"$work/watched"
describe <"$work/watched" >"$work/outside"
system >"$work/system"
prefixes >"$work/prefixes"
installed >"$work/installed"
if [ ! -f "$work/manifest" ]; then
    printf 'The CMake project %s\n' "$(head -n 1 "$work/problem")"
    sed '1d; s/^/  it has: /' "$work/problem"
    exit 1
fi

# files.sh reads this list, to install and to clean.
cut -d ' ' -f 3- "$work/manifest" | sed "s/.*/product$tab&$tab&/" >"$work/files.new"
[ ! -f "$work/files.txt" ] ||
    grep -vxFf "$work/files.new" "$work/files.txt" | cut -f 2 | sh scripts/files.sh remove
mv -f "$work/files.new" "$work/files.txt"
cut -f 2 "$work/files.txt" | while IFS= read -r file; do
    mkdir -p "${file%/*}"
    rm -f "$file.part"
    cp "$work/stage/$file" "$file.part"
    # Only the copy has the mode that the umask leaves.
    if cmp -s "$file.part" "$file" && [ "$(stat -c %a "$file.part")" = "$(stat -c %a "$file")" ]; then
        rm -f "$file.part"
    else
        mv -f "$file.part" "$file"
    fi
done
