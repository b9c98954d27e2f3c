#!/bin/sh
# files.sh copy | install PREFIX | clean | set-aside | remove
# Each line of $GENERATED/files.txt holds a kind, a destination and an origin, between tabs.

set -e
tab=$(printf '\t')

# put ORIGIN DESTINATION. The rename leaves no half file, and spares a program that is running.
put() {
    mkdir -p -- "${2%/*}"
    cp -- "$1" "$2.part"
    if [ -x "$1" ]; then chmod -- 755 "$2.part"; else chmod -- 644 "$2.part"; fi
    mv -f -- "$2.part" "$2"
}

# Data is as private as its origin, and has its date: stale.sh sees a copy that was written to.
copy() {
    [ ! -d "$2" ] || find "./$2" -depth -type d -exec rmdir {} + # it was once a folder of data
    mkdir -p -- "${2%/*}"
    cp -f -- "$1" "$2.part"
    touch -r "$1" -- "$2.part"
    mv -f -- "$2.part" "$2"
}

# is_copy ORIGIN DESTINATION, as the origin is now or as the last run saw it.
is_copy() {
    date=$(LC_ALL=C TZ=UTC0 stat -L -c %y -- "$2")
    grep -qsF "file$tab$1$tab$date" obj/state || cmp -s -- "$1" "$2"
}

# A link in place of one of its folders makes a name mean another file, such as the original.
is_own_file() {
    folder=$1
    while :; do
        case $folder in bin/*/* | lib/*/*) folder=${folder%/*} ;; *) break ;; esac
        [ ! -L "$folder" ] || return 1
    done
    [ ! -d "$1" ]
}

# Deletes the files named on standard input.
if [ "$1" = remove ]; then
    while IFS= read -r name; do ! is_own_file "$name" || printf '%s\0' "$name"; done | xargs -0 rm -f
    exit
fi

# Moves the files named on standard input to set-aside/. On a board, where there is no SHA256SUMS,
# the folder is cubuild's own and nothing is kept.
if [ "$1" = set-aside ]; then
    while IFS= read -r name; do
        [ -f "$name" ] && is_own_file "$name" || continue
        [ -f SHA256SUMS ] || { rm -f "$name" && continue; }
        number=1
        while [ -e "set-aside/$number/$name" ] || ! mkdir -p "set-aside/$number/${name%/*}"; do
            [ -d "set-aside/$number" ] || exit
            number=$((number + 1))
        done
        mv "$name" "set-aside/$number/$name"
        printf '%s is not from this bundle: moved to set-aside/%s/\n' "$name" "$number" >&2
    done
    exit
fi

# The last run may have been of an earlier bundle, with other products and data.
rows() {
    cat "$GENERATED/files.txt"
    cat obj/*.aux/files.txt 2>/dev/null || : # what CMake projects made
    [ "$1" != clean ] || grep -s -e "^data$tab" -e "^product$tab" -e "^link$tab" obj/state || :
}

[ "$1" != install ] || umask 022
# Not every shell expands the ~ in PREFIX=~/x.
case $2 in "~" | "~/"*) set -- "$1" "$HOME${2#?}" ;; esac
rows "$1" | while IFS=$tab read -r kind destination origin; do
    case $1:$kind in
        copy:data)
            [ -f "$destination" ] || copy "$origin" "$destination"
            ;;
        install:link)
            printf 'install %s\n' "$2/$destination"
            ln -sfn -- "$origin" "$2/$destination"
            ;;
        install:*)
            printf 'install %s\n' "$2/$destination"
            put "$origin" "$2/$destination"
            ;;
        clean:data | clean:product | clean:link)
            if [ "$kind" = data ] && [ -f "$destination" ] && ! is_copy "$origin" "$destination"; then
                printf '%s\n' "$destination" | sh "$0" set-aside
            fi
            ! is_own_file "$destination" || rm -f "$destination" "$destination.part"
            rmdir -p "${destination%/*}" 2>/dev/null || :
            ;;
    esac
done
[ "$1" != clean ] || rm -rf obj
