#!/usr/bin/env python3
"""A block store whose workers come and go. It needs NumPy, and no launcher:

    python3 block_store.py

Each worker publishes one shard of blocks, and then takes no further part. The reader fetches from
all of them at once and checks every block. It kills one worker, admits a new one, and goes on.
With FARSIDE_NODE_SIZE=1 the blocks travel over the network.
"""

import asyncio
import sys

import numpy as np
import numpy.typing as npt

import farside

WORKERS = 3
BLOCKS = 32  # in a shard
WORDS = 8192  # in a block
BLOCK_BYTES = 8 * WORDS
BATCH = 8  # blocks in one request
REQUESTS = 10  # to each worker, before the kill and again after it


def contents(shard: int, block: int) -> npt.NDArray[np.int64]:
    first = (shard * BLOCKS + block) * WORDS
    return np.arange(first, first + WORDS, dtype=np.int64)


def serve(shard: int) -> None:
    blocks = farside.zeros((BLOCKS, WORDS), np.int64)
    for block in range(BLOCKS):
        blocks[block] = contents(shard, block)
    with farside.join() as job, job.team.expose(blocks, read_only=True) as region:
        print(region.publish().hex(), flush=True)  # any channel may carry the descriptor
        sys.stdin.read()  # the reader closes this when it is done


class Shard:
    """The reader's view of one shard, and of the worker that holds it at present."""

    worker: asyncio.subprocess.Process
    connection: farside.Connection

    def __init__(self, job: farside.Job, number: int) -> None:
        self.job = job
        self.number = number
        self.random = np.random.default_rng(number)
        self.checked = 0
        self.workers = 0

    async def admit_worker(self) -> None:
        pipe = asyncio.subprocess.PIPE
        self.worker = await asyncio.create_subprocess_exec(
            sys.executable, __file__, "worker", str(self.number), stdin=pipe, stdout=pipe)
        assert self.worker.stdout
        descriptor = bytes.fromhex((await self.worker.stdout.readline()).decode())
        self.connection = await self.job.connect_async(descriptor, timeout=30)
        self.workers += 1

    async def dismiss_worker(self) -> None:
        self.connection.close()
        assert self.worker.stdin
        self.worker.stdin.close()
        await self.worker.wait()

    async def request(self) -> None:
        wanted = self.random.choice(BLOCKS, BATCH, replace=False)
        batch = np.empty((BATCH, WORDS), np.int64)
        try:
            await self.connection.get_list(zip(wanted * BLOCK_BYTES, batch))
        except farside.PeerError as error:
            print(f"Shard {self.number} gets a new worker: {error}")
            await self.dismiss_worker()
            await self.admit_worker()
            await self.connection.get_list(zip(wanted * BLOCK_BYTES, batch))
        for block, words in zip(wanted, batch):
            if not np.array_equal(words, contents(self.number, block)):
                sys.exit(f"Block {block} of shard {self.number} is wrong")
        self.checked += BATCH

    async def read(self, is_worker_killed: bool) -> None:
        for _ in range(REQUESTS):
            await self.request()
        if is_worker_killed:
            self.worker.kill()
            while self.workers == 1:  # requests may succeed until the death is noticed
                await self.request()
                await asyncio.sleep(0.01)
        for _ in range(REQUESTS):
            await self.request()


async def main() -> None:
    with farside.join() as job:
        shards = [Shard(job, number) for number in range(WORKERS)]
        await asyncio.gather(*(shard.admit_worker() for shard in shards))
        await asyncio.gather(*(shard.read(is_worker_killed=shard.number == 1) for shard in shards))
        await asyncio.gather(*(shard.dismiss_worker() for shard in shards))
    print(f"{sum(shard.checked for shard in shards)} blocks from "
          f"{sum(shard.workers for shard in shards)} workers, of which one was killed: correct")


if __name__ == "__main__":
    if sys.argv[1:2] == ["worker"]:
        serve(int(sys.argv[2]))
    else:
        asyncio.run(main())
