"""Connections to the temporary servers that run.sh starts."""

import os
from collections.abc import Iterator

import pytest
from redis import Redis


def connect(port: str) -> Redis:
    return Redis(host="127.0.0.1", port=int(port), protocol=2)


@pytest.fixture
def server(monkeypatch: pytest.MonkeyPatch) -> Iterator[Redis]:
    """The single server, flushed. The programs that a test starts find it by REDIS_PORT."""
    port = os.environ["TEST_SERVER_PORT"]
    monkeypatch.setenv("REDIS_HOST", "127.0.0.1")
    monkeypatch.setenv("REDIS_PORT", port)
    monkeypatch.delenv("REDIS_CLUSTER", raising=False)
    with connect(port) as client:
        client.flushall()
        client.config_set("sign.timezone", "Asia/Shanghai")
        yield client


@pytest.fixture
def cluster(monkeypatch: pytest.MonkeyPatch) -> list[Redis]:
    """The cluster's three nodes in slot order, flushed. Programs get only the first node's port."""
    ports = os.environ["TEST_CLUSTER_PORTS"].split()
    monkeypatch.setenv("REDIS_HOST", "127.0.0.1")
    monkeypatch.setenv("REDIS_PORT", ports[0])
    monkeypatch.setenv("REDIS_CLUSTER", "1")
    nodes = [connect(port) for port in ports]
    for node in nodes:
        node.flushall()
        node.config_resetstat()
    return nodes
