#!/usr/bin/env bash
# usage: valgrind.sh [TEST_ARGUMENT...]
# Runs the integration suite with every server under valgrind. An invalid access or a leak makes
# the server exit with an error, which fails its test.
set -euo pipefail
# shellcheck source=scripts/lib.sh
source "$(dirname "$0")/lib.sh"
cd "$ROOT"

has_command valgrind || apt_install valgrind

# The server's own reads of uninitialised memory: its compressor's hash table, by design, and in
# Redis 7.0 a table of slots that a failover or a slot move consults.
printf '{\nserver\nMemcheck:Cond\nfun:%s\n}\n' lzf_compress clusterSendFailoverAuthIfNeeded \
    clusterUpdateSlotsConfigWith clusterProcessPacket >"$TEMP_DIRECTORY/suppressions"
# Redis 7.0 also sends uninitialised bytes in cluster messages.
printf '{\nbus\nMemcheck:Param\nwrite(buf)\n...\nfun:clusterWriteHandler\n}\n' >>"$TEMP_DIRECTORY/suppressions"

# Debian's server allocates with libjemalloc.so, which valgrind intercepts only with --soname-synonyms.
valgrind=(valgrind --quiet --error-exitcode=99 --leak-check=full --show-leak-kinds=definite
    --errors-for-leak-kinds=definite '--soname-synonyms=somalloc=*jemalloc*'
    "--suppressions=$TEMP_DIRECTORY/suppressions")

# With an allocator that valgrind cannot intercept, every run would pass. A server that shuts down
# leaves the module's zone rules on the heap, so a block from its zmalloc must be traced to the module.
log_step "Checking that valgrind tracks the module's allocations"
printf '#!/bin/sh\nexec %s --show-leak-kinds=all --num-callers=30 "%s" "$@"\n' \
    "${valgrind[*]@Q}" "$REDIS_SERVER" >"$TEMP_DIRECTORY/server"
chmod +x "$TEMP_DIRECTORY/server"
REDIS_SERVER=$TEMP_DIRECTORY/server start_sign_server
run_cli SIGN.CHECK k:%Y YEARLY >/dev/null
run_cli SHUTDOWN NOSAVE
wait "$SERVER_PID" || true
awk '/loss record/ { in_zmalloc = 0 } /: z[a-z]*alloc/ { in_zmalloc = 1 } in_zmalloc && /redis_sign/ { found = 1 }
    END { exit !found }' "$SERVER_LOG" ||
    exit_with_error "valgrind cannot intercept this server's allocator; use Debian's, or one built with MALLOC=libc"

SERVER_WRAPPER=${valgrind[*]} cargo test --locked --test integration -- "$@"
