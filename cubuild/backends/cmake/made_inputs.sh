#!/bin/sh
# made_inputs.sh early|before|after RECORD PAIRS...
# Prints the outputs whose step uses a file that has changed since it ran, and writes RECORD.new.
# PAIRS hold lines of "OUTPUT<tab>PATH", with a third field if the build compares the two files'
# dates itself. `after` means that the build has just run. `early` is before configuring, and
# opens no file outside the build folder, which would count as one that configuring has read.
#
# A line of RECORD has the pair, the state of both files, the digest of PATH, and whether it is an
# input. It is none if it was written after OUTPUT, as a log or a later step's result is.

set -e
export LC_ALL=C
when=$1 record=$2
shift 2
touch -a "$record" "$@"
sort -u "$@" >"$record.pairs"
cut -f 1,2 "$record.pairs" | tr '\t' '\n' | sort -u |
    xargs -r -d '\n' stat -L --printf '%n\t%F\t%.9Z %s %i\t%.9Y\n' -- >"$record.states" 2>/dev/null || :

awk -F '\t' -v when="$when" 'pass == 1 { hashed[$2, $4] }
    pass == 2 && when == "early" && /^\// { next }
    pass == 2 && $2 ~ /^regular/ && !(($1, $3) in hashed) { new[$1] }
    pass == 3 && $2 in new { print $2; delete new[$2] }' \
    pass=1 "$record" pass=2 "$record.states" pass=3 "$record.pairs" |
    xargs -r -d '\n' sha256sum -- >"$record.sums" 2>/dev/null || :

: >"$record.new"
awk -F '\t' -v OFS='\t' -v when="$when" -v new="$record.new" '
    pass == 1 { made[$1, $2] = $3; last[$1, $2] = $5; is_input[$1, $2] = $6 }
    pass == 1 { hashed[$2] = $4; digest[$2] = $5 }
    pass == 2 && $2 ~ /^regular/ { state[$1] = $3; date[$1] = $4 + 0 }
    pass == 3 { path = substr($0, 67); hashed[path] = state[path]; digest[path] = substr($0, 1, 64) }
    pass == 4 && digest[$2] != "" {
        has_run = when == "after" && state[$1] != made[$1, $2]
        counts = is_input[$1, $2] && !has_run
        is_noticed = $3 && date[$2] > date[$1]
        if (counts && !is_noticed && state[$1] != "" && digest[$2] != last[$1, $2]) print $1
        is_older = state[$1] == "" || substr(state[$2], 1, 20) <= substr(state[$1], 1, 20)
        counts = counts || $3 != "" || (state[$2] != "" && is_older)
        print $1, $2, state[$1], hashed[$2], digest[$2], counts >new
    }' pass=1 "$record" pass=2 "$record.states" pass=3 "$record.sums" pass=4 "$record.pairs"
