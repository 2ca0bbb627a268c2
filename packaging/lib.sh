# shellcheck shell=bash
# Shared by package.sh and its test. Source it after `set -euo pipefail`.

# shellcheck source=scripts/lib.sh
source "$(dirname "${BASH_SOURCE[0]}")/../scripts/lib.sh"

# shellcheck disable=SC2034 # for the packaging scripts
MIN_GLIBC_VERSION=2.28

# get_archive_name RUST_TARGET: prints the name of the release archive, without .tar.gz.
get_archive_name() {
    echo "redis-sign-$(awk -F '"' '/^version = / { print $2; exit }' "$ROOT/Cargo.toml")-$1"
}
