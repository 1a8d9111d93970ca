# What `sync` adds to writing.bash: nothing is replaced or deleted unless it is as the client last saw it,
# or has been set aside. The client's plan calls the first five functions, with paths within the root.

# Path $2 is a file, folder or link, or is absent. $3 is a digest's end or a link's target.
expect() {
    local place=$root
    [[ ! $2 ]] || place=${root%/}/$2
    expected[$place]=$1
    case $1 in
    file) hashed+=("$place") hashes+=("$3") ;;
    link) targets[$place]=$3 ;;
    esac
    # Its time can't show a later write.
    [[ ! $place -nt /proc/$$ ]] || is_ahead[$place]=yes
}

# Path $1 may be anything, since a copy goes to the backup first.
set_aside() {
    expect aside "$1" && aside+=("$1")
}

delete() {
    if [[ $1 == folder ]]; then unwanted_folders+=("${root%/}/$2"); else unwanted_files+=("${root%/}/$2"); fi
}

# Path $1 is replaced by a file of its size, and was written in second $2.
outdate() {
    # Caches such as Python's know a file by its size and its second. A time far ahead was not set here.
    (($2 < began || $2 >= began + 60)) || group dated $(($2 + 1)) "$root/$1"
}

# $1 is our folder on this VM, $2 the new backup, and the rest are backups to remove.
guard() {
    declare -gA targets=() is_ahead=()
    lock=${1:+$1/lock} backup=$2 old_backups=("${@:3}")
}

# Syncs from all machines take turns from here on. The lock's time is when we began to check.
take_turn() {
    local holder tries
    for ((tries = 0; tries < 600; tries++)); do
        set -C && echo "$janitor" >"$lock" && break
        if read -r holder <"$lock"; then [[ -d /proc/$holder ]] || break; fi
        [[ ! -e $lock ]] || sleep 0.05
    done
    set +C && echo "$janitor" >"$lock"
} 2>/dev/null

end_turn() {
    local holder
    [[ -e $lock ]] && read -r holder <"$lock" && [[ $holder == "$BASHPID" ]] && hidden+=("$lock")
}

# Without sha256sum, the client gets the files, and checks them itself.
check_expectations() {
    local place target line index=0 digests
    [[ ! $lock ]] || take_turn
    for place in "${!expected[@]}"; do
        [[ ${expected[$place]} == aside ]] || confirm "$place"
    done
    if ! has sha256sum; then
        in_batches hashed print_files || exit
        return
    fi
    digests=$(in_batches hashed sha256sum) || exit
    local - IFS=$'\n'
    set -f
    for line in $digests; do
        # Busybox leaves newlines in a name as they are.
        [[ ${line#\\} == ????????????????????????????????????????????????????????????????'  /'* ]] || continue
        [[ ${line%%  /*} == *"${hashes[index]}" ]] || fail "${hashed[index]}" 'It changed meanwhile'
        ((++index))
    done
    ((index == ${#hashed[@]})) || fail "$root" 'It changed meanwhile'
}

is_untouched() {
    [[ ${is_ahead[$1]} || ! -e $lock || ! $1 -nt $lock ]]
}

confirm_present() {
    local target
    case ${expected[$1]} in
    file) [[ -f $1 && ! -L $1 ]] && is_untouched "$1" ;;
    folder) [[ -d $1 && (! -L $1 || $1 == "$root") ]] ;;
    link) [[ -L $1 ]] && read_link "$1" && [[ $target == "${targets[$1]}"$'\n' ]] ;;
    # A folder in its place is not ours to remove.
    aside) [[ ! -d $1 || -L $1 ]] && { is_untouched "$1" || copy_aside "${1#"${root%/}"/}"; } ;;
    esac || fail "$1" 'It changed meanwhile'
}

# Copies the paths $@, which are all in one folder, to the backup. Without cp, a link becomes a note.
copy_aside() {
    local path target folder=$backup/$1 present=()
    folder=${folder%/*}
    mkdir -p "$folder" || exit
    for path in "${@/#/"$root/"}"; do
        if ! exists "$path"; then
            :
        elif has cp; then
            present+=("$path")
        elif [[ -L $path ]]; then
            read_link "$path" && printf 'A link to %s' "$target" >"$folder/${path##*/}" || exit
        elif [[ -f $path ]]; then
            print_file "$path" >"$folder/${path##*/}" || exit
        fi
    done
    ((!${#present[@]})) || cp -PRpf "${present[@]}" "$folder/" || exit
}

make_backup() {
    local path siblings=() folder
    hidden+=("$backup")
    for path in "${aside[@]/#//}"; do
        [[ ${path%/*} == "$folder" ]] || { in_batches siblings copy_aside && siblings=(); }
        folder=${path%/*} siblings+=("${path#/}")
    done
    in_batches siblings copy_aside
    unset 'hidden[-1]'
    in_batches old_backups rm -rf
}

# A mount may take a mode and not keep it, and the client must not mistake that for the agent's change.
have_their_modes() {
    local wanted
    printf -v wanted '%s\n' "${file_modes[@]}"
    [[ $can_move && $(in_batches file_places stat -c %a 2>/dev/null)$'\n' == "$wanted" ]]
}

place_guarded() {
    local list place
    ((!${#aside[@]})) || make_backup
    for place in "${!expected[@]}"; do
        [[ ${expected[$place]} == @(link|aside) ]] || confirm "$place"
    done
    place_drafts
    for list in "${!dated_@}"; do
        in_batches "$list" touch -cd "@${list#dated_}" 2>/dev/null
    done
    if have_their_modes; then outcome=renamed; else outcome=copied; fi
}
