# Chores that list and read. listing.py parses the lists.

describe() {
    if has stat; then
        stat -c '%A %h %u %g %s %y %n' "$@"
    else
        ls -dln --full-time "$@"
    fi
}

# Sorts what lies in the folders $2..., down to $1 levels, into links, files and others.
walk() {
    local depth=$1 level=("${@:2}") below folder path
    links=() files=() others=()
    while ((depth-- && ${#level[@]})); do
        below=()
        for folder in "${level[@]}"; do
            [[ -r $folder && -x $folder ]] || fail "$PWD/${folder#././}" 'Permission denied'
            for path in "$folder"*; do
                if [[ -L $path ]]; then
                    links+=("$path")
                elif [[ -f $path ]]; then
                    files+=("$path")
                else
                    others+=("$path")
                    [[ ! -d $path ]] || below+=("$path/")
                fi
            done
        done
        level=("${below[@]}")
    done
}

print_target() {
    local line
    if has readlink; then
        readlink "$1"
    else
        line=$(ls -dln "$1" && echo .) && line=${line#*" $1 -> "} && printf %s "${line%.}"
    fi
}

# Two parts: what `walk` found but for the links, and those with their targets.
print_tree() {
    local link
    in_batches files describe && in_batches others describe && end_part || exit
    for link in "${links[@]}"; do
        printf '%s\0' "$link" && print_target "$link" && printf '\0' || exit
    done
    end_part
}

# A part for each file. One cat does for them all, since its environment is just what ends a part.
print_files() {
    local file arguments=()
    for file; do
        arguments+=("$file" /proc/self/environ)
    done
    env -i "B=$boundary" "$(type -P cat)" "${arguments[@]}"
}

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
    [[ ${PIPESTATUS[*]} == @(0|141)' 0' ]]
}

print_root() {
    describe -L "$1" && end_part || exit
}

# What $1 is or leads to. With $2, also the same for all in that folder, and the names of its links.
look() {
    [[ $2 || -e $1 || ! -L $1 ]] || { describe "$1" && end_part; exit; }
    print_root "$1"
    [[ $2 && -d $1 ]] || return 0
    cd "$1" && walk 1 ././ || exit
    files+=("${others[@]}" "${links[@]}")
    # Links may dangle, and files come and go.
    in_batches files describe -L 2>/dev/null
    end_part
    ((!${#links[@]})) || printf '%s\0' "${links[@]}"
    end_part
}

# What $1 is, and what lies down to $2 levels below the folders $3... in it.
list_tree() {
    print_root "$1"
    [[ -d $1 ]] || return 0
    cd "$1" && walk "${@:2}" && print_tree
}

# What $1 is, and then its path from the root, with no link among the folders.
resolve() {
    print_root "$1"
    if [[ -d $1 ]]; then
        cd -P "$1" && printf %s "$PWD"
    else
        cd -P "${1%/*}/" && printf %s "${PWD%/}/${1##*/}"
    fi && end_part
}

# Prints what $1 is, and sets `size`. It must be a file.
begin_file() {
    local facts
    [[ ! -d $1 ]] || fail "$1" 'Is a directory'
    facts=$(describe -L "$1") && printf '%s\n' "$facts" && end_part || exit
    [[ -f $1 ]] || fail "$1" 'It is not a regular file'
    [[ $facts =~ ^([^ ]+ +){4}([0-9]+) ]] && size=${BASH_REMATCH[2]}
}

# What $1 is, and then $3 of its bytes from offset $2.
read_range() {
    local size
    begin_file "$1" && print_range "$@" && end_part
}

# What $1 is, and then its bytes, or none if they are over $2.
read_file() {
    local size
    begin_file "$1" || exit
    # A log may grow as fast as it is read. Files in /proc claim to be empty.
    if [[ $2 ]] && ((size > $2)); then
        :
    elif ((size)) && has head; then
        head -c "$size" "$1"
    else
        cat "$1"
    fi && end_part
}

# For `get`: the tree at $1, the names of its files, and their bytes.
send_tree() {
    local file
    [[ ! -f $1 ]] || { read_file "$1"; return; }
    list_tree "$1" -1 ././ && [[ -d $1 ]] || exit
    for file in "${files[@]}"; do
        [[ -r $file ]] || fail "$PWD/${file#././}" 'Permission denied'
        printf '%s\0' "$file"
    done
    end_part
    in_batches files print_files
}

# Runs the command $@ for the files in `wanted`. Anything else there counts as empty.
for_wanted() {
    local path real=()
    for path in "${wanted[@]}"; do
        [[ -f $path && -r $path ]] || path=/dev/null
        real+=("$path")
    done
    in_batches real "$@"
}

# All are worked out before any is read. A digest's end is enough, and spares the reply a round trip.
print_digests() {
    local digests
    digests=$(for_wanted sha256sum | if has cut; then cut -b 41-75; else cat; fi) || return
    printf %s "$digests" && end_part
}

# For `sync`: where folder $1 really is, what lies in some of its folders, and some files' digests.
# Stdin assigns those two lists. Without sha256sum, the files themselves are sent.
survey() {
    local path folders wanted real=()
    eval "$(cat)"
    introduce
    printf %s "$1" && end_part
    [[ -e $1 ]] || { end_part; return; }
    cd -P "$1" && printf %s "$PWD" && end_part || exit
    ! has sha256sum || exec 4< <(print_digests)
    for path in "${folders[@]}"; do
        [[ ! -d $path || -L ${path%/} ]] || real+=("$path")
    done
    walk 1 "${real[@]}" && print_tree
    if has sha256sum; then cat <&4; else for_wanted print_files; fi
}
