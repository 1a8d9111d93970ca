# Making a script of a cell.
#
# After an expansion error such as ${name:?}, an interactive bash goes on with the next line. So we
# make the cell's commands one group. But a group is parsed all at once, and a line may change how
# the next is parsed, as `alias` does. So each later command has a guard, which leaves the group if
# the shell's settings have changed. The rest of the cell is then the next piece. In outline:
#
#   { PRELUDE; { first command
#   }; case SETTINGS in same) { second command
#   };; *) LEAVE;; esac; LEAVE; }
#
# A `case` leaves $?, $_ and PIPESTATUS alone, and each command stays on its own line.
# Only bash's own parser says where a command ends. The cell's lines are in __ack_lines.
# shellcheck disable=SC2016

# Prints the script for the next piece. Run it in a subshell, which a syntax error may end.
__ack_compose() {
    IFS=$'\n' __ack_at=0 __ack_commands=0 __ack_watch=''
    __ack_settings='x${!BASH_ALIASES[*]}${BASH_ALIASES[*]}$BASHOPTS$SHELLOPTS${__ack_traps[DEBUG]+x}${!:-}${*-}'
    # This alias breaks the syntax only where `exec` is a command. So most cells need one check.
    if ! __ack_check_syntax 'exec=)' 2>/dev/null; then
        ((__ack_line)) || __ack_check_syntax 2>/dev/null || __ack_refuse_syntax
        __ack_watch='exec'
    fi
    exec 2>/dev/null
    __ack_print_prelude
    builtin trap __ack_print_epilogue EXIT
    while ((__ack_at < ${#__ack_lines[@]})); do
        if [[ ${__ack_lines[__ack_at]} =~ ^[[:blank:]]*(#|$) ]]; then
            builtin printf '%s\n' "${__ack_lines[__ack_at++]}"
        else
            __ack_find_command && __ack_print_command || builtin exit 0
        fi
    done
}

# The `break` lets bash parse all the lines and run none. $1 is an alias to parse them with.
# shellcheck disable=SC2043
__ack_check_syntax() (
    (($# == 0)) || builtin alias "$1"
    builtin shopt -s extglob
    for __ack_once in 1; do builtin eval $'\\builtin break\n'"${__ack_lines[*]}"; done
)

# Another bash gets the line numbers right, but knows no aliases.
__ack_refuse_syntax() {
    builtin printf '%s\n' "${__ack_lines[*]}" | (exec -a bash "$BASH" -nO extglob) && __ack_check_syntax
    builtin exit 2
}

# Sets __ack_text to the next $1 lines. A slice takes as long as the whole array does.
__ack_take() {
    case $1 in
    1) __ack_text=${__ack_lines[__ack_at]} ;;
    2) __ack_text=${__ack_lines[__ack_at]}$'\n'${__ack_lines[__ack_at + 1]} ;;
    *) __ack_text="${__ack_lines[*]:__ack_at:$1}" ;;
    esac
}

# Sets __ack_length to the number of lines in the first command of __ack_text, without running it.
__ack_measure() {
    __ack_length=0
    builtin eval $'{ \\builtin :; } 2>&"$((__ack_top = LINENO, 2))"
        { \\builtin return 0; } 2>&"$((__ack_length = LINENO - __ack_top, 2))"; '"$__ack_text"
}

# Sets __ack_length for the next command. Fails if that is for the next piece.
__ack_find_command() {
    builtin local "__ack_left=$((${#__ack_lines[@]} - __ack_at))" __ack_count=2
    if ((__ack_commands == 0)); then
        # Cut short, a command may end this subshell.
        __ack_count=$__ack_left
    elif [[ $__ack_commands == 2000 || $__ack_flags == *[vx]* || ${__ack_traps[DEBUG]-} ]]; then
        # Bash recurses for each command of a group. And a guard must not be traced.
        builtin return 1
    fi
    for (( ; __ack_count < __ack_left; __ack_count *= 30)); do
        __ack_take "$__ack_count" && __ack_measure
        # A here-document that reaches the end may go on.
        ((__ack_length == 0 || __ack_length >= __ack_count)) || builtin return 0
    done
    __ack_take "$__ack_left" && __ack_measure && ((__ack_length > 0))
}

# The redirections set __ack_quiet. They read 2>&2, or 2>&- to hide the trace of our leaving.
__ack_print_command() {
    __ack_take "$__ack_length"
    # The last line may end in a backslash.
    ((__ack_at + __ack_length < ${#__ack_lines[@]})) || __ack_text+=$'\n'
    if ((__ack_commands++ == 0)); then
        builtin printf '{ %s\n} 2>&"$((__ack_quiet[0] = 0, 2))"; ' "$__ack_text"
    else
        builtin printf '{ case ${__ack_quiet-} in 0) { %s\n};; *) ' "$__ack_text"
        __ack_print_leaving "$((__ack_line + __ack_at))" '$?'
        builtin printf ';; esac; } 2>&"${__ack_same[%s]-${$:0:0*++__ack_quiet[0]}-}"; ' "$__ack_settings"
    fi
    __ack_at=$((__ack_at + __ack_length))
}

# $1 is the line to go on from, or 0. $2 is the status.
__ack_print_leaving() {
    builtin printf '__ack_last=(%d "%s" "$_" "${PIPESTATUS[@]}"); \\__ack_keep_input; \\builtin return 0' "$1" "$2"
}

__ack_print_prelude() {
    builtin printf -v __ack_blanks '%*s' "$((__ack_line < 10000 ? __ack_line : 10000))" ''
    builtin printf '%s{ { \\__ack_enter %s || \\builtin return; __ack_same[%s]=2; ' \
        "${__ack_blanks// /$'\n'}" "$__ack_watch" "$__ack_settings"
    __ack_print_reenactment "${__ack_last[@]:1}"
    builtin printf '; } >/dev/null 2>&1; '
}

# Prints commands that set $? to $1, $_ to $2 and PIPESTATUS to the rest.
__ack_print_reenactment() {
    builtin local __ack_stage __ack_pipeline='' __ack_outcome=0
    for __ack_stage in "${@:3}"; do
        __ack_pipeline+="${__ack_pipeline:+ | }\\__ack_return $__ack_stage"
        [[ $__ack_stage == 0 && -o pipefail ]] || __ack_outcome=$__ack_stage
    done
    (($# > 3 && __ack_outcome == $1)) || __ack_pipeline="\\__ack_return $1 ${2@Q}"
    # The last part never runs. It makes the failure no error.
    (($1 == 0)) || __ack_pipeline+=' && \builtin :'
    builtin printf '\\builtin : %s; %s' "${2@Q}" "$__ack_pipeline"
}

__ack_print_epilogue() {
    builtin local '__ack_status=$?'
    if ((__ack_commands)); then
        # Bash would echo a command as it parses it, but we turn the option on after that.
        [[ $__ack_flags != *v* ]] || builtin printf '%s\n' "${__ack_lines[*]:0:__ack_at}" >&47
    elif ((__ack_at < ${#__ack_lines[@]})); then
        # Bash will say what is wrong with it.
        __ack_length=$((${#__ack_lines[@]} - __ack_at))
        __ack_print_command
    else
        __ack_status=0
    fi
    builtin printf '{ '
    __ack_print_leaving "$((__ack_at < ${#__ack_lines[@]} ? __ack_line + __ack_at : 0))" "$__ack_status"
    builtin printf '; } 2>/dev/null 2>&"$((++__ack_quiet[0], 2))"; }'
    builtin exit 0
}
