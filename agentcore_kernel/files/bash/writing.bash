# The chore that takes a tree. sending.py writes its input: a plan, the files' bytes, and their digest.
#
# An entry's *place* is where it goes. It is first written as a *draft*, in a hidden folder beside the
# place, or within the draft of a new folder. When all are verified, placing.bash takes over.
# The plan is calls of plan_folder, plan_files and plan_link. Each names its folder by a number; 0 is the root.

# Makes the existing folder $2 number $1. If it is read-only, files in it can still be written over.
adopt() {
    local home=${2%/}
    places[$1]=$home states[$1]=existing
    [[ -w $home/ ]] || home=/tmp is_closed[$1]=yes
    drafts[$1]=$home/.agentcore-${boundary:0:12}-$1
}

# Sets `parent` and `place` for the name $2 in folder $1. With no name, it is the root.
locate() {
    if [[ $2 ]]; then parent=$1 place=${places[$1]}/$2; else locate_apart "$root"; fi
}

locate_apart() {
    parent=$((spare++)) place=$1
    adopt "$parent" "${1%/*}"
}

# Sets `draft` for `place`. $1 is not empty if a file there is to be replaced by a file.
reserve() {
    [[ $1 || ! ${is_closed[parent]} ]] || fail "$place" 'Permission denied'
    draft=${drafts[parent]}/${place##*/}
    if [[ ${states[parent]} == existing ]]; then
        states[parent]=receiving receiving+=("$parent") folder_drafts+=("${drafts[parent]}")
        hidden+=("${drafts[parent]}")
    fi
}

is_taken() {
    [[ ${states[parent]} != new && (-e $place || -L $place) ]]
}

# Something of another kind has the place. `sync` has seen to that.
refuse_place() {
    [[ $manner == mirror ]] || fail "$place" "$1"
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
    if is_taken && [[ -d $place && (! $2 || $follows_links || ! -L $place) ]]; then
        [[ $place != */.git ]] || fail "$place" 'Two repositories are never merged: File exists'
        adopt "$4" "$place"
    else
        ! is_taken || refuse_place 'Not a directory'
        reserve
        printf -v mode %o $((8#$3 & ~mask))
        places[$4]=$place drafts[$4]=$draft states[$4]=new
        folder_drafts+=("$draft") folder_places+=("$place") folder_modes+=("$mode")
        group folders "$mode" "$place"
    fi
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
    local index=${#file_drafts[@]} is_replacing=''
    locate "$1" "$2"
    if [[ $manner == mirror ]]; then
        [[ ! -f $place || -L $place ]] || is_replacing=yes
    elif is_taken; then
        prepare_to_overwrite && is_replacing=yes
    fi
    reserve "$is_replacing"
    file_drafts+=("$draft") file_places+=("$place") file_modes+=("$3")
    [[ ! ${is_closed[parent]} ]] || in_place[index]=$index
    [[ $manner != create ]] || expected[$place]=free
    if [[ $is_replacing ]]; then replacing+=("$index") replaced+=("$place"); else group files "$3" "$draft"; fi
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
    ! is_taken || [[ ! -d $place || -L $place ]] || refuse_place 'Is a directory'
    reserve
    link_drafts+=("$draft") link_places+=("$place") link_targets+=("$3")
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
        c) read -rN "$size" text && eval "copy_file $text" ;;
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

# Without sha256sum the client reads the drafts back. Files that were copied within the VM have no digest.
verify_drafts() {
    local digest
    read_piece
    if [[ $kind != d ]]; then
        return
    elif ! has sha256sum; then
        in_batches file_drafts cat && end_part
        return
    elif ((${#file_drafts[@]} == 1)); then
        digest=$(sha256sum "${file_drafts[0]}") || exit
    else
        digest=$(in_batches file_drafts cat | sha256sum) || exit
    fi
    [[ ${digest#\\} == "$text"* ]] || fail "$root" 'It was damaged on the way'
}

# The janitor has a process group of its own. So if we are killed, it still finishes, and removes the drafts.
start_janitor() {
    exec 4>&1
    set -m
    coproc janitor_pipes { serve_as_janitor >&4; }
    set +m
    janitor=$!
}

take_tree() {
    local text kind size
    read_piece && eval "$text"
    start_janitor
    write_drafts
    verify_drafts
    [[ ! $is_guarded ]] || check_expectations
    # The client's word that all it has read back is right.
    has sha256sum || read_piece
    echo go >&"${janitor_pipes[1]}"
    wait "$janitor" 2>/dev/null && return
    (($? < 128)) || fail "$root" 'What moved the files into place was killed, so only some may have changed'
    exit 1
}

# Lists in `made` the folders above the root that are missing, the deepest first, and makes them.
make_parents() {
    local folder=${root%/*}
    until exists "$folder/" || exists "$folder"; do made+=("$folder") folder=${folder%/*}; done
    ((!${#made[@]})) || mkdir -p "${root%/*}" || exit
}

# Takes a tree for the path $1, in the manner $2. In a folder there, it gets the name $3, if any.
# $4 says that the tree is one file, and $5 that it is large. The client is told which of $6... are there.
receive() {
    local path taken=() packing
    root=$1 manner=$2 spare=10000000 mask=$((8#$__ack_umask))
    declare -gA expected=()
    printf -v began '%(%s)T' -1
    find_abilities "$5"
    [[ $manner != mirror ]] || mask=0
    [[ ! $3 || ! (-d $root || ($4 && $root == */)) ]] || root+=/$3 taken=('')
    while [[ $root == ?*/ ]]; do root=${root%/}; done
    for path in "${@:6}"; do
        ! exists "$root/$path" || taken+=("$path")
    done
    # With the packing, in one short write, since each costs the helper a fork and a long one several.
    print_words "p$abilities" "${taken[@]}"
    ! has mv chmod stat readlink ln || can_move=yes
    make_parents
    read -rN 1 packing
    if [[ $packing == z ]]; then take_tree < <(exec gzip -dc); else take_tree; fi
}
