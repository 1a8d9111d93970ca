# What `sync` and an editor's save add to writing.bash: nothing is replaced or deleted unless it is as the
# client last saw it, or has been set aside. Its plan calls the first six functions, with paths within the root.

# Path $2 is a file, folder or link, or is absent. $3 is a digest's end or a link's target.
expect() {
    local place=$root
    [[ ! $2 ]] || place=${root%/}/$2
    expected[$place]=$1
    case $1 in
    file) hashed+=("$place") hashes[$place]=$3 ;;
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
    declare -gA hashes=() targets=() is_ahead=()
    is_guarded=yes lock=${1:+$1/lock} backup=$2 old_backups=("${@:3}")
}

# The root is, or leads to, a file whose digest is $1. It takes no turns, so its lock is only for the time.
guard_file() {
    guard '' '' && lock=/tmp/.agentcore-${boundary:0:12}-lock
    [[ ! -L $root || ! -f $root || ! $can_move ]] || { root=$(readlink -f "$root" && echo .) && root=${root%$'\n.'}; }
    expect file '' "$1"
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
    local place
    [[ ! $lock ]] || take_turn
    for place in "${!expected[@]}"; do
        [[ ${expected[$place]} == aside ]] || confirm "$place"
    done
    if has sha256sum; then
        find_changed hashed hashed
        ((!${#differing[@]})) || fail "${hashed[differing[0]]}" 'It changed meanwhile'
    else
        in_batches hashed print_files || exit
    fi
}

# Sets `differing` to the numbers of the files in array $1 that aren't as expected of the places in $2.
find_changed() {
    local - line digests index=0 IFS=$'\n'
    local -n owners=$2
    digests=$(in_batches "$1" sha256sum) || fail "$root" 'It changed meanwhile'
    set -f
    differing=()
    for line in $digests; do
        # Busybox leaves newlines in a name as they are.
        [[ ${line#\\} == ????????????????????????????????????????????????????????????????'  /'* ]] || continue
        [[ ${line%%  /*} == *"${hashes[${owners[index]}]}" ]] || differing+=("$index")
        ((++index))
    done
}

# Opens the file at $1, so that a write in the last instant is not lost with its name.
hold() {
    local descriptor
    [[ ${expected[$1]} == @(file|aside) && -f $1 && ! -L $1 ]] && { exec {descriptor}<"$1"; } 2>/dev/null || return 0
    held+=("/proc/self/fd/$descriptor") held_places+=("$1")
}

# A file that has left its place, and was not as expected by then, goes back, or to the backup.
review_held() {
    local index place descriptor gone=() gone_places=() differing=()
    for index in "${!held[@]}"; do
        place=${held_places[index]}
        if [[ ${held[index]} -ef $place ]]; then
            :
        elif [[ ${expected[$place]} == aside ]]; then
            [[ ! ${held[index]} -nt $lock ]] || cat "${held[index]}" >"$backup/${place#"${root%/}"/}" || exit
        else
            [[ ${is_ahead[$place]} || ! -e $lock || ! ${held[index]} -nt $lock ]] || differing+=("${#gone[@]}")
            gone+=("${held[index]}") gone_places+=("$place")
        fi
    done
    ((!${#gone[@]})) || ! has sha256sum || find_changed gone gone_places
    for index in "${differing[@]}"; do put_back "${gone[index]}" "${gone_places[index]}"; done
    ((!${#differing[@]})) || fail "${gone_places[differing[0]]}" 'It changed meanwhile'
    for descriptor in "${held[@]##*/}"; do exec {descriptor}<&-; done
    held=() held_places=()
}

put_back() {
    local index
    if has cp; then cp -Lpf "$1" "$2"; else cat "$1" >"$2"; fi || exit
    for index in "${!changed[@]}"; do
        [[ ${changed[index]} != "$2" ]] || unset 'changed[index]'
    done
}

is_untouched() {
    [[ ${is_ahead[$1]} || ! -e $lock || ! $1 -nt $lock ]]
}

confirm_present() {
    local target
    case ${expected[$1]} in
    file) [[ -f $1 && (! -L $1 || $manner != mirror) ]] && is_untouched "$1" ;;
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
    # Few at a time, so that each moves soon after its check.
    local list place batch_size=50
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
