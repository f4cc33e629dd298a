"""Runs the test of ucx_perftest that matches a row of core_rows.c or block_rows.c.

It runs over shared memory, unless UCX_TLS names another transport.
"""

import os
import re
import socket
import subprocess
import sys

TESTS = {"put": "ucp_put_bw", "fetch_add": "ucp_fadd"}
OPERATIONS = 5_000_000
BLOCK_TESTS = {"get": "ucp_get", "put": "ucp_put_bw"}
MIB = 1 << 20
BLOCK_BYTES = 256 * MIB
IN_FLIGHT = 16


def free_port() -> int:
    with socket.socket() as probe:
        probe.bind(("127.0.0.1", 0))
        return int(probe.getsockname()[1])


def nanoseconds(test: str, size: int, count: int, *options: str) -> float:
    """A server and a client, each on a core of its own, which meet over the loopback interface."""
    cores = sorted(os.sched_getaffinity(0))
    os.environ.setdefault("UCX_TLS", "posix,self")
    command = ["ucx_perftest", "-p", str(free_port()), "-c"]
    serve = ["stdbuf", "-oL", *command, str(cores[-1])]
    ask = [*command, str(cores[0]), "127.0.0.1", "-t", test, "-s", str(size), "-n", str(count)]
    with subprocess.Popen(serve, stdout=subprocess.PIPE, text=True) as server:
        try:
            if not any("Waiting for connection" in line for line in server.stdout or []):
                sys.exit("ucx_rows: the server did not start")
            table = subprocess.check_output([*ask, *options, "-f", "-v"], text=True)
        finally:
            server.kill()
    operations_per_second = float(table.splitlines()[-1].split(",")[-1])
    return 1e9 / operations_per_second


def result(row: str) -> str:
    if row in TESTS:
        return f"{nanoseconds(TESTS[row], 8, OPERATIONS):.3f}"
    if not (found := re.fullmatch(r"(get|put)_(\d+)", row)):
        return "-"
    size = int(found[2])
    count = BLOCK_BYTES // size
    options = ["-w", str(count // 4), "-O", str(IN_FLIGHT)]
    return f"{nanoseconds(BLOCK_TESTS[found[1]], size, count, *options) * MIB / size:.3f}"


for name in sys.argv[1:]:
    print(name, result(name))
