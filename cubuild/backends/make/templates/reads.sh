#!/bin/sh
# reads.sh record OUTPUT, with the step's command in STEP_COMMAND
#     Writes obj/.reads/OUTPUT.list, the files that a finished step read or looked for. A step whose
#     tools wrote no depfile gets no list, so that it runs again each time.
# reads.sh signatures
#     Prints a row for each name on standard input.

export LC_ALL=C TZ=UTC0
tab=$(printf '\t')

each_name() {
    tr '\n' '\0' | xargs -0 -r "$@"
}

# signatures [SINCE UNTIL]. A file that changed between those times may have been read before the change.
# In each new container, the image's files may have other inodes and change times.
signatures() {
    names=$(cat)
    [ -n "$names" ] || return 0
    {
        printf '%s\n' "$names" | each_name stat -L -c "%n$tab%F$tab%z$tab%s %y$tab%i" -- 2>/dev/null
        printf '%s\n' "$names"
    } | awk -F "$tab" -v OFS="$tab" -v since="$1" -v until="$2" '
        NF == 1 { print "outside", $1, ($1 in found ? found[$1] : "absent"); next }
        $2 == "directory" && $1 !~ /\/\.$/ { found[$1] = $2; next }
        ENVIRON["IN_CONTAINER"] { found[$1] = $4; next }
        since < $3 && $3 <= until { found[$1] = "changing"; next }
        { found[$1] = $3 " " $4 ($2 == "directory" ? "" : " " $5) }'
}

mentions() {
    grep -E "$1" "$record.new" | each_name grep -ilsE -e "$2" -- | grep -q .
}

if [ "$1" = signatures ]; then
    signatures
    exit
fi

output=$2 record=obj/.reads/$2
bundled='^(src|generated)/'
trap 'rm -f "$output.d" "$record.as" "$record.folders" "$record.ld" "$record.ldd" "$record.new" "$record.start"' EXIT
[ -f "$output" ] || exit 0
case ${STEP_COMMAND%--trace,--dependency-file=*} in *[,\ ]-M[,\ ]* | *--print-* | *--cref* | *--trace*) cat "$record.ld" 2>/dev/null ;; esac

printf '%s\n' "$STEP_COMMAND" | OUTPUT=$output awk -f scripts/reads.awk >"$record.new"
case $? in
    0) ;;
    3) ! mentions . '\.(incbin|include)([[:space:]"\\]|$)' || exit 0 ;;
    *) exit 0 ;;
esac
if [ -f "$record.folders" ]; then
    probed=$(each_name grep -shIE 'has_include|HAS_INCLUDE' -- <"$record.new" |
        awk -f scripts/probes.awk "$record.folders" - | sort -u)
    [ -z "$probed" ] || printf '%s\n' "$probed" >>"$record.new"
fi
! mentions "$bundled" __has_include || echo __has_include >>"$record.new"

# Through a link, .. may lead out of the bundle.
{ grep -vE "$bundled|^__has_include" "$record.new"; grep -E "$bundled(.*/)?\.\./" "$record.new"; } |
    signatures "$(stat -c %z "$record.start")" "$(stat -c %z "$record.new")" >>"obj/seen.$$" &&
    mv -f "$record.new" "$record.list"
