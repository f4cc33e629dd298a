"""Runs the test of ucx_perftest that matches a row of core_rows.c, over shared memory."""

import os
import socket
import subprocess
import sys

TESTS = {"put": "ucp_put_bw", "fetch_add": "ucp_fadd"}
OPERATIONS = 5_000_000


def free_port() -> int:
    with socket.socket() as probe:
        probe.bind(("127.0.0.1", 0))
        return int(probe.getsockname()[1])


def nanoseconds(test: str) -> float:
    """A server and a client, each on a core of its own, which meet over the loopback interface."""
    cores = sorted(os.sched_getaffinity(0))
    os.environ["UCX_TLS"] = "posix,self"
    command = ["ucx_perftest", "-p", str(free_port()), "-c"]
    serve = ["stdbuf", "-oL", *command, str(cores[-1])]
    ask = [*command, str(cores[0]), "127.0.0.1", "-t", test, "-s", "8", "-n", str(OPERATIONS)]
    with subprocess.Popen(serve, stdout=subprocess.PIPE, text=True) as server:
        try:
            if not any("Waiting for connection" in line for line in server.stdout or []):
                sys.exit("ucx_rows: the server did not start")
            table = subprocess.check_output([*ask, "-f", "-v"], text=True)
        finally:
            server.kill()
    operations_per_second = float(table.splitlines()[-1].split(",")[-1])
    return 1e9 / operations_per_second


for row in sys.argv[1:]:
    print(row, f"{nanoseconds(TESTS[row]):.3f}" if row in TESTS else "-")
