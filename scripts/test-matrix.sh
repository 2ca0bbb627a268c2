#!/usr/bin/env bash
# usage: test-matrix.sh [TEST_ARGUMENT...]
# Runs the integration suite, with one built file, on the newer supported servers. `make test` runs
# it on the machine's own, which is Redis 7.0 on Debian 12 and Ubuntu 24.04.
set -euo pipefail
# shellcheck source=scripts/lib.sh
source "$(dirname "$0")/lib.sh"
cd "$ROOT"

# use_server redis|valkey VERSION
use_server() {
    ensure_conda_env "$1-$2" "$1-server=$2"
    REDIS_SERVER=$CONDA_BIN/$1-server
    REDIS_CLI=$CONDA_BIN/$1-cli
}

assert_module_rejected() {
    log_step "$("$REDIS_SERVER" --version)"
    start_server
    [[ $(run_cli MODULE LOAD "$SIGN_MODULE") == ERR* ]] ||
        exit_with_error "MODULE LOAD succeeded; expected an error"
    [[ $(run_cli PING) == PONG ]] ||
        exit_with_error "the server did not reply to PING after MODULE LOAD failed"
    grep 'needs Redis 7\.0' "$SERVER_LOG" ||
        exit_with_error "the log does not name the minimum version"
    stop_server
}

for server in redis:7.4 redis:8 valkey:9; do
    use_server "${server%:*}" "${server#*:}"
    log_step "$("$REDIS_SERVER" --version)"
    cargo test --locked --test integration -- "$@"
done
use_server redis 6.2
assert_module_rejected
log_step "Redis 7.4, Redis 8 and Valkey 9 passed, and Redis 6.2 rejected the module"
