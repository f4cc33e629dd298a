#!/usr/bin/python3
"""A shared counter and a put, through mpi4py."""
from array import array

from mpi4py import MPI

world = MPI.COMM_WORLD
cells = array("l", [0, -1])
win = MPI.Win.Create(cells, cells.itemsize, comm=world)
assert len(win.tomemory()) == 2 * cells.itemsize and win.flavor == MPI.WIN_FLAVOR_CREATE
ticket = array("l", [-1])
win.Lock_all()
win.Fetch_and_op(array("l", [1]), ticket, 0)
win.Rput(array("l", [world.rank]), (world.rank + 1) % world.size, target=1).Wait()
win.Unlock_all()
assert sorted(world.allgather(ticket[0])) == list(range(world.size))
try:
    win.Put(ticket, 0)
    raise AssertionError("a put outside any epoch went through")
except MPI.Exception as error:
    assert error.Get_error_class() == MPI.ERR_RMA_SYNC and "no access epoch" in str(error)
win.Free()
assert cells[1] == (world.rank - 1) % world.size
