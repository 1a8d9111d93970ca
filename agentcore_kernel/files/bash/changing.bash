# Chores that change one thing, and print nothing.

exists() {
    [[ -e $1 || -L $1 ]]
}

# Fails as the system would if $1 is missing.
require() {
    exists "$1" || ls -d "$1" >/dev/null || exit
}

# $1 is -p to make its parents, and $2 is not empty if it may be there.
make_folder() {
    [[ $2 ]] || ! exists "$3" || fail "$3" 'File exists'
    mkdir ${1:+"$1"} "$3"
}

remove_files() {
    local path
    for path; do
        require "$path"
        [[ ! -d $path || -L $path ]] || fail "$path" 'Is a directory'
    done
    rm -f "$@"
}

remove_trees() {
    local path
    for path; do
        require "$path"
        [[ ! $path -ef / || -L $path ]] || fail "$path" 'Operation not permitted'
    done
    rm -rf "$@"
}

remove_empty_folder() {
    local inside=("$1"/*)
    require "$1"
    [[ -d $1 && ! -L $1 ]] || fail "$1" 'Not a directory'
    ((!${#inside[@]})) || fail "$1" 'Directory not empty'
    rm -r "$1"
}

copy_file() {
    require "$1"
    if [[ -d $1 ]]; then
        mkdir -p "$2"
        return
    fi
    [[ -f $1 ]] || fail "$1" 'It is not a regular file'
    [[ ! -d $2 ]] || fail "$2" 'Is a directory'
    [[ ! $1 -ef $2 ]] || fail "$2" 'File exists'
    mkdir -p "${2%/*}/" && if has cp; then cp "$1" "$2"; else cat <"$1" >"$2"; fi
}

# $1 is not empty if a file at $3 may be replaced.
rename() {
    require "$2"
    ! exists "$3" || [[ $1 && ! -d $3 ]] || fail "$3" 'File exists'
    if has mv; then
        mv -f "$2" "$3"
    else
        [[ -f $2 && ! -L $2 && ! $2 -ef $3 ]] || fail "$2" 'The VM has no mv, so only files can be moved'
        cat <"$2" >"$3" && rm -f "$2"
    fi
}
