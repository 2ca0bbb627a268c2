PREFIX ?= /usr/local
MODULE := target/release/libredis_sign.so
INSTALLED := $(PREFIX)/lib/redis-sign/libredis_sign.so

# scripts/setup.sh links a server here when the machine has none.
export PATH := $(PATH):$(CURDIR)/target/bin

.PHONY: help setup build run install package lint bench fuzz soak \
	test test-matrix test-clients test-adoption test-package test-docker test-valgrind

help: ## List the targets
	@awk -F ':.*## ' '/^[a-z-]+:.*## / { printf "  make %-15s %s\n", $$1, $$2 }' Makefile

setup: ## Install missing dependencies: a server, libclang, zone files
	@scripts/setup.sh

build: setup ## Build target/release/libredis_sign.so
	cargo build --release --locked

run: build ## Demonstrate the module on a temporary server, then open redis-cli
	@scripts/run.sh

# A file rule, so that `sudo make install` after `make build` needs no cargo.
$(MODULE): Cargo.toml Cargo.lock engine/Cargo.toml $(shell find src engine/src -type f)
	$(MAKE) build

install: $(MODULE) ## Copy the module under PREFIX (and DESTDIR), and print its loadmodule line
	install -d "$(DESTDIR)$(dir $(INSTALLED))"
	install -m 755 $(MODULE) "$(DESTDIR)$(INSTALLED)"
	@printf '\nAdd this line to redis.conf:\nloadmodule "%s"\n' "$(INSTALLED)"

package: setup ## Write release archives and checksums to dist/; takes TARGETS
	packaging/package.sh $(TARGETS)

lint: setup ## Run the formatter's check and the linters
	scripts/lint.sh

test: build ## Run the unit, property and integration tests
	cargo test --locked

test-matrix: build ## Run the integration tests on Redis 7.4, 8 and Valkey 9; takes ARGS
	scripts/test-matrix.sh $(ARGS)

test-clients: build ## Run the examples, in every language; takes EXAMPLES
	tests/examples/run.sh $(EXAMPLES)

test-adoption: build ## Compare streaks with GETBIT on keys written without the module; takes USERS
	tests/adoption/run.sh $(USERS)

test-package: setup ## Load the module from an archive and from a fresh clone; takes TARGETS
	tests/packaging/test-package.sh $(TARGETS)

test-docker: build ## Run the Docker image's entry point on a real server
	tests/packaging/test-docker.sh

test-valgrind: build ## Run the integration tests under valgrind; takes ARGS
	scripts/valgrind.sh $(ARGS)

fuzz: setup ## Fuzz the parsers, the commands and stored schemes; takes ARGS
	scripts/fuzz.sh $(ARGS)

soak: build ## Check that memory is freed after millions of mixed calls; takes ARGS
	scripts/soak.sh $(ARGS)

bench: build ## Benchmark the commands against Lua and client-side code; takes ARGS
	cargo bench --locked --bench sign -- $(ARGS)
