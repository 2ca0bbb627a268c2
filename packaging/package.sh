#!/usr/bin/env bash
# usage: package.sh [RUST_TARGET...]
# Writes an archive for each target (by default all four) and SHA256SUMS to dist/.
set -euo pipefail
# shellcheck source=packaging/lib.sh
source "$(dirname "$0")/lib.sh"
cd "$ROOT"

supported_targets=({x86_64,aarch64}-unknown-linux-{gnu,musl})
(($#)) || set -- "${supported_targets[@]}"
for target; do
    [[ " ${supported_targets[*]} " == *" $target "* ]] ||
        exit_with_error "target '$target' is not supported; expected one of: ${supported_targets[*]}"
done

has_command rustup ||
    exit_with_error "rustup is required to install the standard library of each target: https://rustup.rs"
rustup --quiet target add "$@"
ensure_pip_env zig cargo-zigbuild==0.25.1 ziglang==0.17.1
export PATH=$PIP_BIN:$PATH
# Separate from the development build, which has other compiler flags.
export CARGO_TARGET_DIR=$ROOT/target/package
# Panic messages contain source paths, which must not include the build machine's directories.
export RUSTFLAGS="--remap-path-prefix=${CARGO_HOME:-$HOME/.cargo}=cargo --remap-path-prefix=$ROOT=."

# build_module RUST_TARGET
build_module() (
    # In an ancestor of its install directory, zig passes bindgen invalid relative include paths.
    cd "$TEMP_DIRECTORY"
    local cargo=(cargo zigbuild --release --locked --manifest-path "$ROOT/Cargo.toml")
    case $1 in
    *-gnu) "${cargo[@]}" --target "$1.$MIN_GLIBC_VERSION" ;;
    # A shared library must use the server's libc, not a static copy.
    *-musl) RUSTFLAGS="$RUSTFLAGS -C target-feature=-crt-static" "${cargo[@]}" --target "$1" ;;
    esac
)

mkdir -p dist
for target; do
    log_step "Building for $target"
    build_module "$target"
    name=$(get_archive_name "$target")
    mkdir "$TEMP_DIRECTORY/$name"
    cp "$CARGO_TARGET_DIR/$target/release/libredis_sign.so" LICENSE packaging/redis-sign.conf "$TEMP_DIRECTORY/$name"
    # The server rejects a module without an execute bit.
    chmod 755 "$TEMP_DIRECTORY/$name/libredis_sign.so"
    tar -C "$TEMP_DIRECTORY" --sort=name --owner=0 --group=0 --numeric-owner -czf "dist/$name.tar.gz" "$name"
done

cd dist
sha256sum "$(get_archive_name '')"*.tar.gz | tee SHA256SUMS
