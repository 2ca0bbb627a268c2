#!/bin/bash
# Runs the commands of NAME.txt with MODULE loaded, and rewrites its replies and NAME.rdb.
set -euo pipefail
name=${1:?usage: record-release.sh NAME MODULE}
module=$(realpath "${2:?usage: record-release.sh NAME MODULE}")
cd "$(dirname "$0")"
dir=$(mktemp -d)
redis-server --port 0 --unixsocket "$dir/socket" --dir "$dir" --save '' --loadmodule "$module" >/dev/null &
server=$!
trap 'kill "$server"; wait; rm -r "$dir"' EXIT
until [[ -S $dir/socket ]]; do sleep 0.1; done

grep -E '^([>#]|$)' "$name.txt" | while IFS= read -r line; do
    echo "$line"
    if [[ $line == '> '* ]]; then
        redis-cli -3 --json -s "$dir/socket" <<<"${line#> }"
    fi
done >"$dir/replies.txt"
cp "$dir/replies.txt" "$name.txt"
cp "$dir/dump.rdb" "$name.rdb"
