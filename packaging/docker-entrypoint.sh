#!/usr/bin/env bash
# The image's entry point. It adds the module to a server's arguments, and then executes the
# official image's entry point.
set -euo pipefail

module=${SIGN_MODULE:-/usr/local/lib/redis-sign/libredis_sign.so}

exec_base_entrypoint() { exec docker-entrypoint.sh "$@"; }

# Succeeds if the configuration on stdin, or a file that it includes, loads the module.
# A duplicate loadmodule directive aborts the server, and CONFIG REWRITE adds one to the file.
config_loads_module() {
    local name value file
    while IFS=$' \t\r' read -r name value || [[ $name ]]; do
        value=${value#[\"\']}
        value=${value%[\"\']}
        case ${name,,} in
        loadmodule) if [[ $value == *libredis_sign* ]]; then return 0; fi ;;
        # The server changes directory immediately, so a later include is relative to it.
        dir) cd "$value" 2>/dev/null || true ;;
        include)
            while IFS= read -r file; do
                if [[ -f $file && -r $file ]] && config_loads_module <"$file"; then return 0; fi
            done < <(compgen -G "$value")
            ;;
        esac
    done
    return 1
}

# Prints a server's options as the equivalent configuration lines.
format_options_as_config() {
    local argument
    for argument; do
        if [[ $argument == --* ]]; then printf '\n%s' "${argument#--}"; else printf ' %s' "$argument"; fi
    done
}

if [[ ${1-} == -* || ${1-} == *.conf ]]; then set -- redis-server "$@"; fi
[[ /${1-} == */redis-server && " $* " != *" --sentinel "* ]] || exec_base_entrypoint "$@"
case ${2-} in -v | --version | -h | --help | --test-memory | --check-system) exec_base_entrypoint "$@" ;; esac

# A config file must stay first, and the `-` for stdin first or last.
leading_arguments=("$1")
shift
config=
if [[ $# -gt 0 && $1 != -* ]]; then config="include $1"; fi
if [[ ${1-} == - || ${*: -1} == - ]]; then
    input=$(cat)
    exec <<<"$input"
    config+=$'\n'$input
fi
if [[ $# -gt 0 && $1 != -?* ]]; then
    leading_arguments+=("$1")
    shift
fi

(config_loads_module <<<"$config$(format_options_as_config "$@")") || leading_arguments+=(--loadmodule "$module")
exec_base_entrypoint "${leading_arguments[@]}" "$@"
