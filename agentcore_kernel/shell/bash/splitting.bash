# Finding where each of a cell's commands ends. Only bash's own parser can say, and it runs none of them.
# shellcheck disable=SC2016

# Takes what is left of the cell. Sets __ack_lines, each with its line end, and __ack_ends, the number of
# the last line of each command in the next piece. Fails, and says why, if the cell has a syntax error.
__ack_split() {
    __ack_watch=''
    if ((__ack_last)); then
        builtin mapfile -s "$((__ack_last - __ack_line))" __ack_lines <&44
        builtin printf -v __ack_code %s "${__ack_lines[@]}"
        __ack_line=$__ack_last __ack_code=${__ack_code%$'\n'}
    fi
    __ack_text=$__ack_code __ack_code=''
    # This alias breaks the syntax only where `exec` is a command.
    [[ $__ack_text != *exec[[:blank:]]* ]] || (builtin alias 'exec=)' && __ack_parses) 2>/dev/null || __ack_watch='exec'
    if __ack_is_one_line && __ack_parses_as_one 2>/dev/null; then
        __ack_lines=("${__ack_text%$'\n'}"$'\n') __ack_ends=(1)
        builtin return
    fi
    __ack_hold "$__ack_text"
    builtin mapfile __ack_lines <&45
    __ack_note_forks
    builtin eval "__ack_ends=($(__ack_print_ends 2>/dev/null))"
    __ack_count_children
    if ((${#__ack_ends[@]} == 0)); then
        (__ack_parses_as_is) 2>/dev/null || (__ack_explain_syntax) || builtin return
        # It has a here-document with no end, as bash will say.
        __ack_ends=("${#__ack_lines[@]}") __ack_kind=$__ack_mode
    fi
    # Only a cell with more than one command can have a next piece.
    ((__ack_ends >= ${#__ack_lines[@]})) || { __ack_hold "$__ack_text" && exec 44<&45; }
    builtin return 0
}

__ack_is_blank() {
    [[ $1 != *[![:space:]]* || ${1%%[![:space:]#]*} == *'#'* ]]
}

# One line needs no splitting, and so no fork. A here-document would need more lines.
__ack_is_one_line() {
    [[ $__ack_text != *$'\n'?* && ${__ack_text//<<</} != *'<<'* ]] && ! __ack_is_blank "$__ack_text"
}

# Bash parses a whole line before it runs the first command on it. Only 5.0 can't go on from an error here.
__ack_parses_as_one() {
    [[ $BASH_VERSION != 5.0* ]] || builtin return 1
    builtin eval "\\builtin return 0; $__ack_text"
    # After an error inside [[, bash 5.2 misreads whatever comes next, so that is this.
    builtin eval ';'
    builtin return 1
}

# The functions from here on are for a subshell, which a syntax error may end.

# Whether all of __ack_text parses. After `break`, bash parses on, and runs nothing.
# shellcheck disable=SC2043
__ack_parses_as_is() {
    for __ack_once in 1; do builtin eval $'\\builtin break\n'"$__ack_text"; done
}

# The same, for a cell that may turn extglob on before it needs that.
__ack_parses() {
    builtin local "__ack_options=$BASHOPTS"
    builtin shopt -s extglob
    __ack_parses_as_is || builtin return
    [[ $__ack_options == *extglob* ]] || builtin shopt -u extglob
}

# Prints nothing for a syntax error, and 0 if there is no command.
__ack_print_ends() {
    builtin local __ack_at=0 __ack_commands=0 __ack_length
    while ((__ack_at < ${#__ack_lines[@]})); do
        if __ack_is_blank "${__ack_lines[__ack_at]}"; then
            ((++__ack_at))
            builtin continue
        fi
        __ack_measure_next || builtin return
        ((__ack_at += __ack_length))
        # The first piece checks the whole cell, unless its first command was all of it.
        ((__ack_commands++ || __ack_line || __ack_at >= ${#__ack_lines[@]})) || __ack_parses || builtin return
        builtin printf '%d ' "$__ack_at"
        # Bash recurses for each command of a group. And a guard must not be traced.
        [[ $__ack_commands != 2000 && $__ack_flags != *[vx]* && ! ${__ack_traps[DEBUG]-} ]] || builtin return
    done
    ((__ack_commands)) || builtin printf 0
}

# Sets __ack_length to the number of lines in the command at __ack_at. It tries few lines before many.
__ack_measure_next() {
    builtin local "__ack_left=$((${#__ack_lines[@]} - __ack_at))" __ack_count __ack_part
    # A command that is cut short may end this subshell. The next piece then has it first, and takes it whole.
    for ((__ack_count = __ack_commands ? 2 : __ack_left; ; __ack_count *= 30)); do
        if ((__ack_at == 0)); then
            __ack_part=$__ack_text
        elif ((__ack_count == 2)); then
            # A slice takes as long as the whole array does.
            __ack_part=${__ack_lines[__ack_at]}${__ack_lines[__ack_at + 1]-}
        else
            builtin printf -v __ack_part %s "${__ack_lines[@]:__ack_at:__ack_count}"
        fi
        __ack_measure
        ((__ack_count < __ack_left && (__ack_length == 0 || __ack_length > __ack_count))) || builtin break
    done
    # A last line that ends in a backslash takes in one.
    ((__ack_length > 0 && __ack_length <= __ack_left + 1 && (__ack_length -= __ack_length > __ack_left, 1)))
}

# Sets __ack_length to the number of lines in the first command of __ack_part, or to 0 for a syntax error.
# A `return` before that command keeps it from running. In a group's redirection, LINENO is the line that
# the parser has reached, which by then is the command's last. 2>&2 changes nothing.
__ack_measure() {
    builtin local '__ack_start={ \builtin :; } 2>&"$((__ack_top = LINENO, 2))"'
    builtin local '__ack_stop={ \builtin return 0; } 2>&"$((__ack_length = LINENO - __ack_top, 2))"'
    __ack_length=0
    # A here-document with no end in the part takes in the blank lines too.
    builtin eval "$__ack_start"$'\n'"$__ack_stop; $__ack_part"$'\n\n\n\n'
}

# Another bash gets the line numbers right, but knows no aliases.
__ack_explain_syntax() {
    builtin local __ack_blanks __ack_switch=-O
    [[ $BASHOPTS == *extglob* ]] || ! (__ack_parses) 2>/dev/null || __ack_switch=+O
    builtin printf -v __ack_blanks '%*s' "$__ack_line" ''
    builtin printf '%s\n' "${__ack_blanks// /$'\n'}$__ack_text" | (exec -a bash "$BASH" -n "$__ack_switch" extglob) &&
        __ack_parses_as_is
    builtin return 2
}
