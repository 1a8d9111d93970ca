# Chores that list. listing.py parses the lists.

# Our drafts and our own folder, which no list goes into. entries.py has the same names.
is_ours() {
    [[ $1 == */.agentcore_kernel/ || $1 =~ /\.agentcore-[0-9a-f]{12}[-.][^/]*/$ ]]
}

# Adds to `found` what lies in the folders $2..., down to $1 levels, and to `listed` the folders that were
# read. It goes into no folder that is called `pruned`, and stops at a level that passes `most`.
# A folder that may not be read is a failure, or with `may_skip` is added to `closed`.
walk() {
    local depth=$1 level=("${@:2}") below folder path
    while ((depth-- && ${#level[@]} && (!most || ${#found[@]} < most))); do
        below=()
        for folder in "${level[@]}"; do
            if [[ -r $folder && -x $folder ]]; then
                found+=("$folder"*) listed+=("$folder")
            elif [[ -d $folder ]]; then
                [[ $may_skip ]] || fail "$PWD/${folder#././}" 'Permission denied'
                closed+=("$folder")
            fi
            ((depth)) || continue
            for path in "$folder"*/; do
                [[ -L ${path%/} || $path == */"$pruned"/ ]] || is_ours "$path" || below+=("$path")
            done
        done
        level=("${below[@]}")
    done
}

# Sets `facts` for the paths in array $1, but for those that have gone. $2 is -L to follow links.
take_facts() {
    facts=$(in_batches "$1" "${describe[@]}" ${2:+"$2"} 2>/dev/null && echo .) ||
        facts=$(describe_what_is_there "$@" && echo .) || exit
    facts=${facts:0:-1}
}

describe_what_is_there() {
    local errors line IFS=$'\n' harmless='No such file or directory|Not a directory'
    [[ ! $2 ]] || harmless+='|Too many levels of symbolic links|Permission denied'
    { errors=$(in_batches "$1" "${describe[@]}" ${2:+"$2"} 2>&1 >&3) && return; } 3>&1
    set -f
    for line in ${errors:-'It could not be listed'}; do
        # Some tools leave a name's newlines as they are.
        [[ $line =~ ($harmless)$ || ($line != *': '*': '* && $errors == *$'\n'*) ]] || fail "$PWD" "$line"
    done
}

# Two parts: the facts of all that was found, and each link with its target. Sets `links`.
print_found() {
    local path target
    take_facts found
    print_part "$facts"
    links=()
    if [[ $facts == l* || $facts == *$'\nl'* ]]; then
        for path in "${found[@]}"; do
            [[ ! -L $path ]] || ! read_link "$path" || { printf '%s\0' "$path" "$target" && links+=("$path"); }
        done
    fi
    end_part
}

print_root() {
    "${describe[@]}" -L "$1" && end_part || exit
}

# What $1 is or leads to, and its target if it is a link. One that leads nowhere is described itself.
look() {
    local target=''
    if [[ -L $1 && ! -e $1 ]]; then "${describe[@]}" "$1" && end_part; else print_root "$1"; fi
    [[ ! -L $1 ]] || read_link "$1"
    print_part "$target"
}

# What $1 is, what lies down to $2 levels below it, and what the links among that lead to.
list_tree() {
    look "$1"
    [[ -d $1 ]] || return 0
    cd "$1" && walk "$2" ././ && print_found || exit
    take_facts links -L
    print_part "$facts"
}

# What $1 is, and then its path from the root, with no link among the folders.
resolve() {
    print_root "$1"
    if [[ -d $1 ]]; then
        cd -P "$1" && print_part "$PWD"
    else
        cd -P "${1%/*}/" && print_part "${PWD%/}/${1##*/}"
    fi
}

# A part with the folder $1, and then what $2 matches there. Folders end in a slash.
expand() {
    local IFS='' path paths known=$1 rest=$2
    shopt -u dotglob
    # A name that exists wins over a pattern.
    while [[ $rest == */* && -d $known${rest%%/*} ]]; do known+=${rest%%/*}/ rest=${rest#*/}; done
    { local LC_ALL=C.UTF-8; } 2>/dev/null
    # shellcheck disable=SC2206
    if exists "$known$rest"; then paths=("$known$rest"); else paths=("$known"$rest); fi
    printf '%s\0' "$1"
    for path in "${paths[@]}"; do
        # Bash before 5.2 lets .* match these.
        [[ $path != */.?(.) || $path == "$1$2" ]] || continue
        if [[ -d $path ]]; then printf '%s/\0' "${path%/}"; elif exists "$path"; then printf '%s\0' "$path"; fi
    done
    end_part
}

# Adds the names $3... in folder $2 to array $1.
add() {
    local -n list=$1
    local names=("${@:3}")
    list+=("${names[@]/#/"././$2"}")
}

# Stdin is calls of `add`, since arguments are too slow a way for thousands of names.
read_lists() {
    local text
    read -rN 999999999 text
    eval "$text"
}
