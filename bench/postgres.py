"""A throwaway PostgreSQL, and a relay that puts it at a distance."""

import socket
import struct
import subprocess
import sys
import time
from statistics import median

from harness import REPOSITORY, Bench

CONTROL = REPOSITORY / "examples/cluster/postgres"
PROTOCOL_3 = 0x30000
# The cheapest exchange that PostgreSQL has: it answers a Sync at once with a ReadyForQuery.
SYNC = b"S\0\0\0\4"
READY = b"Z\0\0\0\5I"


class Postgres:
    def __init__(self, bench: Bench) -> None:
        self.folder = bench.folder / "database"
        self.socket = self.folder / ".s.PGSQL.5432"
        self.control("start")
        bench.stack.callback(self.control, "stop")
        # Eight gates can open more than the default of 100.
        self.sql("ALTER SYSTEM SET max_connections = 200")
        self.control("stop")
        self.control("start")

    def control(self, verb: str) -> None:
        subprocess.run([CONTROL, verb, self.folder], check=True, stdout=subprocess.DEVNULL)

    def sql(self, statement: str, database: str = "actiond") -> str:
        options = ["--dbname", database, "--tuples-only", "--no-align", "--command", statement]
        return subprocess.check_output([CONTROL, "sql", self.folder, *options], text=True).strip()

    def new_store(self, database: str, relay: "Relay | None" = None) -> str:
        """Makes an empty database, and returns the line for `[gate]`."""
        self.sql(f"CREATE DATABASE {database} OWNER actiond")
        place = f"{relay.address}/{database}" if relay else f"/{database}?host={self.folder}"
        return f'store = "postgres://actiond@{place}"'


class Relay:
    """relay.rs says how it works. While it runs, any user of this machine can reach the throwaway database."""

    def __init__(self, bench: Bench, postgres: Postgres) -> None:
        self.postgres = postgres
        command = [str(bench.load), "relay", str(postgres.socket)]
        self.child = subprocess.Popen(command, stdin=subprocess.PIPE, stdout=subprocess.PIPE, text=True)
        bench.stack.enter_context(self.child)
        bench.stack.callback(self.child.terminate)
        self.address = self.read_line()

    def read_line(self) -> str:
        assert self.child.stdout
        return self.child.stdout.readline().strip() or sys.exit("the relay has ended")

    def set_delay(self, milliseconds: int) -> None:
        print(milliseconds * 1000, file=self.child.stdin, flush=True)
        self.read_line()

    def added_milliseconds(self, exchanges: int) -> float:
        """How much longer a round trip is through the relay than over the Unix socket."""
        host, port = self.address.split(":")
        with socket.socket(socket.AF_UNIX) as direct, socket.create_connection((host, int(port))) as relayed:
            direct.connect(str(self.postgres.socket))
            return round_trip_milliseconds(relayed, exchanges) - round_trip_milliseconds(direct, exchanges)


def round_trip_milliseconds(connection: socket.socket, exchanges: int) -> float:
    greeting = b"user\0actiond\0\0"
    exchange(connection, struct.pack("!II", 8 + len(greeting), PROTOCOL_3) + greeting)
    return median(exchange(connection, SYNC) for _ in range(exchanges)) * 1000


def exchange(connection: socket.socket, message: bytes) -> float:
    """The seconds until PostgreSQL is ready for the next message."""
    started = time.perf_counter()
    connection.sendall(message)
    answer = b""
    while not answer.endswith(READY):
        answer += connection.recv(4096) or sys.exit(f"PostgreSQL closed the connection after {answer!r}")
    return time.perf_counter() - started
