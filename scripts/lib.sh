# shellcheck shell=bash
# Shared by the shell scripts. Source it after `set -euo pipefail`.
# It owns the EXIT trap, which stops every server started and removes $TEMP_DIRECTORY.

ROOT=$(cd "$(dirname "${BASH_SOURCE[0]}")/.." && pwd)
# setup.sh links a server here when the machine has none.
export PATH=$PATH:$ROOT/target/bin
export REDIS_SERVER=${REDIS_SERVER:-redis-server}
export REDIS_CLI=${REDIS_CLI:-redis-cli}
export SIGN_MODULE=${SIGN_MODULE:-$ROOT/target/release/libredis_sign.so}

TEMP_DIRECTORY=$(mktemp -d)
server_pids=()

remove_test_resources() {
    local pid
    for pid in "${server_pids[@]}"; do stop_server "$pid"; done
    rm -rf "$TEMP_DIRECTORY"
}
trap remove_test_resources EXIT

log_step() { printf '==> %s\n' "$*" >&2; }

exit_with_error() {
    printf 'error: %s\n' "$*" >&2
    exit 1
}

has_command() { command -v "$1" >/dev/null; }

run_as_root() {
    if ((EUID == 0)); then "$@"; else sudo "$@"; fi
}

# apt_install PACKAGE...: installs each Debian PACKAGE that is missing.
apt_install() {
    local package missing=()
    for package; do
        [[ $(dpkg-query -W -f '${db:Status-Status}' "$package" 2>/dev/null) == installed ]] ||
            missing+=("$package")
    done
    ((${#missing[@]})) || return 0
    has_command apt-get ||
        exit_with_error "apt-get was not found; install your system's equivalent of these Debian packages: ${missing[*]}"
    log_step "Installing with apt: ${missing[*]}"
    run_as_root apt-get update -qq
    run_as_root env DEBIAN_FRONTEND=noninteractive \
        apt-get install -qq -y --no-install-recommends "${missing[@]}" >/dev/null
}

# ensure_installed PREFIX INSTALLER SPEC...: runs `INSTALLER PREFIX SPEC...`, unless every SPEC is installed.
ensure_installed() {
    local prefix=$1 installer=$2
    shift 2
    [[ $(cat "$prefix/.specs" 2>/dev/null) != "$*" ]] || return 0
    log_step "Installing into ${prefix#"$ROOT"/}: $*"
    rm -rf "$prefix"
    "$installer" "$prefix" "$@" >&2
    # Written last, so that an interrupted install is repeated.
    echo "$*" >"$prefix/.specs"
}

conda_install() {
    has_command micromamba ||
        exit_with_error "micromamba is required to install these conda-forge packages: ${*:2}"
    micromamba create --quiet --yes --override-channels --channel conda-forge --prefix "$@"
}

pip_install() {
    python3 -c 'import ensurepip' 2>/dev/null || apt_install python3-venv
    python3 -m venv "$1"
    "$1/bin/pip" install --quiet --disable-pip-version-check "${@:2}"
}

# ensure_conda_env NAME SPEC...: installs conda-forge packages under target/, and sets CONDA_BIN.
ensure_conda_env() {
    ensure_installed "$ROOT/target/conda/$1" conda_install "${@:2}"
    # shellcheck disable=SC2034 # for the caller
    CONDA_BIN=$ROOT/target/conda/$1/bin
}

# ensure_pip_env NAME SPEC...: installs PyPI packages under target/, and sets PIP_BIN.
ensure_pip_env() {
    ensure_installed "$ROOT/target/pip/$1" pip_install "${@:2}"
    # shellcheck disable=SC2034 # for the caller
    PIP_BIN=$ROOT/target/pip/$1/bin
}

# start_server [ARGUMENT...]: starts $REDIS_SERVER on a free loopback port, in a new directory,
# and waits until it is ready. Sets SERVER_PORT, SERVER_PID and SERVER_LOG.
# Prints the log and fails if the server exits. The arguments override the defaults.
# shellcheck disable=SC2120 # the arguments are optional
start_server() {
    local dir
    dir=$(mktemp -d "$TEMP_DIRECTORY/server.XXXXXX")
    SERVER_LOG=$dir/log
    for _ in {1..20}; do
        # The cluster bus port, 10,000 higher, is also below the ephemeral port range.
        SERVER_PORT=$((12000 + RANDOM % 10000))
        : >"$SERVER_LOG"
        "$REDIS_SERVER" --bind 127.0.0.1 --port "$SERVER_PORT" --dir "$dir" --save '' "$@" \
            >>"$SERVER_LOG" 2>&1 &
        SERVER_PID=$!
        server_pids[SERVER_PID]=$SERVER_PID
        # Poll the log: if the port is in use, another server would reply to PING.
        while kill -0 "$SERVER_PID" 2>/dev/null; do
            if grep -q 'Ready to accept connections' "$SERVER_LOG"; then return 0; fi
            sleep 0.02
        done
        unset 'server_pids[SERVER_PID]'
        grep -q 'Address already in use' "$SERVER_LOG" || break
    done
    cat "$SERVER_LOG" >&2
    return 1
}

# start_sign_server [ARGUMENT...]: start_server with $SIGN_MODULE and a time zone.
# shellcheck disable=SC2120 # the arguments are optional
start_sign_server() {
    start_server --loadmodule "$SIGN_MODULE" --sign.timezone Asia/Shanghai "$@"
}

# stop_server [PID]: PID defaults to the server started last.
stop_server() {
    local pid=${1:-$SERVER_PID}
    # Its data is temporary, and a server inside a long script would ignore SIGTERM.
    kill -KILL "$pid" 2>/dev/null || true
    wait "$pid" 2>/dev/null || true
    unset 'server_pids[pid]'
}

# run_cli [ARGUMENT...]: runs $REDIS_CLI against the server started last.
run_cli() { "$REDIS_CLI" -h 127.0.0.1 -p "$SERVER_PORT" "$@"; }
