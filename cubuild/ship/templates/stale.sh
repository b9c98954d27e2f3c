#!/bin/sh
# stale.sh remove | list [FOLDER...]
# Finds the outputs that are out of date. obj/steps holds the commands that make would run now,
# and obj/state what the last run saw. FOLDERs hold further headers to watch.

set -e
export LC_ALL=C TZ=UTC0
mode=$1
shift
tab=$(printf '\t')
trap 'rm -f obj/steps obj/stale' EXIT

watched() {
    find -L "$@" 2>/dev/null || :
}

# Copies of data that a program has written to.
touched() {
    while IFS=$tab read -r kind copy origin; do
        if [ "$kind" = data ] && { [ "$copy" -nt "$origin" ] || [ "$copy" -ot "$origin" ]; }; then
            printf 'touched\t%s\n' "$copy"
        fi
    done <generated/files.txt
}

{
    cat generated/files.txt
    for folder in src generated "$@"; do
        # Large files are data, and a new change time serves for them in place of reading them.
        watched "$folder" -type f -size -8192 -exec cksum {} + |
            sed "s/^\([^ ]* [^ ]*\) \(.*\)/file$tab\2$tab\1/"
        watched "$folder" -type f -size +8191 -exec stat -L -c "file$tab%n$tab%z" {} +
        watched "$folder" -type f -exec stat -L -c "file$tab%n$tab%y" {} +
    done
} >>obj/steps

[ -f obj/state ] || : >obj/state
{ watched obj bin lib -type f | sed "s/^/exists$tab/" && touched; } |
    awk -f scripts/stale.awk obj/state obj/steps - >obj/stale

if [ "$mode" = remove ]; then
    while IFS= read -r name; do [ -d "$name" ] || printf '%s\0' "$name"; done <obj/stale | xargs -0 rm -f
    mv -f obj/steps obj/state
else
    grep -v '[][ #$%:;=*?()|]' obj/stale || :
fi
