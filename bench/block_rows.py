"""The rows of block_rows.c, from Python: the same pools, order of blocks and operations in flight."""

import statistics
import sys
import time
from collections import deque
from collections.abc import Callable, Iterator
from functools import partial
from itertools import count

import numpy as np

import farside

MIB = 1 << 20
TARGET, POOL, SMALLEST, LIST, IN_FLIGHT = 1, 32 * MIB, 4096, 256, 16
SAMPLES = count(1)


def random_numbers() -> Iterator[int]:
    state = 1
    while True:
        state = (state * 6364136223846793005 + 1442695040888963407) % 2**64
        yield state >> 24


def shuffled_blocks(blocks: int) -> tuple[list[int], list[int]]:
    """For each transfer, its block here and its block at the target."""
    orders = [0] * blocks, [0] * blocks
    numbers = random_numbers()
    for block in range(blocks):
        for order in orders:
            other = next(numbers) % (block + 1)
            order[block] = order[other]
            order[other] = block
    return orders


class Row:
    def __init__(self, name: str, team: farside.Team, part: farside.Part, pool: memoryview) -> None:
        verb, *form, size = name.split("_")
        if verb not in ("get", "put") or not size.isdigit() or int(size) < SMALLEST or POOL % int(size):
            sys.exit(f"block_rows.py: there is no row {name}")
        block = int(size)
        self.team = team
        self.is_put = verb == "put"
        self.blocks = np.frombuffer(pool, np.uint64).reshape(POOL // block, -1)
        self.here, self.there = shuffled_blocks(len(self.blocks))
        pieces = [(there * block, self.blocks[here]) for here, there in zip(self.here, self.there)]
        self.posts: list[Callable[[], farside.Operation[None]]]
        if form:
            self.posts = [partial(part.put_list if self.is_put else part.get_list,
                                  pieces[first:first + LIST]) for first in range(0, len(pieces), LIST)]
        else:
            self.posts = [partial(part.put if self.is_put else part.get, *piece) for piece in pieces]

    def move_blocks(self, rounds: int) -> int:
        is_origin = self.team.rank != TARGET
        # Each word names its place at the target, and its sample.
        first = next(SAMPLES) << 32
        pattern = np.arange(first, first + POOL, 8, dtype=np.uint64).reshape(self.blocks.shape)
        if is_origin:
            pattern[self.here] = pattern[self.there]
        if is_origin == self.is_put:
            self.blocks[:] = pattern
        self.team.barrier()
        start = time.perf_counter_ns()
        in_flight: deque[farside.Operation[None]] = deque()
        for _ in range(rounds if is_origin else 0):
            for post in self.posts:
                if len(in_flight) == IN_FLIGHT:
                    in_flight.popleft().wait()
                in_flight.append(post())
        for operation in in_flight:
            operation.wait()
        ns = time.perf_counter_ns() - start
        self.team.barrier()
        if not np.array_equal(self.blocks, pattern):
            sys.exit("wrong result: block_rows.py: the blocks differ from their pattern")
        return ns

    def agree(self, answer: bool) -> bool:
        self.team.broadcast(shared := bytearray([answer]))
        return bool(shared[0])

    def median_ns(self) -> float:
        """As time_row in timing.h."""
        rounds = 1
        self.move_blocks(rounds)
        start = time.monotonic()
        while not self.agree(self.move_blocks(rounds) > 2e7 or time.monotonic() - start > 1):
            rounds *= 2
        return statistics.median(self.move_blocks(rounds) / rounds for _ in range(5))


def main() -> None:
    pool = farside.alloc(POOL)
    with farside.join() as job, job.team.expose(pool) as region:
        for name in sys.argv[1:]:
            ns = Row(name, job.team, region[TARGET], pool).median_ns()
            if job.team.rank != TARGET:
                print(f"{name} {ns * MIB / POOL:.3f}")


if __name__ == "__main__":
    main()
