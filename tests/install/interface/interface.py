"""The build has the binary interface that interface.txt lists, and its libraries offer no more."""
import difflib
import re
import sys
from pathlib import Path

from describe import describe
from harness import BUILD, main
from products import Case, defined_names, output

LIBRARY = BUILD / "lib/libfarside.so"
ADVICE = """
A line with - is a break for programs that are already compiled. If all lines have +, give new
symbols a version in cmake/libfarside.map, and build the target update_interface_list."""


class List(Case):
    def test_nothing_has_changed(self):
        if sys.maxsize < 2**32:
            self.skipTest("the list is for 64-bit machines")
        listed = Path(__file__).with_name("interface.txt").read_text()
        changes = difflib.unified_diff(listed.splitlines(), describe(LIBRARY).splitlines(),
                                       "listed", "built", lineterm="", n=1)
        if report := "\n".join(changes):
            self.fail(f"\n{report}{ADVICE}")


class Libraries(Case):
    def test_the_shared_one_needs_only_libc(self):
        dynamic = output("readelf", "--dynamic", LIBRARY, env={"LC_ALL": "C"})
        self.assertRegex(dynamic, r"soname: \[libfarside\.so\.0\]")
        for needed in re.findall(r"NEEDED.*\[(.*)\]", dynamic):
            self.assertRegex(needed, r"^(lib(c|dl|pthread|gcc_s)\.so|ld-linux|ld64)")

    def test_the_static_one_has_the_same_names_but_no_stand_ins(self):
        stand_ins = {"fork", "ibv_fork_init", "pthread_attr_setstack"}
        self.assertEqual(defined_names(LIBRARY.with_suffix(".a")) | stand_ins,
                         {name.partition("@")[0] for name in defined_names(LIBRARY)})

    def test_a_module_has_only_its_entry(self):
        hook = BUILD / "lib/farside/cuda_hook.so"
        self.assertEqual(defined_names(hook), {"InitializeInjection", "farside_on_cuda_start"})
        modules = set(BUILD.glob("lib/farside/*.so")) - {hook}
        if not modules:
            self.skipTest("no network module is built")
        for module in modules:
            self.assertEqual(defined_names(module), {"farside_module"})

    def test_an_mpi_layer_has_only_names_of_mpi_its_marker_and_the_gated_calls(self):
        layers = list(BUILD.glob("lib/libfarside-mpi-*.so"))
        if not layers:
            self.skipTest("no MPI layer is built")
        for layer in layers:
            self.assertEqual({name for name in defined_names(layer)
                              if not re.match("p?mpi[rx]?_", name, re.I)},
                             {"farside_mpi_layer", "process_vm_readv", "process_vm_writev"})


main()
