#!/usr/bin/env bash
# usage: test-package.sh [clone|RUST_TARGET]...
# Installs the module outside the checkout as a user would, and runs a few commands.
# `clone` builds the last commit from a git URL; a target is packaged and its archive unpacked.
# arm64 glibc runs under QEMU on another CPU. For musl, point REDIS_SERVER at a musl server.
set -euo pipefail
# shellcheck source=packaging/lib.sh
source "$(dirname "$0")/../../packaging/lib.sh"

native_target=$(uname -m)-unknown-linux-gnu
(($#)) || set -- "$native_target" clone

# assert_reply REPLY COMMAND...
assert_reply() {
    local reply
    reply=$(run_cli --csv "${@:2}")
    [[ $reply == "$1" ]] || exit_with_error "${*:2}: expected $1, got $reply"
}

# run_smoke_test CONFIG_FILE
run_smoke_test() {
    start_server --include "$1" --sign.timezone Asia/Shanghai
    assert_reply 0 SETBIT sign:1:202602 27 1
    # Still February in UTC, so this needs the zone's rules too.
    assert_reply '"changed",1,"date","2026-03-01","streak",2' SIGN.IN sign:1:%Y%m MONTHLY AT 2026-02-28T17:00:00Z
    assert_reply 2 SIGN.STREAK sign:1:%Y%m MONTHLY ON 2026-03-02
    assert_reply '"OK"' SIGN.DEFINE checkin sign:%u:%Y%m MONTHLY TZ Asia/Shanghai BOARD board AT 2026-03-01T12:00:00Z
    assert_reply '"1",2' SIGN.TOP checkin AT 2026-03-01T12:00:00Z
    log_step "A check-in, a streak and a leaderboard work on $("$REDIS_SERVER" --version)"
    stop_server
}

assert_glibc_version() {
    local required_version
    required_version=$(readelf --version-info "$1" | grep -oP 'GLIBC_\K[0-9.]+' | sort -V | tail -n 1)
    printf '%s\n' "$required_version" "$MIN_GLIBC_VERSION" | sort -V -C ||
        exit_with_error "$1 requires glibc $required_version; the limit is $MIN_GLIBC_VERSION"
    log_step "The module requires glibc $required_version"
}

# unpack_arm64 PREFIX PACKAGE...: uses a separate apt state, so the system's is unchanged.
unpack_arm64() {
    local state=$TEMP_DIRECTORY/apt deb
    local apt=(apt-get -qq -o APT::Architecture=arm64 -o APT::Architectures=arm64 -o "APT::Sandbox::User=$(id -un)"
        -o "Dir::State=$state" -o "Dir::State::status=$state/status" -o "Dir::Cache=$state")
    mkdir -p "$1" "$state"/{lists,archives}/partial
    touch "$state/status"
    "${apt[@]}" update
    "${apt[@]}" install -y --download-only --no-install-recommends "${@:2}"
    for deb in "$state"/archives/*.deb; do dpkg-deb --extract "$deb" "$1"; done
}

use_emulated_server() {
    local root=$ROOT/target/arm64
    has_command qemu-aarch64 || apt_install qemu-user
    ensure_installed "$root" unpack_arm64 redis-tools
    REDIS_SERVER=$TEMP_DIRECTORY/redis-server
    printf '#!/usr/bin/env bash\nexec qemu-aarch64 -L %q -0 redis-server %q "$@"\n' \
        "$root" "$root/usr/bin/redis-check-rdb" >"$REDIS_SERVER"
    chmod +x "$REDIS_SERVER"
}

test_archive() {
    local name dir REDIS_SERVER=$REDIS_SERVER
    "$ROOT/packaging/package.sh" "$1"
    name=$(get_archive_name "$1")
    dir=$TEMP_DIRECTORY/$name
    (cd "$ROOT/dist" && sha256sum --quiet --check SHA256SUMS)
    tar -C "$TEMP_DIRECTORY" -xzf "$ROOT/dist/$name.tar.gz"
    cmp "$ROOT/LICENSE" "$dir/LICENSE"
    if [[ $1 == *-gnu ]]; then assert_glibc_version "$dir/libredis_sign.so"; fi
    if [[ $1 == aarch64-*-gnu && $1 != "$native_target" ]]; then use_emulated_server; fi
    # Set the module path in the shipped configuration, and uncomment its settings.
    sed -i -e "s|^loadmodule .*/|loadmodule $dir/|" -e 's/^# sign\./sign./' "$dir/redis-sign.conf"
    run_smoke_test "$dir/redis-sign.conf"
}

test_clone() {
    local prefix=$TEMP_DIRECTORY/prefix
    git clone --quiet "file://$ROOT" "$TEMP_DIRECTORY/clone"
    make -C "$TEMP_DIRECTORY/clone" install DESTDIR="$TEMP_DIRECTORY/stage" PREFIX="$prefix" |
        grep '^loadmodule ' >"$TEMP_DIRECTORY/clone.conf"
    # As a package manager would: the printed line must name PREFIX, not DESTDIR.
    mv "$TEMP_DIRECTORY/stage$prefix" "$prefix"
    rm -rf "$TEMP_DIRECTORY/clone"
    run_smoke_test "$TEMP_DIRECTORY/clone.conf"
}

for install_source; do
    log_step "Testing $install_source"
    if [[ $install_source == clone ]]; then test_clone; else test_archive "$install_source"; fi
done
