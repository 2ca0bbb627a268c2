#!/usr/bin/env bash
# usage: fuzz.sh [SECONDS|brief [TARGET...]]
# Fuzzes each target in tests/fuzz for SECONDS, 30 by default. A failing input is saved in
# tests/fuzz/artifacts; the corpus stays under target/, so the next run continues from it.
# `brief`, for CI, makes a fixed number of runs from a fixed seed and no earlier corpus.
set -euo pipefail
# shellcheck source=scripts/lib.sh
source "$(dirname "$0")/lib.sh"
cd "$ROOT"

seconds=${1:-30}
if [[ $seconds == brief ]]; then
    corpus=$TEMP_DIRECTORY limits=(-seed=1 -runs=20000)
else
    [[ $seconds =~ ^[1-9][0-9]*$ ]] ||
        exit_with_error "SECONDS '$seconds' must be a positive integer"
    corpus=target/fuzz/corpus limits=(-max_total_time="$seconds")
fi

cargo_install() { cargo install --quiet --locked --root "$@"; }
ensure_installed "$ROOT/target/cargo-fuzz" cargo_install cargo-fuzz@0.13.2
PATH=$ROOT/target/cargo-fuzz/bin:$PATH

targets=("${@:2}")
((${#targets[@]})) || mapfile -t targets < <(cargo fuzz list --fuzz-dir tests/fuzz)

# The commands of the transcripts and the manual, four to a file, seed the corpus with valid syntax.
mkdir -p "$corpus"/{commands,schemes,settings}
sed -nE 's/^> (SIGN\.|SET |SADD )/\1/p' tests/transcripts/*.txt docs/*.md |
    split -a 3 -l 4 - "$corpus/commands/seed-"
awk -v to="$corpus/schemes/seed-" '{ printf "%s", $0 >(to NR) }' tests/fuzz/definitions.txt
awk -v to="$corpus/settings/seed-" '{ printf "%s", $0 >(to NR) }' tests/fuzz/changes.txt

for target in "${targets[@]}"; do
    log_step "$target"
    mkdir -p "$corpus/$target"
    # The code under test has no unsafe block, so a sanitizer, which needs nightly, would add nothing.
    # Overflow checks and debug assertions are on.
    cargo fuzz run --fuzz-dir tests/fuzz --target-dir target/fuzz --sanitizer none \
        --codegen-units 16 "$target" "$corpus/$target" -- -dict=tests/fuzz/words.dict \
        "${limits[@]}" -timeout=60 -rss_limit_mb=1024 \
        -verbosity=0 -print_funcs=0 -print_final_stats=1
done
