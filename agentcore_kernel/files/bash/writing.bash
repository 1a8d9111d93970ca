# The chore that takes a tree. upload.py writes its input: a plan, the files' bytes, and their digest.
#
# An entry's *place* is where it goes. It is first written as a *draft*, in a hidden folder beside the
# place, or within the draft of a new folder. No draft is moved until all are verified.
# The plan is calls of plan_folder, plan_files and plan_link. Each names its folder by a number; 0 is the root.

# Removes the drafts when we end. In a process group of its own, it does so even if we are killed.
start_janitor() {
    exec 4> >(
        set -m
        { mapfile -td '' hidden && in_batches hidden rm -rf; } <&0 &
    )
}

# Makes the existing folder $2 number $1.
adopt() {
    places[$1]=${2%/} drafts[$1]=${2%/}/.agentcore-${boundary:0:12}-$1 states[$1]=existing
}

# Sets `parent` and `place` for the name $2 in folder $1. With no name, it is the root.
locate() {
    if [[ $2 ]]; then parent=$1 place=${places[$1]}/$2; else locate_apart "$root"; fi
}

locate_apart() {
    parent=$((spare++)) place=$1
    adopt "$parent" "${1%/*}"
}

# Sets `draft` for `place`.
reserve() {
    draft=${drafts[parent]}/${place##*/}
    if [[ ${states[parent]} == existing ]]; then
        states[parent]=receiving receiving+=("$parent") folder_drafts+=("${drafts[parent]}")
        printf '%s\0' "${drafts[parent]}" >&4
    fi
}

is_taken() {
    [[ ${states[parent]} != new && (-e $place || -L $place) ]]
}

# Something of another kind has the place. `sync` has already decided that it may go.
clear_place() {
    [[ $manner == mirror ]] || fail "$place" "$1"
    obstacles+=("$place")
}

# Lists the paths $3... under the value $2, so that one program can serve them all. $1 names the lists.
group() {
    local -n members=$1_$2
    members+=("${@:3}")
}

# Arguments: its folder, its name, its mode, and its own number.
plan_folder() {
    local mode
    locate "$1" "$2"
    if is_taken && [[ -d $place && (! $2 || ! -L $place) ]]; then
        adopt "$4" "$place"
        return
    fi
    ! is_taken || clear_place 'Not a directory'
    reserve
    printf -v mode %o $((8#$3 & ~mask))
    places[$4]=$place drafts[$4]=$draft states[$4]=new
    folder_drafts+=("$draft") folder_places+=("$place") folder_modes+=("$mode")
    group folders "$mode" "$place"
}

# Arguments: their folder, their mode, and their names.
plan_files() {
    local names=("${@:3}") name mode
    printf -v mode %o $((8#$2 & ~mask))
    if [[ $3 && ${states[$1]} == new ]]; then
        file_drafts+=("${names[@]/#/"${drafts[$1]}/"}") file_places+=("${names[@]/#/"${places[$1]}/"}")
        file_modes+=("${names[@]/*/$mode}")
        group files "$mode" "${names[@]/#/"${drafts[$1]}/"}"
    else
        for name in "${names[@]}"; do
            plan_file_among_others "$1" "$name" "$mode"
        done
    fi
}

plan_file_among_others() {
    local mode=$3
    locate "$1" "$2"
    if ! is_taken; then
        :
    elif [[ $manner == mirror ]]; then
        [[ -f $place && ! -L $place ]] || clear_place
    else
        prepare_to_overwrite
        mode=kept
    fi
    reserve
    file_drafts+=("$draft") file_places+=("$place") file_modes+=("$mode")
    if [[ $mode == kept ]]; then
        kept_drafts+=("$draft") kept_places+=("$place")
    else
        group files "$mode" "$draft"
    fi
}

prepare_to_overwrite() {
    local real
    [[ $manner != create ]] || fail "$place" 'File exists'
    [[ ! -d $place ]] || fail "$place" 'Is a directory'
    [[ -e $place ]] || fail "$place" 'It is a link that leads nowhere'
    [[ -f $place ]] || fail "$place" 'It is not a regular file'
    [[ -w $place ]] || fail "$place" 'Permission denied'
    if [[ -L $place && $can_move ]]; then
        real=$(readlink -f "$place" && echo .) || exit
        locate_apart "${real%$'\n.'}"
    fi
}

# $3 is its target.
plan_link() {
    [[ $can_move ]] || return 0
    locate "$1" "$2"
    ! is_taken || [[ ! -d $place || -L $place ]] || clear_place 'Is a directory'
    reserve
    link_drafts+=("$draft") link_targets+=("$3")
}

# Reads the `kind` and the `size` of the next piece. An empty one ends a file.
read_head() {
    read -rN 10 text || exit
    kind=${text:0:1} size=$((10#${text:1}))
    ((size))
}

read_piece() {
    read_head && read -rN "$size" text || exit
}

write_file() {
    while read_head; do
        case $kind in
        r) dd bs="$size" count=1 iflag=fullblock status=none ;;
        e) read -rN "$size" text && printf %b "$text" ;;
        b) read -rN "$size" text && printf %s "$text" | base64 -d ;;
        esac || return
    done
}

write_drafts() {
    local draft index
    umask 077
    in_batches folder_drafts mkdir || exit
    for draft in "${file_drafts[@]}"; do
        write_file >"$draft" || exit
    done
    for index in "${!link_drafts[@]}"; do
        ln -s -- "${link_targets[index]}" "${link_drafts[index]}" || exit
    done
}

# Without sha256sum the client reads the drafts back, and sends one more piece if they are right.
verify_drafts() {
    local digest
    read_piece
    if has sha256sum; then
        digest=$(in_batches file_drafts cat | sha256sum) || exit
        [[ $digest == "$text"* ]] || fail "$root" 'It was damaged on the way'
    else
        in_batches file_drafts cat && end_part || exit
        read_piece
    fi
}

# A file that is overwritten keeps its mode, and its owner where we may set that.
keep_modes_and_owners() {
    local facts mode owner list index=0
    facts=$(in_batches kept_places stat -Lc '%a %u_%g') || exit
    while read -r mode owner; do
        group files "$mode" "${kept_drafts[index]}"
        [[ $owner == "${EUID}_${GROUPS[0]}" ]] || group owned "$owner" "${kept_drafts[index]}"
        ((++index))
    done <<<"$facts"
    for list in "${!owned_@}"; do
        owner=${list#owned_}
        in_batches "$list" chown "${owner/_/:}" 2>/dev/null
    done
}

move_into() {
    mv -f "${@:2}" "$1/"
}

move_drafts() {
    local list number finished
    ((!${#kept_places[@]})) || keep_modes_and_owners
    for list in "${!files_@}"; do
        in_batches "$list" chmod "${list#files_}" || exit
    done
    in_batches obstacles rm -rf || exit
    for number in "${receiving[@]}"; do
        finished=("${drafts[number]}"/*)
        in_batches finished move_into "${places[number]}" || exit
    done
    # Last, since a folder that is read-only can't be moved.
    for list in "${!folders_@}"; do
        in_batches "$list" chmod "${list#folders_}" || exit
    done
}

# A short text costs no fork. `read` succeeds only if it meets a NUL or its limit.
print_draft() {
    if IFS='' read -rd '' -n 65536 text <"$1" || [[ ! $text ]]; then cat "$1"; else printf %s "$text"; fi
}

# With no mv or chmod, files are written over, and the umask gives new ones what it can of their mode.
copy_drafts() {
    local index mode
    in_batches obstacles rm -rf || exit
    for index in "${!folder_places[@]}"; do
        printf -v mode %o $((8#${folder_modes[index]} | 8#700))
        mkdir -m "$mode" "${folder_places[index]}" || exit
    done
    for index in "${!file_places[@]}"; do
        mode=${file_modes[index]}
        [[ $mode == kept ]] || { printf -v mode %o $((~8#$mode & 8#777)) && umask "$mode"; }
        print_draft "${file_drafts[index]}" >"${file_places[index]}" || exit
    done
}

# Caches such as Python's know a file by its size and its second, so a file of the same size needs a later one.
# $1 is when writing began. A time that lies far ahead was not set here.
outdate_lookalikes() {
    local index second
    for ((index = 0; index < ${#lookalikes[@]}; index += 2)); do
        second=${lookalikes[index + 1]}
        if ((second >= $1 && second < $1 + 60)); then group dated $((second + 1)) "${lookalikes[index]}"; fi
    done
    for second in "${!dated_@}"; do
        in_batches "$second" touch -cd "@${second#dated_}" 2>/dev/null
    done
}

take_tree() {
    local text kind size parent place draft began spare=10000000
    local places=() drafts=() states=() receiving=() obstacles=() unwanted=() lookalikes=()
    local folder_drafts=() folder_places=() folder_modes=() link_drafts=() link_targets=()
    local file_drafts=() file_places=() file_modes=() kept_drafts=() kept_places=()
    read_piece && eval "$text"
    printf -v began '%(%s)T' -1
    write_drafts
    verify_drafts
    if [[ $can_move ]]; then move_drafts; else copy_drafts; fi
    outdate_lookalikes "$began"
    in_batches unwanted rm -rf
}

# Takes a tree for the path $1, in the manner $2. In a folder there, it gets the name $3, if any.
# $4 says that the tree is one file.
receive() {
    local root=$1 manner=$2 mask can_move='' packing
    printf p
    introduce
    if [[ $3 && (-d $root || ($4 && $root == */)) ]]; then
        root+=/$3
        printf inside
    fi
    end_part
    while [[ $root == ?*/ ]]; do root=${root%/}; done
    [[ -d ${root%/*}/ ]] || mkdir -p "${root%/*}" || exit
    ! has mv chmod stat readlink ln || can_move=yes
    mask=$(umask)
    start_janitor
    read -rN 1 packing
    if [[ $packing == z ]]; then take_tree < <(exec gzip -dc 4>&-); else take_tree; fi
}
