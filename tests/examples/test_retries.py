"""Clients with default settings repeat a command whose reply is lost. ONCE makes that safe."""

import socket
import subprocess
from collections.abc import Iterator
from pathlib import Path
from select import select
from socketserver import BaseRequestHandler, ThreadingTCPServer
from threading import Thread

import pytest
from redis import Redis

ROOT = Path(__file__).parents[2]


class Relay(ThreadingTCPServer):
    """Forwards connections, and closes one instead of sending the first reply to a SIGN command."""

    daemon_threads = True

    def __init__(self, server_port: int) -> None:
        super().__init__(("127.0.0.1", 0), RelayHandler)
        self.server_port = server_port
        self.port = self.server_address[1]
        self.dropped_requests: set[bytes] = set()


class RelayHandler(BaseRequestHandler):
    server: Relay

    def handle(self) -> None:
        request = b""
        with socket.create_connection(("127.0.0.1", self.server.server_port)) as upstream:
            while data := (source := select([self.request, upstream], [], [])[0][0]).recv(65536):
                if source is self.request:
                    request += data
                    upstream.sendall(data)
                elif b"SIGN." in request and request not in self.server.dropped_requests:
                    self.server.dropped_requests.add(request)
                    return
                else:
                    request = b""
                    self.request.sendall(data)


@pytest.fixture
def relay(server: Redis, monkeypatch: pytest.MonkeyPatch) -> Iterator[Relay]:
    # It is about noon in this zone, so the date cannot change between a call and its repeat.
    zone = f"{12 - server.time()[0] // 3600 % 24:+03}:00"
    server.execute_command(
        f"SIGN.DEFINE c s:%u:%Y%m MONTHLY TZ {zone} FROZEN f:%u:%Y%m FREEZES z:%u LOG log"
    )
    with Relay(server.get_connection_kwargs()["port"]) as relay:
        Thread(target=relay.serve_forever).start()
        monkeypatch.setenv("REDIS_PORT", str(relay.port))
        yield relay
        relay.shutdown()


def grant_and_check_in(relay: Relay, grant_options: str, check_in_options: str) -> tuple[int, int]:
    """Returns the fields `freezes` and `changed`, as a default redis-py client receives them."""
    with Redis(host="127.0.0.1", port=relay.port) as client:
        grant = client.execute_command(f"SIGN.GRANT c@{{7}} 1 {grant_options}")
        check_in = client.execute_command(f"SIGN.IN c@{{7}} {check_in_options}")
    assert len(relay.dropped_requests) == 2
    return grant[b"freezes"], check_in[b"changed"]


def test_redis_py_without_once_grants_twice_and_misses_the_reward(relay: Relay) -> None:
    assert grant_and_check_in(relay, "", "") == (2, 0)


def test_redis_py_grants_once_and_pays_once(relay: Relay, server: Redis) -> None:
    assert grant_and_check_in(relay, "ONCE once:1", "ONCE once:2") == (1, 1)
    assert server.xlen("log") == 2


def test_go_redis_grants_once_and_pays_once(relay: Relay, server: Redis) -> None:
    command = [ROOT / "target/clients/webhook", "c", "7", "55"]
    result = subprocess.run(command, capture_output=True, text=True, timeout=120)
    assert result.stdout == "freezes 1, changed 1\n", result.stderr
    assert len(relay.dropped_requests) == 2
    assert server.xlen("log") == 2
