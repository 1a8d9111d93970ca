# What copies within the VM, and appends, add to writing.bash.

size_of() {
    take_size "$("${describe[@]}" -L "$1")"
}

# Whether file $1 starts with all of file $2.
starts_with() {
    local size start
    if has head sha256sum; then
        size_of "$2" && [[ $(head -c "$size" "$1" | sha256sum) == "$(sha256sum <"$2")" ]]
    else
        start=$(base64 -w0 "$2") && [[ $(base64 -w0 "$1") == "${start%????}"* ]]
    fi
}

# Prints file $1 into `draft`. It fails if the file changes meanwhile, unless it only grows.
copy_file() {
    local before size listed now earlier
    before=$("${describe[@]}" -L "$1") || exit
    [[ -f $1 ]] || fail "$1" 'It is not a regular file'
    take_size "$before" && listed=$size
    cat "$1" || exit
    # As `may_be_half_written` in entries.py.
    printf -v now '%(%s)T' -1 && printf -v earlier '%(%F %T)T' $((now - 1)) && printf -v now '%(%F %T)T' "$now"
    ((listed % 4096)) || [[ $before != *@("$now"|"$earlier")* ]] || sleep 0.05
    [[ $("${describe[@]}" -L "$1") != "$before" ]] || return 0
    { size_of "$draft" && ((listed && size >= listed)) && starts_with "$1" "$draft"; } ||
        fail "$1" 'It changed meanwhile'
}

# Others may append at the same time, so the file is not replaced, unless its mount can't append.
append_draft() {
    local draft=${file_drafts[0]} place=${file_places[0]} size='' status
    [[ ! -e $place ]] || size_of "$place" || exit
    mkdir "$olds" || exit
    [[ ! $size ]] || has truncate || cat "$place" >"$olds/0" || exit
    umask "$__ack_umask"
    { cat "$draft" 2>&4; status=$?; } 4>&2 2>/dev/null >>"$place"
    umask 077
    if [[ ! $status ]]; then
        cat "$place" "$draft" >"$olds/whole" || exit
        file_drafts=("$olds/whole") && write_over 0
    elif ((status)); then
        if [[ $size ]] && has truncate; then truncate -s "$size" "$place"; else written=(0); fi
        exit 1
    fi
}
