"""The manual's code compiles, its links lead somewhere, and what is made from it is current."""
import os
import re
import shutil
import sys
from pathlib import Path
from xml.etree import ElementTree

from harness import BUILD, SOURCE, main
from products import Case, code_blocks, defined_names, output, require

DOCS = SOURCE / "docs"
PAGES = [SOURCE / "README.md", SOURCE / "CHANGELOG.md", SOURCE / "CONTRIBUTING.md",
         *sorted(DOCS.glob("*.md"))]
CALLS = {name.partition("@")[0] for name in defined_names(BUILD / "lib/libfarside.so")
         if re.match("far_(?!shmem|nvshmem|face)", name)}


def prose_of(page):
    return re.sub(r"^```.*?^```", "", page.read_text(), flags=re.M | re.S)


def links_of(page):
    return re.findall(r"\]\(([^)]*)\)", re.sub(r"`[^`\n]*`", "", prose_of(page)))


def anchors_of(page):
    return {re.sub(r"[^\w -]", "", title).lower().replace(" ", "-")
            for title in re.findall(r"^#+ (.*)", prose_of(page), re.M)}


class Code(Case):
    def compile(self, source, *flags):
        output(BUILD / "bin/oshcc", "-std=c11", "-Wall", "-Werror", "-xc", "-", "-xnone", *flags,
               "-o", self.folder / "program", input=source, env={"FARSIDE_CC": os.environ["CC"]})

    def test_every_block_compiles(self):
        """A block with an #include is a whole file. Any other is statements: see fragment.h."""
        blocks = [(page, block) for page in PAGES for block in code_blocks(page, "c")]
        self.assertGreater(len(blocks), 1)
        for page, block in blocks:
            with self.subTest(page=page.name, block=block.splitlines()[0]):
                if "#include <mpi.h>" in block:
                    if shutil.which("mpicc") and any(BUILD.glob("lib/libfarside-mpi-*")):
                        # Open MPI's wrapper adds its headers only if an argument names a file.
                        (self.folder / "mpi.c").write_text(block)
                        output("mpicc", "-Wall", "-Werror", "-fsyntax-only", self.folder / "mpi.c")
                elif "#include" in block:
                    self.compile(block, *([] if "main(" in block else ["-c"]))
                else:
                    statements = re.sub("<<<.*>>>", "", block)
                    self.compile(f"void fragment(void)\n{{\n{statements}}}\n", "-c", "-Wno-unused",
                                 "-include", Path(__file__).with_name("fragment.h"))

    def run_first_block(self, page, *options, status=0):
        self.compile(code_blocks(DOCS / page, "c")[0])
        return output(BUILD / "bin/oshrun", *options, self.folder / "program", status=status)

    def test_the_first_programs_run(self):
        for page in "guide.md", "openshmem.md":
            self.assertEqual(sorted(self.run_first_block(page, "-n", 3).splitlines()),
                             [f"{pe} heard from {(pe - 1) % 3}" for pe in range(3)])

    def test_programs_print_what_their_pages_show(self):
        for page, options, status in ("memory.md", [], 0), ("failures.md", ["--enable-recovery"], 137):
            lines = self.run_first_block(page, "-n", 2, *options, status=status).splitlines()
            self.assertEqual(len(lines), 2)
            for line in lines:
                self.assertIn(f"\n    {line}\n", (DOCS / page).read_text())


class Links(Case):
    def test_each_leads_to_a_file_and_a_heading(self):
        broken = []
        for page in PAGES:
            for link in links_of(page):
                name, _, anchor = link.partition("#")
                target = page.parent / name if name else page
                if "://" not in link and not (target.exists() and
                                              (not anchor or anchor in anchors_of(target))):
                    broken.append(f"{page.name}: {link}")
        self.assertEqual(broken, [])

    def test_each_path_that_is_named_exists(self):
        path = r"`((?:bench|cmake|docs|examples|src|tests|tools)/[a-z0-9_./-]*)[` ]"
        self.assertEqual([f"{page.name}: {name}" for page in PAGES
                          for name in re.findall(path, prose_of(page))
                          if not (SOURCE / name).exists() and not (SOURCE / f"{name}.c").exists()], [])

    def test_the_readme_leads_to_every_page(self):
        reached = {SOURCE / link.partition("#")[0] for link in links_of(SOURCE / "README.md")}
        self.assertEqual(set(DOCS.glob("*.md")) - reached, set())


class Reference(Case):
    page = (DOCS / "reference.md").read_text()

    def test_describes_exactly_the_exported_calls(self):
        self.assertIn("far_put", CALLS)
        self.assertEqual(set(re.findall(r"`(far_\w+)\(", self.page)), CALLS)

    def test_explains_every_error_code(self):
        header = (SOURCE / "include/farside.h").read_text()
        self.assertEqual(set(re.findall(r"^\| `(FAR_ERR_\w+)`", self.page, re.M)),
                         set(re.findall(r"(FAR_ERR_\w+) =", header)))


class Man(Case):
    def rendered(self, name):
        require("lowdown", "groff")
        page, = BUILD.glob(f"share/man/*/{name}.?")
        text = output("groff", "-k", "-man", "-Tutf8", "-ww", "-P-cbou", page)
        self.assertNotRegex(text, r"troff:|warning: .*(macro|escape)|`|\]\(|\| ---")
        self.assertRegex(text, r"(?s)\nNAME\n.*\nDESCRIPTION\n.*\nSEE ALSO\n")
        return " ".join(text.split())

    def expect_options(self, page, *command):
        text = self.rendered(page)
        options = re.findall(r"^  (?:-\w, )?(-[\w-]+)", output(*command, "--help"), re.M)
        self.assertIn("--check", options)
        self.assertEqual([option for option in options if option not in text], [])

    def test_every_option_is_there(self):
        self.expect_options("oshrun", BUILD / "bin/oshrun")
        self.expect_options("farside", BUILD / "bin/farside", "mpi")
        self.assertIn("--showme:link", self.rendered("oshc++"))

    def test_every_call_has_a_page_with_its_signature(self):
        text = self.rendered("farside.h")
        self.assertEqual(set(re.findall(r"(far_\w+)\([^;`]*?\);", text.split("DESCRIPTION")[0])), CALLS)
        self.assertEqual({page.stem for page in BUILD.glob("share/man/man3/far_*")}, CALLS)
        self.assertEqual(self.rendered("far_put"), text)

    def test_every_openshmem_call_has_a_page(self):
        require("lowdown")
        names = {name.partition("@")[0] for name in defined_names(BUILD / "lib/libfarside.so")}
        calls = {name.rstrip("_") for name in names if f"p{name}" in names}
        calls |= set(re.findall(r"#define (shmem_\w+)", (SOURCE / "include/farside/shmem_generic.h").read_text()))
        self.assertGreater(len(calls), 1788)
        self.assertEqual({call for call in calls if not (BUILD / f"share/man/man3/{call}.3").exists()}, set())
        for family in re.findall(r"^## (.*)", (DOCS / "calls.md").read_text(), re.M):
            self.assertRegex(self.rendered(family), rf"NAME {family} .* SYNOPSIS #include <shmem.h> \w.*\);")

    def test_an_openshmem_page_has_signatures_and_types(self):
        text = self.rendered("shmem_ctx_uint8_put")
        self.assertIn("void shmem_ctx_TYPE_put(shmem_ctx_t ctx, TYPE *dest, const TYPE *source, "
                      "size_t nelems, int pe);", text)
        self.assertRegex(text, "TYPE is one of: int, .* uint8, .* SIZE is one of: 8, 16, 32, 64, 128")
        self.assertEqual(self.rendered("shmem_putmem"), text)
        self.assertIn("Cray pointer", self.rendered("shpalloc"))

    def test_settings(self):
        self.assertIn("FARSIDE_WAY values: auto, agent default: auto", self.rendered("farside-settings"))


class Chart(Case):
    def draw(self, page, status=0):
        return output(sys.executable, SOURCE / "bench/chart.py", page, self.folder / "chart.svg",
                      status=status)

    def test_it_shows_the_present_figures(self):
        self.draw(DOCS / "performance.md")
        self.assertTrue((self.folder / "chart.svg").read_text() == (DOCS / "performance.svg").read_text(),
                        "Run bench/chart.py to renew docs/performance.svg.")

    def test_a_bar_is_as_long_as_its_ratios_logarithm(self):
        page = self.folder / "page.md"
        page.write_text("## A & B\n\n| | us | ratio |\n| --- | --- | --- |\n| `a<b` | 1 | 10 |\n"
                        "| c | 1 | 1,000 |\n| d | 1 | 0.1 |\n| e | 1 | |\n")
        self.draw(page)
        drawing = ElementTree.parse(self.folder / "chart.svg")
        bars = [(float(bar.get("x")), float(bar.get("width")))
                for bar in drawing.findall("{*}rect[@class='bar']")]
        (one, unit), *others = bars
        self.assertEqual(others, [(one, 3 * unit), (one - unit, unit)])
        self.assertLessEqual({"A & B", "a<b"}, {text.text for text in drawing.findall("{*}text")})

    def test_a_ratio_that_is_no_number_is_refused(self):
        page = self.folder / "page.md"
        page.write_text("## A\n\n| | us | ratio |\n| --- | --- | --- |\n| a | 1 | many |\n")
        self.assertIn('"many"', self.draw(page, status=1))


main()
