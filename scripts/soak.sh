#!/usr/bin/env bash
# usage: soak.sh [CALLS]
# Runs the suite's memory test, with 10 million calls by default.
set -euo pipefail
# shellcheck source=scripts/lib.sh
source "$(dirname "$0")/lib.sh"
cd "$ROOT"

export SOAK_CALLS=${1:-10000000}
[[ $SOAK_CALLS =~ ^[1-9][0-9]*$ ]] ||
    exit_with_error "CALLS '$SOAK_CALLS' must be a positive integer"
cargo test --locked --test integration -- --nocapture memory::
