"""Holds machine code to the rules of rules.py.

    check.py OBJDUMP READELF LIBRARY library|inline|mpi
    check.py OBJDUMP READELF LIBRARY emptied COMPILER LIST_OF_OBJECTS

The second form empties each barrier of order.h in turn, and fails unless a rule is then broken.
"""

import re
import subprocess
import sys
import tempfile
from pathlib import Path

from machine_code import Code, architecture_of
from rules import QUICK, RULES, SOME, WITNESSES

ROOT = Path(__file__).resolve().parents[3]


def functions_of(code, patterns):
    return list(filter(re.compile(patterns.replace(" ", "|")).fullmatch, code.entries))


def breaches(code, rules):
    for rule in rules:
        wanted = [kind for kind in rule.wanted if kind not in code.architecture.implicit]
        for function in functions_of(code, rule.functions) if wanted else []:
            counts = code.progress(function, wanted, rule.goal, rule.paths != QUICK)
            count = (max if rule.paths == SOME else min)(counts, default=0)
            if count < len(wanted):
                yield (f"{function}: {rule.paths} to {rule.goal or 'its end'} must have "
                       f"{'; then '.join(wanted)}. Missing: {wanted[count]}")


def absences(code, rules):
    for rule in rules:
        for pattern in rule.functions.split():
            if not functions_of(code, pattern):
                yield f"there is no function {pattern}"


def rebuild(compiler, objects, source, order_h, folder):
    """The library, with one of its files compiled against another order.h."""
    (folder / "base").mkdir()
    (folder / "base/order.h").write_text(order_h)
    others = [path for path in Path(objects).read_text().split(";")
              if not path.endswith(f"/{source}.o")]
    subprocess.run([compiler, "-O2", "-fPIC", "-shared", "-fvisibility=hidden", "-D_GNU_SOURCE",
                    "-fno-semantic-interposition", f"-I{folder}", f"-I{ROOT}/src",
                    f"-I{ROOT}/include", ROOT / "src" / source, *others, "-Wl,-Bsymbolic-functions",
                    "-o", folder / "emptied.so"], check=True)
    return folder / "emptied.so"


def unnoticed_barriers(architecture, tools, compiler, objects):
    whole = (ROOT / "src/base/order.h").read_text()
    for barrier in re.findall(r"^static inline void (order_\w+)", whole, re.M):
        source, function, kind = WITNESSES[barrier]
        if kind in architecture.implicit:
            print(f"{barrier} is no instruction here")
            continue
        emptied = re.sub(rf"({barrier}\(void\)\n{{\n).*?^}}", r"\1}", whole, flags=re.M | re.S)
        with tempfile.TemporaryDirectory() as folder:
            code = Code(rebuild(compiler, objects, source, emptied, Path(folder)), *tools)
        code.entries = {function: code.entries[function]}
        found = [breach for breach in breaches(code, RULES["library"])
                 if breach.endswith(f"Missing: {kind}")]
        if not found:
            yield f"{function} keeps the rules without {barrier}"
        for breach in found:
            print(f"without {barrier}, {breach}")


def main(objdump, readelf, library, subject, *arguments):
    architecture = architecture_of(library, readelf)
    if not architecture:
        print("skipped: only the instructions of x86-64 and aarch64 are known")
        return 77
    if subject == "emptied":
        faults = list(unnoticed_barriers(architecture, (objdump, readelf), *arguments))
    else:
        code = Code(library, objdump, readelf)
        faults = [*absences(code, RULES[subject]), *breaches(code, RULES[subject])]
    for fault in faults:
        print("FAILED:", fault)
    return 1 if faults else 0


if __name__ == "__main__":
    sys.exit(main(*sys.argv[1:]))
