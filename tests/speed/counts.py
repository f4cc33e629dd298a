"""Fails if a quick path takes more instructions than its ceiling, as callgrind counts them.

    counts.py GROUP [LAUNCHER...] -- PROGRAM [ARGUMENT...]
"""

import re
import shutil
import statistics
import subprocess
import sys
import tempfile
from pathlib import Path

# For each call, with its caller's setting of arguments. About a tenth above what was counted.
CEILINGS = {
    "shmem": {"shmem_long_p": 19, "shmem_long_g": 20, "shmem_long_atomic_fetch_add": 21,
              "shmem_long_atomic_add": 20, "shmem_long_put_nbi": 20, "shmem_long_get_nbi": 20,
              "shmem_putmem_16": 56, "shmem_quiet": 12},
    "core": {"far_put": 57, "far_get": 58, "far_atomic": 95, "far_flush": 27},
    "batched": {"batched_put": 168, "batched_atomic": 286, "batched_get": 604,
                "batched_fetch": 658},
    "mpi": {"mpi_put_flush": 111, "mpi_get_flush": 110, "mpi_fetch_and_op_flush": 148,
            "mpi_put_block": 177, "mpi_put_vector": 650, "mpi_put_indexed": 728,
            "mpi_put_fence": 254, "mpi_lock_unlock": 144, "mpi_alloc_free_mem": 804},
}


def count(paths, launcher, program):
    """The instructions of each run of each path, in its own thread only."""
    options = ["--toggle-collect=path_*", "--dump-after=end_of_run", "--compress-strings=no",
               "--combine-dumps=yes", "--vgdb=no"]
    with tempfile.TemporaryDirectory() as folder:
        subprocess.run([*launcher, "valgrind", "-q", "--tool=callgrind", *options,
                        f"--callgrind-out-file={folder}/%p", *program], check=True)
        text = "".join(file.read_text(errors="replace") for file in Path(folder).iterdir())
    runs = re.findall(r"^fn=path_(\w+)\n.*?^totals: (\d+)", text, re.M | re.S)
    return {path: [int(total) for name, total in runs if name == path] for path in paths}


def main(group, *command):
    if not shutil.which("valgrind"):
        print("skipped: there is no valgrind")
        return 77
    ceilings = CEILINGS[group]
    split = command.index("--")
    failed = False
    for path, runs in count(ceilings, command[:split], command[split + 1:]).items():
        median = statistics.median_low(runs)
        is_within = 0 < median <= ceilings[path]
        verdict = "within" if is_within else "NOT within"
        print(f"{path}: {median} instructions, {verdict} {ceilings[path]}")
        failed |= not is_within
    return int(failed)


if __name__ == "__main__":
    sys.exit(main(*sys.argv[1:]))
