"""The script that installs what make needs, on a made-up machine with a stand-in for apt-get."""
import shutil
import tempfile
from pathlib import Path

from harness import SOURCE, Case, main, run

RECORD = 'echo "${0##*/} $*" >> "${0%/*}/log"'


class Needs(Case):
    def need(self, **programs):
        """The machine has a compiler, lowdown, every header but hwloc's, and `programs`."""
        folder = Path(tempfile.mkdtemp())
        self.addCleanup(shutil.rmtree, folder)
        compiler = '[ "$1" = --version ] || { read -r line; [ "$line" != "#include <hwloc.h>" ]; }'
        always = {"cc": compiler, "id": "echo 0", "log": "", "lowdown": "true"}
        for name, body in {**always, **programs}.items():
            path = folder / name.replace("_", "-")
            path.write_text(f"#!/bin/sh\n{body}\n" if body else "")
            path.chmod(0o755)
        result = run("/bin/sh", SOURCE / "tools/scripts/need.sh", "build",
                     env={"PATH": str(folder), "CC": "cc"})
        return result, (folder / "log").read_text()

    def test_nothing_is_missing(self):
        result, log = self.need(cc="true", cmake="true", apt_get=RECORD)
        self.expect(result, out=[])
        self.assertEqual(log, "")

    def test_root_installs_and_says_so(self):
        result, log = self.need(apt_get=RECORD)
        self.expect(result, out=["Installing what is missing, with apt-get: cmake libhwloc-dev"])
        self.assertRegex(log, r"^apt-get .*update\napt-get .*install .* cmake libhwloc-dev\n$")

    def test_a_user_goes_through_sudo(self):
        result, log = self.need(apt_get="false", id="echo 1000", sudo=RECORD)
        self.expect(result)
        self.assertRegex(log, r"\nsudo .*apt-get .*install .* cmake libhwloc-dev\n$")

    def test_no_password_is_asked_for_what_is_optional(self):
        user = {"cmake": "true", "apt_get": "false", "id": "echo 1000"}
        result, log = self.need(**user, sudo=f'{RECORD}; [ "$1" != -n ]')
        self.assertEqual((result.returncode, log), (0, "sudo -n true\n"))
        _, log = self.need(**user, sudo=RECORD)
        self.assertRegex(log, r"\nsudo .*apt-get .*install .* libhwloc-dev\n$")

    def test_otherwise_it_is_named(self):
        for programs in {}, {"apt_get": "false"}, {"apt_get": RECORD, "id": "echo 1000"}:
            result, log = self.need(**programs)
            self.assertEqual((result.returncode, log), (1, ""))
            self.assertRegex(result.stderr, "Please install .*: cmake\n")

    def test_what_is_optional_stops_nothing(self):
        result, _ = self.need(cmake="true")
        self.assertEqual(result.returncode, 0)
        self.assertRegex(result.stderr, "optional.*: libhwloc-dev\n")


main()
