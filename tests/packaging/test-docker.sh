#!/usr/bin/env bash
# Runs the image's entry point on a real server, with no Docker engine.
# A mock replaces the official image's entry point.
set -euo pipefail
# shellcheck source=scripts/lib.sh
source "$(dirname "$0")/../../scripts/lib.sh"

# read_instruction NAME: prints the single argument of the Dockerfile's `NAME ["argument"]`.
read_instruction() { grep -oP "^$1 \[\"\K[^\"]+(?=\"\]$)" "$ROOT/Dockerfile"; }

bin=$TEMP_DIRECTORY/bin
mkdir "$bin" "$TEMP_DIRECTORY/conf.d"
ln -s "$(command -v "$REDIS_SERVER")" "$bin/redis-server"
ln -s "$(command -v "$REDIS_CLI")" "$bin/redis-cli"
read -r _ source destination < <(grep '^COPY packaging/' "$ROOT/Dockerfile")
cp "$ROOT/$source" "$bin/${destination##*/}"
cp "$SIGN_MODULE" "$TEMP_DIRECTORY/libredis_sign.so"
SIGN_MODULE=$TEMP_DIRECTORY/libredis_sign.so
ENTRYPOINT=$(read_instruction ENTRYPOINT)
CMD=$(read_instruction CMD)
PATH=$bin:$PATH
export ENTRYPOINT CMD TEMP_DIRECTORY

# Like the official script, the mock executes itself again to drop root. Like that of Redis 8, it
# appends arguments: here, those that keep the server on a free loopback port.
cat >"$bin/docker-entrypoint.sh" <<'END'
#!/usr/bin/env bash
printf '%s\n' "$*" >"$TEMP_DIRECTORY/forwarded-arguments"
[[ $DROPPED_ROOT ]] || DROPPED_ROOT=1 exec "$0" "$@"
[[ ! $DRY_RUN ]] || exit 0
if [[ $1 == *redis-server ]]; then mapfile -t default_arguments <"$TEMP_DIRECTORY/defaults"; fi
exec "$@" "${default_arguments[@]}"
END
# start_server calls this with its defaults.
cat >"$bin/container" <<'END'
#!/usr/bin/env bash
printf '%s\n' "$@" >"$TEMP_DIRECTORY/defaults"
mapfile -t arguments <"$TEMP_DIRECTORY/arguments"
exec "$ENTRYPOINT" "${arguments[@]:-$CMD}" <"$TEMP_DIRECTORY/stdin"
END
chmod +x "$bin/docker-entrypoint.sh" "$bin/container"
cd "$TEMP_DIRECTORY"
: >stdin

passed_count=0
# assert_equal ACTUAL EXPECTED
assert_equal() {
    [[ $1 == "$2" ]] || exit_with_error "line ${BASH_LINENO[-2]}: expected '$2', got '$1'"
    ((++passed_count))
}

# assert_server_starts ZONE [ARGUMENT...]: `docker run IMAGE ARGUMENT...` loads the module with ZONE.
assert_server_starts() {
    printf '%s\n' "${@:2}" >arguments
    REDIS_SERVER=container start_server ||
        exit_with_error "the server failed to start with arguments: ${*:2}"
    assert_equal "$(run_cli --csv CONFIG GET sign.timezone)" "\"sign.timezone\",\"$1\""
}

# assert_forwarded_arguments EXPECTED ARGUMENT...: the official entry point receives EXPECTED.
assert_forwarded_arguments() {
    DRY_RUN=1 "$ENTRYPOINT" "${@:2}" <stdin
    assert_equal "$(<forwarded-arguments)" "$1"
}

zone=Asia/Tokyo
echo "sign.timezone $zone" >plain.conf
printf '# loadmodule %s\nsign.timezone %s' "$SIGN_MODULE" $zone >commented.conf
printf 'sign.timezone %s\r\n  LoadModule "%s"' $zone "$SIGN_MODULE" >'conf.d/my own.conf'
sed -e "s|^loadmodule .*|loadmodule $SIGN_MODULE|" -e "s|^# \(sign.timezone\) .*|\1 $zone|" \
    "$ROOT/packaging/redis-sign.conf" >shipped.conf
printf 'dir conf.d\r\ninclude "*.conf"\r\n' >includes.conf

assert_server_starts ''
assert_equal "$("$ENTRYPOINT" redis-cli -h 127.0.0.1 -p "$SERVER_PORT" SIGN.CHECK k:%Y YEARLY ON 2026-03-01)" 0
assert_equal "$("$ENTRYPOINT" sh <<<'echo "a  shell"')" 'a  shell'
assert_server_starts '' redis-server
assert_server_starts $zone --sign.timezone $zone
assert_server_starts $zone redis-server --save '' --sign.timezone $zone
assert_server_starts $zone "$bin/redis-server" --sign.timezone $zone
for file in plain.conf commented.conf shipped.conf includes.conf "$TEMP_DIRECTORY/conf.d/my own.conf"; do
    assert_server_starts $zone "$file"
    assert_server_starts $zone redis-server --include "$file"
done
assert_server_starts UTC redis-server plain.conf --sign.timezone UTC
assert_server_starts $zone --loadmodule "$SIGN_MODULE" --sign.timezone $zone
assert_server_starts $zone redis-server plain.conf "--loadmodule $SIGN_MODULE"
for file in plain.conf shipped.conf; do
    cp $file stdin
    assert_server_starts $zone redis-server -
done

assert_server_starts $zone plain.conf
run_cli -e CONFIG REWRITE >/dev/null
stop_server
grep -q '^loadmodule ' plain.conf || exit_with_error "CONFIG REWRITE wrote no loadmodule line"
assert_server_starts $zone plain.conf

: >stdin
load_option="--loadmodule $SIGN_MODULE"
assert_forwarded_arguments "redis-server $load_option --loadmodule other.so" --loadmodule other.so
assert_forwarded_arguments "redis-server $load_option --save 60 1 -" --save 60 1 -
assert_forwarded_arguments "redis-server missing.conf $load_option" missing.conf
assert_forwarded_arguments 'redis-server --version' --version
assert_forwarded_arguments 'redis-server --test-memory 1' redis-server --test-memory 1
assert_forwarded_arguments 'redis-server sentinel.conf --sentinel' redis-server sentinel.conf --sentinel
assert_forwarded_arguments 'redis-sentinel sentinel.conf' redis-sentinel sentinel.conf

# Cargo finds every crate and target in the files that .dockerignore does not exclude.
mkdir context
tar -C "$ROOT" --anchored --exclude-from <(sed 's|^|./|' "$ROOT/.dockerignore") -c . | tar -C context -x
cargo tree --quiet --locked --workspace --manifest-path context/Cargo.toml >/dev/null

echo "$passed_count passed"
