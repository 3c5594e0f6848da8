#!/usr/bin/env python3
"""Measures a `dist` binary on loopback, and prints the tables of docs/performance.md."""

import argparse
import os
import tempfile
from collections.abc import Callable
from contextlib import ExitStack
from pathlib import Path

import approval
import cluster
import endurance
import footprint
import growth
import inbox
import large_handlers
import neighbours
import search
import storage
import throughput
from harness import Bench, build_load

PARTS: dict[str, Callable[[Bench], None]] = {
    "throughput": throughput.against_baseline,
    "languages": throughput.by_language,
    "sqlite": throughput.on_sqlite,
    "facts": throughput.with_facts,
    "postgres": throughput.on_postgres,
    "cluster": cluster.measure,
    "storage": storage.measure,
    "neighbours": neighbours.measure,
    "growth": growth.measure,
    "approval": approval.measure,
    "start": footprint.start,
    "waiting": footprint.waiting,
    "endurance": endurance.measure,
    "large-handlers": large_handlers.measure,
    "inbox": inbox.measure,
    "search": search.measure,
}


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("binary", type=Path, help="such as target/dist/actiond")
    parser.add_argument("parts", nargs="*", help=f"any of {', '.join(PARTS)}; the default is all")
    parser.add_argument(
        "--beside", type=Path, metavar="BINARY", help="another build, to measure in turns with the first"
    )
    parser.add_argument("--postgres", action="store_true", help="run neighbours on PostgreSQL instead of SQLite")
    parser.add_argument("--quick", action="store_true", help="short runs on little data, which show only that it works")
    # Not /tmp, which may be in memory, where a flush costs nothing.
    parser.add_argument("--folder", default="/var/tmp", help="on the disk to measure; endurance needs 20 GB")
    args = parser.parse_args()
    if unknown := set(args.parts) - set(PARTS):
        parser.error(f"there is no part {', '.join(unknown)}; choose from {', '.join(PARTS)}")
    for binary in filter(None, [args.binary, args.beside]):
        if not (binary.is_file() and os.access(binary, os.X_OK)):
            parser.error(f"{binary} is not a program; `cargo build --profile dist` makes target/dist/actiond")
    beside = args.beside and args.beside.resolve()
    with tempfile.TemporaryDirectory(dir=args.folder, prefix="actiond-load.") as tools:
        load = build_load(Path(tools))
        for part in args.parts or PARTS:
            print(f"\n## {part}\n", flush=True)
            with tempfile.TemporaryDirectory(dir=args.folder, prefix="actiond-bench.") as folder, ExitStack() as stack:
                # PostgreSQL may run as another user.
                os.chmod(folder, 0o755)
                PARTS[part](Bench(args.binary.resolve(), beside, args.quick, args.postgres, load, Path(folder), stack))


if __name__ == "__main__":
    main()
