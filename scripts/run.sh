#!/usr/bin/env bash
# Demonstrates the module on a temporary server, then opens redis-cli if run in a terminal.
set -euo pipefail
# shellcheck source=scripts/lib.sh
source "$(dirname "$0")/lib.sh"

print_comment() { printf '\n# %s\n' "$*"; }

run_and_print() {
    echo "> $*"
    run_cli -3 -e --no-raw "$@"
}

start_sign_server
log_step "A temporary server is listening on 127.0.0.1:$SERVER_PORT, with sign.timezone Asia/Shanghai"

print_comment "Existing application data: user 1001 signed on 28 February."
run_and_print SETBIT sign:1001:202602 27 1

print_comment "Define a scheme: the key pattern, and a leaderboard."
run_and_print SIGN.DEFINE checkin sign:%u:%Y%m MONTHLY TZ Asia/Shanghai BOARD board INDEX

print_comment "Check in on 1 March. The streak continues across the month boundary."
run_and_print SIGN.IN checkin USER 1001 ON 2026-03-01
run_and_print SIGN.TOP checkin AT 2026-03-01T09:00:00+08:00

print_comment "The calendar, from the same plain bitmaps."
run_and_print SIGN.CALENDAR checkin USER 1001 IN 2026-02-01..2026-03-31 AS GRID ON 2026-03-01

if [[ -t 0 && -t 1 ]]; then
    print_comment "Try SIGN.IN checkin USER me, or SIGN.HELP. Ctrl-D stops the server."
    run_cli -3
fi
