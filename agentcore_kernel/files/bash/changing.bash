# Chores that make, remove or rename. Each checks all that it can before it changes anything.

# Fails as the system would if $1 is missing.
require() {
    exists "$1" || ls -d "$1" >/dev/null || exit
}

require_removable() {
    require "$1"
    [[ -w ${1%/*}/ ]] || fail "$1" 'Permission denied'
}

# $1 is -p to make its parents, and $2 is not empty if it may be there.
make_folder() {
    [[ $2 ]] || ! exists "$3" || fail "$3" 'File exists'
    mkdir ${1:+"$1"} "$3"
}

touch_file() {
    local first
    [[ -d ${1%/*}/ ]] || mkdir -p "${1%/*}" || exit
    if has touch; then
        touch "$1"
    elif [[ ! -s $1 ]]; then
        : >"$1"
    elif [[ -f $1 ]]; then
        # Its first byte is written again.
        IFS='' read -rd '' -n 1 first <"$1" && if [[ $first ]]; then printf %s "$first"; else printf '\0'; fi 1<>"$1"
    fi
}

remove_files() {
    local path paths=("$@")
    for path; do
        require_removable "$path"
        [[ ! -d $path || -L $path ]] || fail "$path" 'Is a directory'
    done
    in_batches paths rm -f
}

remove_trees() {
    local path paths=("$@")
    for path; do
        require_removable "$path"
        [[ ! $path -ef / || -L $path ]] || fail "$path" 'Operation not permitted'
    done
    in_batches paths rm -rf
}

remove_empty_folders() {
    local path inside
    for path; do
        require "$path"
        [[ -d $path && ! -L $path ]] || fail "$path" 'Not a directory'
        inside=("$path"/*)
        ((!${#inside[@]})) || fail "$path" 'Directory not empty'
        remove_if_empty "$path" || exit
    done
}

# Sets `above` to the nearest folder above $1 that is there.
find_above() {
    above=${1%/*}
    until exists "$above/" || exists "$above"; do above=${above%/*}; done
    [[ -d $above/ ]] || fail "$above" 'Not a directory'
}

check_rename() {
    local above
    require_removable "$2"
    ! exists "$3" || [[ $1 && (! -d $3 || -L $3) ]] || fail "$3" 'File exists'
    ! exists "$3" || [[ ! -d $2 || -L $2 ]] || fail "$3" 'Not a directory'
    [[ ! $2 -ef $3 ]] || [[ -L $3 && ! -L $2 ]] || fail "$3" 'File exists'
    find_above "$3"
    [[ -w $above/ ]] || fail "$3" 'Permission denied'
    [[ ! -d $2 || -L $2 || $(cd -P "$above/" && echo "$PWD/") != "$(cd -P "$2" && echo "$PWD/")"* ]] ||
        fail "$2" "It can't be moved into itself: Invalid argument"
}

# Between two file systems mv would copy, and a failure would leave a part.
try_rename() {
    local above devices
    find_above "$2"
    has mv stat && devices=$(stat -Lc %d "${1%/*}/" "$above/") && [[ ${devices%$'\n'*} == "${devices#*$'\n'}" ]] &&
        { [[ -d ${2%/*}/ ]] || mkdir -p "${2%/*}"; } && { [[ ! -L $2 || ! -d $2 ]] || rm -f "$2"; } && mv -f "$1" "$2"
} 2>/dev/null

# Renames each source to the path after it, and prints those that must be copied instead, by number.
# $1 is not empty if a file may be replaced.
rename() {
    local index pairs=("${@:2}")
    for ((index = 0; index < ${#pairs[@]}; index += 2)); do
        check_rename "$1" "${pairs[@]:index:2}"
    done
    printf p
    for ((index = 0; index < ${#pairs[@]}; index += 2)); do
        try_rename "${pairs[@]:index:2}" || printf '%s\0' $((index / 2))
    done
    end_part
}
