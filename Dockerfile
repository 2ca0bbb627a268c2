# Any Debian-based tag of the official image, 7.0 or later.
ARG REDIS_VERSION=8

# The oldest Debian that those tags use, so that the file loads on all of them.
FROM rust:1.100-slim-bookworm AS build
# Debian removes old versions of a package, so a pin would soon break the build.
# hadolint ignore=DL3008
RUN apt-get update \
    && apt-get install -y --no-install-recommends libclang-dev \
    && rm -rf /var/lib/apt/lists/*
WORKDIR /src
COPY . .
RUN cargo build --release --locked

FROM redis:${REDIS_VERSION}
COPY --from=build /src/target/release/libredis_sign.so /usr/local/lib/redis-sign/
COPY packaging/docker-entrypoint.sh /usr/local/bin/sign-entrypoint.sh
ENTRYPOINT ["sign-entrypoint.sh"]
# Setting the entry point clears the official image's command.
CMD ["redis-server"]
