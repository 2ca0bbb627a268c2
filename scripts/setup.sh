#!/usr/bin/env bash
# Installs what a build and a test run need, if it is missing.
set -euo pipefail
# shellcheck source=scripts/lib.sh
source "$(dirname "$0")/lib.sh"

has_command cargo || exit_with_error "cargo was not found; install Rust 1.100: https://rustup.rs"

missing=()
has_command cc || missing+=(build-essential)
# bindgen reads the module API's header with libclang. On Debian, the library alone lacks stddef.h.
[[ -n ${LIBCLANG_PATH:-}$(compgen -G '/usr/lib/llvm*/lib/libclang.so')$(compgen -G '/usr/lib*/libclang.so*') ]] ||
    missing+=(libclang-dev)
[[ -e ${TZDIR:-/usr/share/zoneinfo}/UTC ]] || missing+=(tzdata)
{ has_command "$REDIS_SERVER" && has_command "$REDIS_CLI"; } || missing+=(redis-tools)

if ((${#missing[@]})) && ! has_command apt-get; then
    exit_with_error "apt-get was not found. Install a C compiler, libclang, the time zone files, and Redis 7.0 or later
(or Valkey, with REDIS_SERVER=valkey-server REDIS_CLI=valkey-cli). Missing Debian packages: ${missing[*]}"
fi
apt_install "${missing[@]}"

# Debian's redis-server package is a system service and this same link: the program
# is in redis-tools, and selects its mode by argv[0].
if ! has_command redis-server && has_command redis-check-rdb; then
    log_step "Linking target/bin/redis-server; no system service is installed"
    mkdir -p "$ROOT/target/bin"
    ln -sf "$(command -v redis-check-rdb)" "$ROOT/target/bin/redis-server"
fi

has_command "$REDIS_CLI" || exit_with_error "REDIS_CLI '$REDIS_CLI' was not found"
has_command "$REDIS_SERVER" || exit_with_error "REDIS_SERVER '$REDIS_SERVER' was not found"
version=$("$REDIS_SERVER" --version)
[[ $version != *' v='[0-6].* ]] ||
    exit_with_error "the module needs Redis 7.0 or later, or Valkey. Set REDIS_SERVER and REDIS_CLI to a supported version. Found: $version"
