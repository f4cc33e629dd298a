"""run.py FOLDER [OPTION ...]: runs each fuzzer in FOLDER from its seeds, with libFuzzer's options.
An input that fails is saved in FOLDER; give it to its fuzzer to see the failure again."""
import struct
import subprocess
import sys
import tempfile
from pathlib import Path

(PUT, GET, PUT_STRIDED, GET_STRIDED, ACCUMULATE, COMPARE_SWAP, NOTIFY, LOOK_UP, LOCK, UNLOCK,
 WIRE_PUT) = range(11)
FETCHING, UINT64, DOUBLE_COMPLEX, SUM = 3, 7, 12, 2
STARTS = [0, 0, 0x10003000]  # of each region of batches.c


def command(kind, region, flags=0, size=0, payload=b"", element=0, op=0):
    return struct.pack("=4B2HQ", kind, flags, element, op, size, region, STARTS[region] + 96) + payload


def batches(region):
    strides = struct.pack("=qQ", -16, 8)
    return [command(PUT, region, 0, 64, b"x" * 64) + command(GET, region, FETCHING, 40),
            command(PUT_STRIDED, region, 1, 16, strides + b"y" * 16),
            command(GET_STRIDED, region, FETCHING, 32, strides),
            command(ACCUMULATE, region, FETCHING, 16, b"z" * 16, UINT64, SUM),
            command(ACCUMULATE, region, 0, 32, b"z" * 32, DOUBLE_COMPLEX, SUM),
            command(COMPARE_SWAP, region, FETCHING, 8, bytes(8) + b"w" * 8, UINT64),
            command(NOTIFY, region) * 3 + command(LOOK_UP, region, FETCHING, 32),
            command(LOCK, region) * 2 + command(UNLOCK, region),
            command(WIRE_PUT, region, 1, 24, bytes(24))]


MESSAGE, WRITE, WRITTEN, READ, DATA = range(3, 8)


def frame(kind, key=0, number=0):
    return struct.pack("=2IQ", kind, number, key)


def message(body, kind=0, position=1):
    return frame(MESSAGE, number=32 + len(body)) + struct.pack("=2Q2I2B6x", 0, position, 0, 0, kind, 1) + body


def outsiders():
    stranger, client, publisher = b"\0", b"\1", b"\2"
    buffer = struct.pack("=4Q", 0, 32, 1, 0)
    blocks = struct.pack("=4Q", 0, 24, 200, 8)
    moves = frame(WRITE, 1) + bytes(256) + frame(READ, 2)
    return [stranger + bytes(16), *(client + message(batch) for batch in batches(0)),
            client + message(command(WIRE_PUT, 0, 1, 32, buffer)) + frame(DATA) + b"v" * 32,
            client + message(command(WIRE_PUT + 1, 0, 1, 64, buffer + blocks, op=1)) + frame(WRITTEN),
            client + message(command(WIRE_PUT, 0, 1, 64, buffer + blocks, op=1)) + frame(DATA) + b"v" * 32,
            *(publisher + moves + message(bytes(40), 1, position) for position in range(400, 1300, 200))]


SEEDS = {
    "descriptors": [b"FARD\1\4ab" + bytes(48), b"FARD\1\6ab" + b"c" * 48],
    "outsiders": outsiders(),
    "batches": [batch for region in range(len(STARTS)) for batch in batches(region)],
    "pmi": [b"cmd=response_to_init pmi_version=1 rc=0\n", b"cmd=my_kvsname kvsname=kvs_7_0\n",
            b"cmd=maxes kvsname_max=256 vallen_max=1024\n", b"cmd=put_result rc=-1 msg=full\n",
            b"cmd=get_result rc=0 msg=success value=gA-_09z\n"],
    "settings": [b"FARSIDE_WAY=agent\nFARSIDE_HUGE_PAGES=off\nFARSIDE_TIMEOUT=30",
                 b"SHMEM_SYMMETRIC_SIZE=1.5GiB\nSHMEM_DEBUG=", b"SMA_SYMMETRIC_SIZE=.25e3k",
                 b"FARSIDE_HUGEPAGES=1\nFARSIDE_INTERFACE=eth0\nFARSIDE_WIRE_MIN=18446744073709551615"],
    "hosts": [b"a slots=2\nb:3\nc\n", b"\xef\xbb\xbf# rack 1\r\n\r\n n-1.x\tslots = 4 # four\r\n",
              b"a\na\nb:2147483645\n", b"a:2,b,10.0.0.1:4"],
}

folder = Path(sys.argv[1])
for name, seeds in SEEDS.items():
    with tempfile.TemporaryDirectory() as corpus:
        for number, seed in enumerate(seeds):
            Path(corpus, str(number)).write_bytes(seed)
        result = subprocess.run(
            [folder / f"fuzz_{name}", "-close_fd_mask=2", "-max_len=1024", "-timeout=60", "-reload=0",
             f"-artifact_prefix={folder}/{name}-", *sys.argv[2:], corpus],
            stdout=subprocess.PIPE, stderr=subprocess.STDOUT, text=True, errors="replace")
    lines = result.stdout.splitlines()
    print(f"{name}:", *lines[-80 if result.returncode else -2:], sep="\n    ", flush=True)
    if result.returncode:
        sys.exit(1)
