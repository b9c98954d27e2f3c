#!/bin/sh
# files.sh copy | install PREFIX | clean
# Each line of generated/files.txt holds a kind, a destination and an origin, between tabs.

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

[ "$1" != install ] || umask 022
# Not every shell expands the ~ in PREFIX=~/x.
case $2 in "~" | "~/"*) set -- "$1" "$HOME${2#?}" ;; esac
while IFS=$tab read -r kind destination origin; do
    case $1:$kind in
        copy:data)
            [ -f "$destination" ] || copy "$origin" "$destination"
            ;;
        install:*)
            printf 'install %s\n' "$2/$destination"
            put "$origin" "$2/$destination"
            ;;
        clean:data | clean:product)
            rm -f "$destination" "$destination.part"
            rmdir -p "${destination%/*}" 2>/dev/null || :
            ;;
    esac
done <generated/files.txt
[ "$1" != clean ] || rm -rf obj
