# The last step of writing.bash: verified drafts take their places, and what is unwanted goes.
#
# A draft is renamed if it can be. It is written over its place instead if the file has other links or an
# owner that we can't give, if its folder is read-only, or if the VM or the mount has no rename or chmod.

# Fails if the place $1 is no longer as `expected`. guarding.bash knows what may be expected to be there.
confirm() {
    case ${expected[$1]} in
    '') ;;
    free) ! exists "$1" || fail "$1" 'File exists' ;;
    absent) ! exists "$1" || fail "$1" 'It changed meanwhile' ;;
    *) confirm_present "$1" ;;
    esac
}

# A file that is replaced keeps its links and its owner, and also its mode unless this is a sync.
study_replaced() {
    local facts fact index position=0 list owner first
    local -A firsts=()
    if ((${#replaced[@]} == 1)); then
        facts=$(stat -Lc '%a:%u_%g:%h_%d_%i' "${replaced[0]}")
    else
        facts=$(in_batches replaced stat -Lc '%a:%u_%g:%h_%d_%i')
    fi || exit
    for fact in $facts; do
        index=${replacing[position++]} owner=${fact#*:} owner=${owner%:*}
        [[ $manner == mirror ]] || file_modes[index]=${fact%%:*}
        group files "${file_modes[index]}" "${file_drafts[index]}"
        if [[ ! -w ${file_places[index]} ]]; then
            # Only a rename can replace it.
            continue
        elif [[ ${fact##*:} != 1_* ]]; then
            # Two names of one file can't get different bytes.
            first=${firsts[${fact##*:}]:=${file_drafts[index]}}
            if [[ $first == "${file_drafts[index]}" || $(base64 <"$first") == "$(base64 <"${file_drafts[index]}")" ]]; then
                in_place[index]=$index
            else
                # Writing the first will change this one too, so it can't be confirmed after that.
                confirm "${file_places[index]}" && expected[${file_places[index]}]=''
            fi
        elif [[ $owner != "${EUID}_${GROUPS[0]}" ]]; then
            group owned "$owner" "${file_drafts[index]}" && group owners "$owner" "$index"
        fi
    done
    for list in "${!owned_@}"; do
        owner=${list#owned_} position="owners_${owner}[@]"
        in_batches "$list" chown "${owner/_/:}" 2>/dev/null || for index in "${!position}"; do in_place[index]=$index; done
    done
}

set_modes() {
    local list
    eval "set -- \"\${!$1_@}\""
    for list; do
        in_batches "$list" chmod "${list#*_}" 2>/dev/null || return
    done
}

# A short text costs no fork. `read` succeeds only if it meets a NUL or its limit.
print_file() {
    local text
    if IFS='' read -rd '' -n 65536 text <"$1" || [[ ! $text ]]; then cat "$1"; else printf %s "$text"; fi
}

# Writes the drafts numbered $@ over their places. What was there is kept, for `take_back`.
write_over() {
    local index mode place
    # All first, since two may be names of one file.
    for index; do confirm "${file_places[index]}"; done
    for index; do
        place=${file_places[index]}
        if [[ -e $place ]]; then
            [[ -d $olds ]] || mkdir "$olds" || exit
            print_file "$place" >"$olds/$index" || exit
        fi
        printf -v mode %o $((~8#${file_modes[index]} & 8#777)) && umask "$mode"
        { written+=("$index") && print_file "${file_drafts[index]}"; } >"$place" || exit
        umask 077
    done
}

take_back() {
    local index place
    # The old bytes may need the drafts' room.
    in_batches hidden rm -rf
    for index in "${written[@]}"; do
        place=${file_places[index]}
        if [[ ! -e $olds/$index ]]; then
            rm -f "$place"
        elif ! print_file "$olds/$index" >"$place"; then
            changed+=("$place") && keeps_olds=yes
        fi
    done
}

# Just before the places $@ change. guarding.bash holds on to what is there, and looks again afterwards.
confirm_all() {
    local place
    ((!${#expected[@]})) || for place; do
        [[ ! $is_guarded ]] || hold "$place"
        confirm "$place"
    done
}

remove_files() {
    local path
    confirm_all "$@"
    rm -f "$@"
    for path; do
        exists "$path" || changed+=("$path")
    done
    review_held
    for path; do
        ! exists "$path" && expected[$path]=absent || exit
    done
}

# A folder stays if something has come into it.
remove_unwanted() {
    local path
    in_batches unwanted_files remove_files
    for path in "${unwanted_folders[@]}"; do
        confirm "$path"
        if remove_if_empty "$path" 2>/dev/null; then changed+=("$path") expected[$path]=absent; else stayed+=("$path"); fi
    done
}

# Renames the drafts $2... into folder $1.
move_into() {
    local draft status=0 names=("${@:2}")
    names=("${names[@]##*/}")
    confirm_all "${names[@]/#/"$1/"}"
    mv -f "${@:2}" "$1/" 2>/dev/null || status=1
    for draft in "${@:2}"; do
        ((status)) && exists "$draft" || changed+=("$1/${draft##*/}")
    done
    [[ ! $is_guarded ]] || review_held
    return "$status"
}

move_drafts() {
    local index finished=()
    write_over "${in_place[@]}"
    for index in "${in_place[@]}"; do
        finished+=("${file_drafts[index]}")
        [[ $manner != mirror ]] || chmod "${file_modes[index]}" "${file_places[index]}" 2>/dev/null
    done
    in_batches finished rm -f || exit
    remove_unwanted
    for index in "${receiving[@]}"; do
        finished=("${drafts[index]}"/*)
        in_batches finished move_into "${places[index]}" || return
    done
}

# Whatever drafts are still there. The umask gives a new file what it can of its mode.
copy_drafts() {
    local index mode left=()
    for index in "${!folder_places[@]}"; do
        [[ -d ${folder_places[index]} ]] && continue
        printf -v mode %o $((~8#${folder_modes[index]} & 8#77)) && umask "$mode"
        mkdir "${folder_places[index]}" && made=("${folder_places[index]}" "${made[@]}") || exit
    done
    umask 077
    for index in "${!file_drafts[@]}"; do
        [[ ! -e ${file_drafts[index]} ]] || left+=("$index")
    done
    write_over "${left[@]}"
    for index in "${!link_drafts[@]}"; do
        [[ -L ${link_drafts[index]} ]] || continue
        ln -sfn -- "${link_targets[index]}" "${link_places[index]}" && changed+=("${link_places[index]}") || exit
    done
}

place_drafts() {
    [[ ! $can_move ]] || ((!${#replaced[@]})) || study_replaced
    if [[ $can_move ]] && set_modes files; then
        move_drafts || { outcome=copied && copy_drafts; }
    else
        outcome=copied
        remove_unwanted && copy_drafts
    fi
    # Last, since a folder that is read-only can't be moved.
    [[ ! $can_move ]] || set_modes folders
}

# Tells the client how it went: with a failure what was changed, and otherwise which folders stayed.
leave() {
    local status=$? folder
    trap - EXIT
    if [[ $stage == placed ]]; then
        print_words "$outcome" "${stayed[@]}"
    else
        take_back
        [[ $stage != placing ]] || print_words failed "${changed[@]}"
        for folder in "${made[@]}"; do remove_if_empty "$folder" 2>/dev/null; done
    fi
    [[ ! $is_guarded ]] || end_turn
    [[ $keeps_olds || ! -d $olds ]] || hidden+=("$olds")
    [[ $stage == placed ]] && ((${#hidden[@]} && ${#hidden[@]} < 400)) && exec rm -rf "${hidden[@]}"
    in_batches hidden rm -rf
    exit "$status"
}

serve_as_janitor() {
    olds=${hidden[0]}-old outcome=renamed
    umask 077
    # Our client may have gone.
    trap '' PIPE HUP
    trap leave EXIT
    read -r _ || exit
    stage=placing
    case $manner in
    append) append_draft ;;
    mirror) place_guarded ;;
    *) place_drafts ;;
    esac
    stage=placed
    exit 0
}
