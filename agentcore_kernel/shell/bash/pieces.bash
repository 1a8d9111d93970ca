# Making a script of a cell's next piece, from the commands that splitting.bash has found.
#
# After an expansion error such as ${name:?}, an interactive bash goes on with the next line. So we
# make the commands one group, all of which such an error ends. But a group is parsed all at once,
# and a line may change how the next is parsed, as `alias` does. So each later command has a guard,
# which leaves the group if the shell's settings have changed. The rest of the cell is then the next
# piece. In outline:
#
#   { PRELUDE; { first command
#   }; case SETTINGS in same) { second command
#   };; *) LEAVE;; esac; LEAVE; }
#
# Each command stays on its own line, and nothing of ours may change $?, $_ or PIPESTATUS, show in a trace
# or call a DEBUG trap. Any command would, so between the user's we use only two things: `case`, and the
# expansions in a group's redirection. Those are made before the group runs, and 2>&2 changes nothing.
#
# __ack_quiet is above 0 while our own commands run, which keeps the user's DEBUG trap off them.
# __ack_same is a table whose one key is the settings as the piece began.
# shellcheck disable=SC2016

# Sets __ack_script.
__ack_compose() {
    builtin local __ack_from=0 __ack_to __ack_command __ack_leaving __ack_guard=''
    builtin local '__ack_settings=x${!BASH_ALIASES[*]}${BASH_ALIASES[*]}$BASHOPTS$SHELLOPTS${__ack_traps[DEBUG]+x}${*-}'
    if ((__ack_ends == 0)); then
        __ack_script='{ \__ack_enter; } >/dev/null 2>&1'
        builtin return
    fi
    __ack_spell_prelude
    for __ack_to in "${__ack_ends[@]}"; do
        if ((__ack_to - __ack_from == ${#__ack_lines[@]})); then
            __ack_command=$__ack_text$'\n'
        elif ((__ack_to == __ack_from + 1)); then
            __ack_command=${__ack_lines[__ack_from]}
        else
            builtin printf -v __ack_command %s "${__ack_lines[@]:__ack_from:__ack_to-__ack_from}"
        fi
        # The last line may end in a backslash.
        ((__ack_to < ${#__ack_lines[@]})) || __ack_command+=$'\n'
        if ((__ack_from == 0)); then
            __ack_script+="{ $__ack_command"'} 2>&"$((__ack_quiet[0] = 0, 2))"; '
        else
            [[ $__ack_guard ]] || __ack_spell_guard
            __ack_spell_leaving "$__ack_from"
            __ack_script+='{ case ${__ack_quiet-} in 0) { '"$__ack_command"'};; '
            __ack_script+="*) $__ack_leaving;; esac; } $__ack_guard; "
        fi
        __ack_from=$__ack_to
    done
    # Bash would echo a command as it parses it, but we turn the option on after that.
    [[ $__ack_flags != *v* ]] || builtin printf %s "${__ack_lines[@]:0:__ack_from}" >&47
    while ((__ack_from < ${#__ack_lines[@]})) && __ack_is_blank "${__ack_lines[__ack_from]}"; do ((++__ack_from)); done
    __ack_spell_leaving "$__ack_from"
    __ack_script+="{ $__ack_leaving; }"' 2>/dev/null 2>&"$((++__ack_quiet[0], 2))"; }'
}

# Starts the script on the line where the piece starts in the cell, with what the last piece left.
__ack_spell_prelude() {
    builtin printf -v __ack_script '%*s' "$((__ack_line < 10000 ? __ack_line : 10000))" ''
    __ack_script="${__ack_script// /$'\n'}{ { \\__ack_enter || \\builtin return; __ack_same[$__ack_settings]=2; "
    __ack_spell_status "${__ack_last[@]:1}"
    __ack_script+='; } >/dev/null 2>&1; '
}

# Adds commands that set $? to $1, $_ to $2 and PIPESTATUS to the rest.
__ack_spell_status() {
    builtin local __ack_stage __ack_pipeline='' __ack_outcome=0
    for __ack_stage in "${@:3}"; do
        __ack_pipeline+="${__ack_pipeline:+ | }\\__ack_return $__ack_stage"
        [[ $__ack_stage == 0 && -o pipefail ]] || __ack_outcome=$__ack_stage
    done
    (($# > 3 && __ack_outcome == $1)) || __ack_pipeline="\\__ack_return $1 ${2@Q}"
    # The last part never runs. It makes the failure no error.
    (($1 == 0)) || __ack_pipeline+=' && \builtin :'
    __ack_script+="\\builtin : ${2@Q}; $__ack_pipeline"
}

# Sets __ack_guard to a redirection. While the settings are the same, it reads 2>&2, and has any new job
# listed. Otherwise it raises __ack_quiet, on which the `case` leaves, and reads 2>&- to hide any trace of
# that. ${$:0:0*(SUM)} works SUM out, and expands to nothing.
__ack_spell_guard() {
    builtin local '__ack_raise_quiet=${$:0:0*(++__ack_quiet[0])}'
    # Job 0 counts as listed. A CHLD handler would take the listing for a job's end.
    builtin local '__ack_job=__ack_quiet${__ack_traps[CHLD]:+ + 1} ? 0 : ${!:-0}'
    builtin local '__ack_list=$(__ack_ended[0]=$?; \__ack_load && \__ack_list_jobs; \builtin exit "$__ack_ended")'
    builtin local '__ack_list_if_new=${$:0:0*(0${__ack_listed['"$__ack_job]-$__ack_list})}"
    __ack_guard='2>&"${__ack_same['"$__ack_settings]-$__ack_raise_quiet-}$__ack_list_if_new\""
}

# Sets __ack_leaving to commands that end the piece after $1 of its lines.
__ack_spell_leaving() {
    builtin local "__ack_next=$(($1 < ${#__ack_lines[@]} ? __ack_line + $1 : 0))" '__ack_count=\j'
    __ack_leaving="__ack_last=($__ack_next"' "$?" "$_" ${PIPESTATUS[@]+"${PIPESTATUS[@]}"}); '
    if ((__ack_next)); then
        # The next piece reads from where this one did.
        __ack_leaving+='\command exec 49<&0 || \command exec 49</dev/null; '
    elif [[ $__ack_mode != g ]]; then
        # The result leaves before we tidy up, unless a job or a logger may have more to say.
        __ack_leaving+='__ack_count[0]=\\j; [[ ! -t 1 || ${!:-}:${__ack_count@P} != '"${!:-}:${__ack_count@P} ]] || "
        __ack_leaving+="\\builtin printf '\\e]7770;$__ack_token;end;$__ack_ticket;%d;%s\\a'"
        __ack_leaving+=' "${__ack_last[1]}" "${PWD+${PWD//[[:cntrl:]]/?}}" >&47 || \builtin :; '
    fi
    __ack_leaving+='\builtin return 0'
}
