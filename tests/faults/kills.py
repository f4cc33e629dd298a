"""Kills a PE, oshrun or its keeper at a seeded moment. The job must end with the right name and
status, and leave no process and no file. Run as: kills.py BUILD FIRST_SEED RUNS WAY..."""
import ctypes
import os
import random
import signal
import subprocess
import sys
import tempfile
import time
from collections import Counter
from pathlib import Path

BUILD = Path(sys.argv[1]).resolve()
PES = 4
JOB = [BUILD / "bin/oshrun", "-n", str(PES), BUILD / "tests/bin/faults_mortal"]
PHASES = ["loading", "starting", "working", "finalizing"]
PATIENCE = 60
AN_HOUR = 3600_000_000
PR_SET_CHILD_SUBREAPER = 36


def environment(way, folder):
    settings = {"TMPDIR": folder, "HOME": folder, "FARSIDE_WAY": "agent" if way == "agent" else "auto"}
    if way[-1].isdigit():
        settings.update(FARSIDE_TRANSPORT=way[:-1], FARSIDE_NODE_SIZE=way[-1], UCX_TLS="tcp,self")
    return {**os.environ, **settings}


def children_of(parent):
    found = []
    for stat in Path("/proc").glob("[0-9]*/stat"):
        try:
            if int(stat.read_text().rpartition(")")[2].split()[1]) == parent:
                found.append(int(stat.parent.name))
        except (OSError, IndexError):
            continue  # it has ended meanwhile
    return found


def wait_until(condition, what):
    deadline = time.monotonic() + PATIENCE
    while not (result := condition()):
        assert time.monotonic() < deadline, what
        time.sleep(0.001)
    return result


def has_no_children():
    """This process inherits the job's orphans, so it has none only when all have ended."""
    try:
        while os.waitpid(-1, os.WNOHANG)[0]:
            continue
    except ChildProcessError:
        return True
    return False


def end_descendants():
    while not has_no_children():
        for child in children_of(os.getpid()):
            os.kill(child, signal.SIGKILL)


def run(seed, way, lengths, folder):
    chance = random.Random(seed)
    target = chance.choice(["oshrun", "keeper", *PHASES, *PHASES[1:]])
    pe = chance.randrange(PES)
    if target in PHASES:
        phase = PHASES.index(target)
        order = [pe, phase, int(chance.random() * lengths[phase])]
    else:
        order = [pe, 0, AN_HOUR]  # keeps the job, and so the keeper's pid, alive
    job = subprocess.Popen([*JOB, *map(str, order)], env=environment(way, folder), cwd=folder,
                           text=True, stdout=subprocess.DEVNULL, stderr=subprocess.PIPE)
    moment = time.monotonic() + chance.random() * sum(lengths) * 1.2e-6
    expected = 137, f"farside: PE {pe} was killed by SIGKILL\n"
    if target not in PHASES:
        is_keeper = target == "keeper"
        pid = wait_until(lambda: children_of(job.pid), "no keeper")[0] if is_keeper else job.pid
        time.sleep(max(0, moment - time.monotonic()))
        os.kill(pid, signal.SIGKILL)
        expected = (137, "farside: oshrun was killed by SIGKILL\n") if is_keeper else (-9, "")
    errors = job.communicate(timeout=PATIENCE)[1]
    assert (job.returncode, errors) == expected, (target, order, job.returncode, errors)
    if target in PHASES:
        assert has_no_children(), "a process outlived oshrun"
    wait_until(has_no_children, "a process lives on")
    assert not os.listdir(folder), os.listdir(folder)
    return target


def main(first, runs, ways):
    assert ctypes.CDLL(None).prctl(PR_SET_CHILD_SUBREAPER, 1, 0, 0, 0) == 0
    tally = Counter()
    with tempfile.TemporaryDirectory() as folder:
        lengths = {way: [int(word) for word in subprocess.check_output(
            JOB, env=environment(way, folder), timeout=PATIENCE).split()] for way in set(ways)}
        for seed in range(first, first + runs):
            way = ways[seed % len(ways)]
            try:
                tally.update([way, run(seed, way, lengths[way], folder)])
            except BaseException:
                print(f"seed {seed}, way {way}", file=sys.stderr)
                end_descendants()
                raise
    print(*(f"{name}: {count}" for name, count in sorted(tally.items())), sep=", ")


main(int(sys.argv[2]), int(sys.argv[3]), sys.argv[4:])
