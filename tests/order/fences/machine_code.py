"""A library's machine code, as paths along which the instructions that order memory are met."""

import re
import subprocess
from collections import namedtuple

# What an instruction can be. One that is several things in turn has a tuple of sets.
FULL = "a store-load fence"
FULL_BESIDE_UPDATE = "a store-load fence, which an atomic update is not"
RELEASE_FENCE = "a release fence"
ACQUIRE_FENCE = "an acquire fence"
RELEASE = "a store-release"
RELEASE_8 = "a store-release of 8 bytes"
ACQUIRE = "a load-acquire"
ACQUIRE_8 = "a load-acquire of 8 bytes"
ACQUIRING = "an update that acquires"
RELEASING = "an update that releases"
UPDATE = ({ACQUIRING}, {RELEASING})

Architecture = namedtuple("Architecture", "kinds implicit call jump branch leave ret")
LSE = r"(cas|swp|ld(add|clr|eor|set))"
ARCHITECTURES = {
    "Advanced Micro Devices X86-64": Architecture(
        kinds=[
            # Not just any locked instruction: those of a mutex would pass for a fence.
            (r"mfence|lock (or|add)[lq]? +\$0x0,", ({FULL},)),
            (r"lock |xchg .*\(", UPDATE),
        ],
        # Every load acquires, every store releases, and every update is a full fence.
        implicit={FULL_BESIDE_UPDATE, RELEASE_FENCE, ACQUIRE_FENCE, RELEASE, RELEASE_8, ACQUIRE,
                  ACQUIRE_8},
        call=r"(addr32 )?call", jump=r"jmpq? +[0-9a-f]+ <", branch=r"j\w+ +[0-9a-f]+ <",
        leave=r"(notrack |bnd )?jmp", ret=r"(repz )?ret"),
    "AArch64": Architecture(
        kinds=[
            (r"dmb (ish|sy)$", ({FULL, FULL_BESIDE_UPDATE, RELEASE_FENCE, ACQUIRE_FENCE},)),
            (r"dmb ishld", ({ACQUIRE_FENCE},)),
            (r"dmb ishst", ({RELEASE_FENCE},)),  # GCC 14 puts it after a `dmb ishld`
            (r"stlu?r x", ({RELEASE, RELEASE_8},)),
            (r"stlu?r", ({RELEASE},)),
            (r"lda(r|pr|pur) x", ({ACQUIRE, ACQUIRE_8},)),
            (r"lda(r|pr|pur)", ({ACQUIRE},)),
            (rf"{LSE}al[bh]? |bl .*<__aarch64_\w+_acq_rel>", UPDATE),
            (rf"{LSE}a[bh]? |ldaxr|bl .*<__aarch64_\w+_acq>", ({ACQUIRING},)),
            (rf"{LSE}l[bh]? |stlxr|bl .*<__aarch64_\w+_rel>", ({RELEASING},)),
        ],
        implicit=set(),
        call=r"blr? ", jump=r"b [0-9a-f]+ <", branch=r"(b\.\w+|[ct]bn?z) ", leave=r"br ", ret=r"ret"),
}

RETURN = "the return"
ELSEWHERE = "a jump to other code"
DEEPEST = 4


def output(*command):
    return subprocess.run(command, check=True, stdout=subprocess.PIPE, text=True).stdout


def call_of(name):
    return f"a call of {name}"


def architecture_of(library, readelf):
    return ARCHITECTURES.get(re.search(r"Machine: +(.*)", output(readelf, "-h", library))[1])


class Code:
    def __init__(self, library, objdump, readelf):
        self.architecture = architecture_of(library, readelf)
        self.read_symbols(output(readelf, "-sW", library))
        listing = output(objdump, "-d", "--no-show-raw-insn", library)
        lines = re.findall(r"^ *([0-9a-f]+):\t(.*)", listing, re.M)
        addresses = [int(address, 16) for address, _ in lines]
        self.texts = dict(zip(addresses, (text for _, text in lines)))
        self.after = dict(zip(addresses, addresses[1:]))
        self.skip_plain_instructions()

    def skip_plain_instructions(self):
        """Paths go straight to the next instruction that orders memory, or that can lead elsewhere."""
        machine = self.architecture
        matters = re.compile("|".join([*(pattern for pattern, _ in machine.kinds), machine.call,
                                       machine.jump, machine.branch, machine.leave, machine.ret]))
        for address, after in reversed(list(self.after.items())):
            if (after in self.after and self.starts.isdisjoint((after, self.after[after]))
                    and not matters.match(self.texts[after].replace("\t", " "))):
                self.after[address] = self.after[after]

    def read_symbols(self, table):
        """A static function is named FILE:NAME. Linkers list the other local ones under no file."""
        self.entries, self.statics, self.starts = {}, set(), set()
        file = ""
        for address, kind, binding, visibility, name in re.findall(
                r"^ *\d+: (\w+) +\w+ (FILE|FUNC) +(\w+) +(\w+) +(?:ABS|\d+) ?(\S*)", table, re.M):
            if kind == "FILE":
                file = name
                continue
            if ".cold" in name:
                continue
            address = int(address, 16)
            self.starts.add(address)
            if file and binding == "LOCAL" and visibility == "DEFAULT":
                self.statics.add(address)
                name = f"{file}:{name if '.part' in name else name.partition('.')[0]}"
            self.entries[name] = address

    def steps(self, address, stack, entry, enters_statics):
        """The ways on from an instruction: what is met, and the next address and stack, or the end.
        Static functions are entered, since the compiler might as well have inlined them."""
        text = self.texts[address].replace("\t", " ")
        machine = self.architecture
        after = self.after.get(address)
        onward = [] if after in self.starts or after is None else [((), after, stack)]
        for pattern, met in machine.kinds:
            if re.match(pattern, text):
                return [(met, *way[1:]) for way in onward]

        def returning(met, end):
            return (met, stack[-1], stack[:-1]) if stack else (met, end, ())

        if re.match(machine.ret, text):
            return [returning((), RETURN)]
        named = re.search(r"([0-9a-f]+) <([\w.]+)", text)
        target = int(named[1], 16) if named else None
        called = ({call_of(named[2] if named else "a pointer")},)
        may_enter = enters_statics and target in self.statics
        if re.match(machine.call, text):
            if not enters_statics or not onward:
                return []
            if may_enter and len(stack) < DEEPEST:
                return [((), target, stack + (after,))]
            return [(called, after, stack)]
        is_jump = re.match(machine.jump, text)
        if is_jump or re.match(machine.branch, text):
            # Identical functions are merged by making one a jump to the other.
            is_function = target in self.starts or "@plt>" in text
            stays = not is_function or may_enter or address == entry
            taken = ((), target, stack) if stays else returning(called, ELSEWHERE)
            return [taken] + ([] if is_jump else onward)
        if re.match(machine.leave, text):
            return [returning(called, ELSEWHERE)]
        return onward

    def progress(self, function, wanted, goal=None, enters_statics=True):
        """How many of `wanted`, in order, each path has met when it ends, or when it meets `goal`.
        Unless it enters statics, only paths that return without calling anything count."""
        entry = self.entries[function]
        counts, seen, frontier = set(), set(), [(entry, (), 0)]
        while frontier:
            state = frontier.pop()
            if state in seen:
                continue
            seen.add(state)
            address, stack, before = state
            for met, place, next_stack in self.steps(address, stack, entry, enters_statics):
                count = before
                for kinds in met:
                    count += count < len(wanted) and wanted[count] in kinds
                if any(goal in kinds for kinds in met):
                    counts.add(count)
                elif place not in (RETURN, ELSEWHERE):
                    frontier.append((place, next_stack, count))
                elif not goal and (enters_statics or place == RETURN):
                    counts.add(count)
        return counts
