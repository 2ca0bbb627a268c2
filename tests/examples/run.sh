#!/usr/bin/env bash
# Lints the examples and runs them against real servers.
# Usage: run.sh [NAME...], by default all of the names below.
# Needs Python 3.15, Go 1.27, Java 25, Maven 3.10 and Node.js 26; installs the rest.
# shellcheck disable=SC2317,SC2329 # the lint_ functions are called by name
set -euo pipefail
# shellcheck source=scripts/lib.sh
source "$(dirname "$0")/../../scripts/lib.sh"
cd "$ROOT"

ALL_EXAMPLES=(go java python node php app reminders shards rewards retries rebuild bitmapist)
BUILD_DIRECTORY=$ROOT/target/clients
TEST_DIRECTORY=tests/examples
PYTEST=pytest==9.2.0
export PYTHONDONTWRITEBYTECODE=1
passed_count=0
failed_count=0

# lint_python_files [EXAMPLE_DIRECTORY] TEST_FILE...: lints them all, and checks the example's types.
lint_python_files() {
    local config=examples/pyproject.toml
    "$TOOLS_BIN/ruff" check --quiet --no-cache --config $config "$@"
    "$TOOLS_BIN/ruff" format --quiet --no-cache --config $config --diff "$@"
    [[ ! -d $1 ]] || "$TOOLS_BIN/mypy" --no-error-summary --config-file $config --cache-dir "$BUILD_DIRECTORY/mypy" "$1"
}

lint_python() { lint_python_files examples/python $TEST_DIRECTORY/{conftest,test_checkin}.py; }
lint_app() { lint_python_files examples/app $TEST_DIRECTORY/test_app.py; }
lint_reminders() { lint_python_files examples/reminders $TEST_DIRECTORY/test_reminders.py; }
lint_shards() { lint_python_files examples/shards $TEST_DIRECTORY/test_shards.py; }
lint_rewards() { lint_python_files examples/rewards $TEST_DIRECTORY/test_rewards.py; }
lint_rebuild() { lint_python_files examples/rebuild $TEST_DIRECTORY/test_rebuild.py; }
lint_bitmapist() { lint_python_files $TEST_DIRECTORY/test_bitmapist.py; }

lint_go() {
    cd examples/go
    go build -o "$BUILD_DIRECTORY/checkin" .
    diff -u /dev/null <(gofmt -d .)
    go vet ./...
    go run honnef.co/go/tools/cmd/staticcheck@v0.8.2 ./...
}

lint_retries() {
    lint_python_files $TEST_DIRECTORY/test_retries.py
    go -C examples/go build -o "$BUILD_DIRECTORY/webhook" ./webhook
}

lint_java() { mvn --quiet --batch-mode --file examples/java compile checkstyle:check; }

lint_node() {
    cd examples/node
    npm ci --no-audit --no-fund --loglevel error
    npm run --silent lint
}

lint_php() {
    apt_install php-cli php-redis php-codesniffer
    php -l examples/php/checkin.php
    # The excluded rule forbids a script to define functions.
    phpcs --standard=PSR12 --exclude=PSR1.Files.SideEffects examples/php
}

# Installs, builds and lints one example, which counts as one test.
lint_example() {
    local status
    # Not under `if` or `||`, where the function would continue after a failed command.
    set +e
    (
        set -e
        "lint_$1"
    )
    status=$?
    set -e
    if ((status == 0)); then ((++passed_count)); else
        echo "FAILED to install, build or lint: $1"
        ((++failed_count))
    fi
}

# run_tests BIN_DIRECTORY PYTEST_ARGUMENT...
run_tests() {
    local log=$TEMP_DIRECTORY/pytest.log failure_count
    if ! "$1/pytest" -qq -rpfE --tb=short -p no:cacheprovider -o "pythonpath=$ROOT/examples" "${@:2}" | tee "$log"; then
        # Count one failure if pytest itself failed to run.
        failure_count=$(grep -cE '^(FAILED|ERROR) ' "$log") || failure_count=1
        failed_count=$((failed_count + failure_count))
    fi
    passed_count=$((passed_count + $(grep -c '^PASSED ' "$log" || true)))
}

start_cluster() {
    local ports=() port
    for _ in 1 2 3; do
        start_sign_server --cluster-enabled yes
        ports+=("$SERVER_PORT")
    done
    "$REDIS_CLI" --cluster create "${ports[@]/#/127.0.0.1:}" --cluster-yes >/dev/null
    local deadline=$((SECONDS + 60))
    for port in "${ports[@]}"; do
        until [[ $(SERVER_PORT=$port run_cli cluster info) == *cluster_state:ok* ]]; do
            ((SECONDS < deadline)) ||
                exit_with_error "node $port did not reach cluster_state:ok within 60 seconds"
            sleep 0.05
        done
    done
    export TEST_CLUSTER_PORTS=${ports[*]}
}

(($#)) || set -- "${ALL_EXAMPLES[@]}"
for name; do
    [[ " ${ALL_EXAMPLES[*]} " == *" $name "* ]] ||
        exit_with_error "unknown example '$name'; expected one of: ${ALL_EXAMPLES[*]}"
done
[[ -f $SIGN_MODULE ]] || exit_with_error "no module at $SIGN_MODULE: run make build"

ensure_pip_env clients "$(<examples/requirements.txt)" $PYTEST mypy==2.5.0 ruff==0.17.9
TOOLS_BIN=$PIP_BIN
start_sign_server
export TEST_SERVER_PORT=$SERVER_PORT
start_cluster

for name; do
    log_step "$name"
    lint_example "$name"
    case $name in
    bitmapist)
        # A separate environment: bitmapist requires Python below 3.14 and an older redis-py.
        ensure_conda_env python-3.13 python=3.13
        PATH=$CONDA_BIN:$PATH ensure_pip_env bitmapist bitmapist==3.119 $PYTEST
        run_tests "$PIP_BIN" $TEST_DIRECTORY/test_bitmapist.py
        ;;
    app | reminders | shards | rewards | retries | rebuild) run_tests "$TOOLS_BIN" "$TEST_DIRECTORY/test_$name.py" ;;
    java) run_tests "$TOOLS_BIN" $TEST_DIRECTORY/test_checkin.py -k 'jedis or spring' ;;
    *) run_tests "$TOOLS_BIN" $TEST_DIRECTORY/test_checkin.py -k "$name" ;;
    esac
done

echo "$passed_count passed, $failed_count failed"
((failed_count == 0))
