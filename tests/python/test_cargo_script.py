"""The R package's build script, with stand-ins for cargo and rustc."""

import os
import shutil
import subprocess
import tarfile
import tempfile
import unittest
from pathlib import Path

PACKAGE = Path(__file__).parents[2] / "rpkg"


class CargoScript(unittest.TestCase):
    def build(self, rustc):
        folder = Path(self.enterContext(tempfile.TemporaryDirectory()))
        for part in ("bin", "src/staged/rust/netbag/src", "vendor"):
            (folder / part).mkdir(parents=True)
        for source in ("build.rs", "src/lib.rs"):
            (folder / "src/staged/rust/netbag" / source).touch()
        shutil.copy(PACKAGE / "DESCRIPTION", folder)
        with tarfile.open(folder / "src/staged/vendor.tar.xz", "w:xz") as archive:
            archive.add(folder / "vendor", "vendor")
        programs = {
            "rustc": f"echo 'rustc {rustc}'",
            "cargo": 'echo "cargo $* in $CARGO_HOME"; [ "$1" = --version ]',
            "Rscript": "echo target",
        }
        for name, code in programs.items():
            (folder / "bin" / name).write_text(f"#!/bin/sh\n{code}\n")
            (folder / "bin" / name).chmod(0o755)
        environment = {
            "PATH": f"{folder}/bin:{os.defpath}",
            "HOME": str(folder / "home"),
            "R_HOME": str(folder),
        }
        command = ["sh", PACKAGE / "tools/cargo.sh"]
        run = subprocess.run(command, cwd=folder / "src", env=environment, capture_output=True, text=True)
        return run.stdout + run.stderr

    def test_an_old_rustc_is_refused_before_anything_is_built(self):
        said = self.build("1.75.0 (82e1608df 2023-12-21)")
        self.assertIn("rustup update", said)
        self.assertNotIn("cargo rustc", said)

    def test_it_takes_two_jobs_and_stays_out_of_the_home_folder(self):
        self.assertRegex(self.build("1.100.0"), r"cargo rustc .*--jobs 2 .* in /.*/src/target/cargo-home")
