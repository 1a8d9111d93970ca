# Chores that read files. Facts come before and after the bytes, so that fetching.py sees any change.

# Prints $3 bytes of file $1 from offset $2. Both are multiples of 3, so that base64 can count them.
print_range() {
    local skip=$(($2 * 4 / 3)) left=$(($3 * 4 / 3)) text
    if has tail head; then
        tail -c "+$(($2 + 1))" "$1" | head -c "$3"
    else
        base64 -w0 "$1" | {
            while ((skip > 0)) && read -rN $((skip < 400000 ? skip : 400000)) text; do
                ((skip -= ${#text}))
            done
            while ((left > 0)) && { read -rN $((left < 400000 ? left : 400000)) text || [[ $text ]]; }; do
                printf %s "$text" && left=$((left - ${#text}))
            done | base64 -d
        }
    fi
    # The first program gets SIGPIPE once we have enough.
    [[ ${PIPESTATUS[*]} == @(0|141)' 0' ]] || exit
}

# Prints what $1 is, and sets `size`. It must be a file.
begin_file() {
    local facts
    [[ ! -d $1 ]] || fail "$1" 'Is a directory'
    facts=$("${describe[@]}" -L "$1") && print_part "$facts" || exit
    [[ -f $1 ]] || fail "$1" 'It is not a regular file'
    take_size "$facts"
}

end_file() {
    end_part
    "${describe[@]}" -L "$1" 2>/dev/null
    end_part
}

# $3 bytes of file $1 from offset $2. Then about $4 bytes from its end, if that lies beyond them.
read_range() {
    local size start
    begin_file "$1" && print_range "$@" && end_part
    start=$(((size - $4) / 3 * 3))
    ((!$4 || size <= $2 + $3)) || print_range "$1" $((start > 0 ? start : 0)) $((($4 + 4) / 3 * 3))
    end_file "$1"
}

# The client has $2 bytes of file $1. Prints their digest and the rest, or else no digest and all.
# A file of over $3 bytes has no rest.
read_file() {
    local size
    begin_file "$1"
    if (($2)) && has head tail sha256sum; then
        head -c "$2" "$1" | sha256sum && end_part || exit
        ((size <= $2 || size > $3)) || print_range "$1" "$2" $((size - $2))
    else
        end_part
        # A log may grow as fast as it is read. Files in /proc claim to be empty.
        if ((size > $3 && !$2)); then
            :
        elif ((size)) && has head; then
            head -c "$size" "$1"
        else
            cat "$1"
        fi || exit
    fi
    end_file "$1"
}

# Prints the digest of file $1, or else none and all of its bytes.
digest_file() {
    local size
    begin_file "$1"
    if has sha256sum; then sha256sum <"$1" && end_part; else end_part && cat "$1"; fi || exit
    end_part
}

# As read_file, but one that has gone is an empty part. Once it is open, it can't go.
read_again() {
    if [[ -f $1 ]] && { exec 3<"$1"; } 2>/dev/null; then
        read_file /proc/self/fd/3 "${@:2}"
    elif [[ -d $1 || (-f $1 && ! -r $1) ]]; then
        read_file "$@"
    else
        end_part
    fi
}

# A file that has changed since this chore began may never end, so it is left for read_again.
print_resting_files() {
    local file resting=()
    for file; do
        [[ -f $file && ! $file -nt /proc/$$ ]] || file=/dev/null
        resting+=("$file")
    done
    print_files "${resting[@]}"
}

# The facts, names and bytes of `files`. Then whether all could be read, and their facts if those are new.
send_files() {
    local facts before outcome=read
    take_facts files -L
    before=$facts
    print_part "$facts"
    print_words "${files[@]}"
    in_batches files print_resting_files 2>/dev/null || outcome=failed
    take_facts files -L
    if [[ $facts == "$before" ]]; then print_words "$outcome" same; else
        print_words "$outcome" changed && print_part "$facts"
    fi
}

# The files in folder $1 that stdin names.
send_named_files() {
    read_lists
    cd "$1" && send_files
}

# Where $1 is, and what. Then its bytes, or for a folder all but its files, and then those.
send_tree() {
    local path pruned=.git found=() files=() others=()
    print_part "$1"
    print_root "$1"
    [[ ! -f $1 ]] || { read_file "$1" 0 "$2"; return; }
    [[ -d $1 ]] && cd "$1" || exit
    walk -1 ././
    for path in "${found[@]}"; do
        if [[ -L $path || ! -f $path ]]; then
            others+=("$path")
        else
            [[ -r $path || ! -e $path ]] || fail "$PWD/${path#././}" 'Permission denied'
            files+=("$path")
        fi
    done
    found=("${others[@]}")
    print_found && send_files
}
