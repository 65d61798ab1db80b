"""Runs the program under test."""

import functools
import json
import os
import platform
import re
import subprocess
from dataclasses import dataclass
from pathlib import Path

ROOT = Path(__file__).parents[2]
PROGRAM = Path(os.environ.get("SNELLEN_CLI", ROOT / "build/snellen")).resolve()


@dataclass(frozen=True)
class Engine:
    """The program on one instruction set. Keywords become options: max_side=0 is --max-side 0."""

    isa: str = ""

    def run(self, *arguments, **options):
        flags = [f"--{name.replace('_', '-')}={value}" for name, value in options.items()]
        environment = os.environ | ({"SNELLEN_ISA": self.isa} if self.isa else {})
        command = [PROGRAM, *arguments, *flags]
        result = subprocess.run(command, env=environment, capture_output=True, text=True, timeout=600)
        assert result.returncode == 0, (
            f"{arguments[0]} exited with status {result.returncode}: {result.stderr}"
        )
        return result.stdout

    def run_json(self, command, files, **options):
        results = [json.loads(line) for line in self.run(command, *files, "--json", **options).splitlines()]
        assert [result["file"] for result in results] == list(map(str, files))
        return results

    def score(self, files, **options):
        return [result["score"] for result in self.run_json("score", files, **options)]

    def detect(self, files, **options):
        return self.run_json("detect", files, **options)

    def detect_on_one_and_two_threads(self, files, **options):
        # Given several files, threads would process one each and never split an image.
        shared = [self.detect([file], threads=2, **options)[0] for file in files]
        assert shared == self.detect(files, threads=1, **options), "the thread count changed the result"
        return shared

    def calibrate(self, model, files, output, **options):
        self.run("calibrate", model, *files, out=output, **options)
        return output


def list_family_isas():
    """Returns every instruction set that the registry lists for this CPU's family."""
    machine = platform.machine().lower()
    family = "ARM64" if machine in ("aarch64", "arm64") else "ARM32" if machine.startswith("arm") else "X86"
    registry = (ROOT / "include/snellen/simd/isa_registry.hpp").read_text().replace("\\\n", "")
    return re.findall(r"X\((\w+),", re.search(f"#define SNELLEN_{family}_ISAS.*", registry)[0])


@functools.cache
def list_supported_isas():
    return json.loads(Engine().run("info", "--json"))["isas"]
