#!/usr/bin/env bash
# usage: run.sh [USERS]
# Writes a year of history by plain SETBIT, in each layout, to a server without the module.
# Restarts it with the module, and compares every user's SIGN.STREAK with a GETBIT loop.
set -euo pipefail
# shellcheck source=scripts/lib.sh
source "$(dirname "$0")/../../scripts/lib.sh"

user_count=${1:-100000}
[[ $user_count =~ ^[1-9][0-9]*$ ]] ||
    exit_with_error "USERS '$user_count' must be a positive integer"

# The year before this date includes a year boundary and a leap day.
today=2024-03-02
epoch=2020-01-01
layouts=(MONTHLY YEARLY SINCE DAILY)
declare -A arguments=(
    [MONTHLY]='month:@:%Y%m MONTHLY'
    [YEARLY]='year:%Y:@ YEARLY'
    [SINCE]="since:@ SINCE $epoch"
    [DAILY]='day:%Y%m%d DAILY @'
)

# Each day's key and bit offset, computed independently of the module.
declare -A bit_locations
epoch_seconds=$(date -u -d "$epoch" +%s)
while read -r year month day day_of_year seconds; do
    bit_locations[MONTHLY]+=" month:%d:$year$month $((10#$day - 1))"
    bit_locations[YEARLY]+=" year:$year:%d $((10#$day_of_year - 1))"
    bit_locations[SINCE]+=" since:%d $(((seconds - epoch_seconds) / 86400))"
    bit_locations[DAILY]+=" day:$year$month$day %d"
done < <(printf "$today -%d days\n" {0..364} | date -u -f - '+%Y %m %d %j %s')

# run_for_all_users load|count LAYOUT
run_for_all_users() {
    local first last batch_size=1000 days
    read -ra days <<<"${bit_locations[$2]}"
    for ((first = 1; first <= user_count; first += batch_size)); do
        last=$((first + batch_size - 1 < user_count ? first + batch_size - 1 : user_count))
        run_cli -e --raw --eval "$ROOT/tests/adoption/bitmaps.lua" , "$1" "$first" "$last" "${days[@]}"
    done
}

start_server --dir "$TEMP_DIRECTORY"
for layout in "${layouts[@]}"; do
    log_step "Writing $layout history for $user_count users, without the module"
    run_for_all_users load "$layout" >/dev/null
done
run_cli INFO commandstats | awk -F '[=,]' '/^cmdstat_setbit:/ { print $2, "SETBIT calls" }'
echo "$(run_cli DBSIZE) keys"
run_cli -e SAVE >/dev/null
stop_server

log_step "Restarting with the module"
start_sign_server --dir "$TEMP_DIRECTORY"
cd "$TEMP_DIRECTORY"
for layout in "${layouts[@]}"; do
    run_for_all_users count "$layout" >"$layout.getbit"
    seq "$user_count" | sed "s/.*/SIGN.STREAK ${arguments[$layout]//@/\&} ON $today/" | run_cli --raw >"$layout.module"
    cmp "$layout.getbit" "$layout.module" ||
        exit_with_error "$layout: SIGN.STREAK and GETBIT differ; the line number is the user id"
    cmp "$layout.getbit" MONTHLY.getbit ||
        exit_with_error "$layout: streaks differ from those of MONTHLY"
    awk -v layout="$layout" '
        { live += $1 > 0; if ($1 > longest) longest = $1 }
        END { printf "%s: all %d users agree; %d have a streak, the longest %d days\n", layout, NR, live, longest; exit !live }
    ' "$layout.module" ||
        exit_with_error "$layout: every streak is 0; expected at least one above 0"
done
