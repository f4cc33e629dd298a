"""Fails unless the machine code of each quiet holds a store-load fence: quiet_fences.py LIBRARY."""

import platform
import re
import shutil
import subprocess
import sys

# Not just any locked instruction: those of a mutex would pass for a fence.
FENCES = {
    "x86_64": r"\bmfence|\block (or|add)[lq]? +\$0x0,",
    "aarch64": r"\bdmb\s+(ish|sy)$",
    "ppc64le": r"\t(hw)?sync\s*$",
    "riscv64": r"\bfence(\s+rw,rw)?$",
}
QUIETS = ["shmem_quiet", "shmem_ctx_quiet", "shmem_pe_quiet", "shmem_ctx_pe_quiet"]
CALL_DEPTH = 3


def output(*command):
    return subprocess.run(command, check=True, capture_output=True, text=True).stdout


def has_fence(bodies, address, depth):
    body = bodies.get(address, "")
    if re.search(FENCES[platform.machine()], body, re.M):
        return True
    callees = {int(found, 16) for found in re.findall(r"\b([0-9a-f]+) <[^+>]+>$", body, re.M)}
    return depth > 0 and any(has_fence(bodies, callee, depth - 1) for callee in callees)


def main(library):
    if platform.machine() not in FENCES or not shutil.which("objdump"):
        print("skipped: needs objdump, and one of", ", ".join(FENCES))
        return 77
    code = output("objdump", "-d", "--no-show-raw-insn", library)
    functions = re.findall(r"^([0-9a-f]+) <.*>:\n((?:.+\n)+)", code, re.M)
    bodies = {int(address, 16): body for address, body in functions}
    symbols = re.findall(r"^(\w+) \w (\w+)", output("nm", "-D", library), re.M)
    addresses = {name: int(address, 16) for address, name in symbols}
    unfenced = [name for name in QUIETS if not has_fence(bodies, addresses[name], CALL_DEPTH)]
    print("no store-load fence in:", ", ".join(unfenced) or "none")
    return len(unfenced)


if __name__ == "__main__":
    sys.exit(main(sys.argv[1]))
