"""The check of the source's shape, on small made-up trees."""
import sys
import tempfile
from pathlib import Path

from harness import SOURCE, Case, main, run

HEADERS = ["include/public.h", "src/base/a.h", "src/core/a.h", "src/mpi/a.h", "tests/a.h"]


class Shape(Case):
    def faults(self, file, text):
        with tempfile.TemporaryDirectory() as top:
            files = {name: "/* A job. */\n" for name in HEADERS}
            files["docs/architecture.md"] = (SOURCE / "docs/architecture.md").read_text()
            for name, content in {**files, file: text}.items():
                Path(top, name).parent.mkdir(parents=True, exist_ok=True)
                Path(top, name).write_text(content)
            result = run(sys.executable, SOURCE / "tools/scripts/shape.py", top)
        self.assertEqual(result.returncode, bool(result.stderr))
        return result.stderr

    def including(self, file, header):
        return self.faults(file, f"/* A job. */\n#include {header}\n")

    def test_includes_may_point_down_or_within(self):
        for header in '"base/a.h"', '"a.h"', "<public.h>", "<stdio.h>":
            self.assertEqual(self.including("src/core/b.c", header), "")

    def test_and_nowhere_else(self):
        for file, header in [("src/base/b.c", '"core/a.h"'), ("src/base/b.c", '"../core/a.h"'),
                             ("src/base/b.c", "<core/a.h>"), ("src/shmem/b.c", '"mpi/a.h"'),
                             ("include/b.h", '"base/a.h"'), ("tools/b.c", '"../tests/a.h"')]:
            self.assertRegex(self.including(file, header), f"^{file} includes .*/a.h, which is not")

    def test_other_faults(self):
        self.assertIn("in no folder", self.including("src/new/b.c", '"base/a.h"'))
        self.assertIn("comment on its job", self.faults("src/base/b.c", "int b;\n"))
        self.assertIn("500 lines", self.faults("src/base/b.c", "/* A job. */" + "\n" * 500))


main()
