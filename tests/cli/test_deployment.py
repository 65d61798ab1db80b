"""What the program needs from, and assumes about, the machine that it runs on."""

import json
import os
import re
import shutil
import subprocess
from pathlib import Path

import pytest

from .program import FACE_DETECTOR, IS_SANITIZED, PHOTO, PROGRAM, SCORER, build_command, run, run_json


def test_a_moved_program_still_has_its_weights():
    moved = subprocess.check_output([shutil.copy(PROGRAM, "./moved"), "faces", PHOTO, "--json"], text=True)
    assert moved == run("faces", PHOTO, "--json", "--model", FACE_DETECTOR, "--quality-model", SCORER).stdout


@pytest.mark.skipif(IS_SANITIZED, reason="a sanitizer needs the shared runtime")
def test_the_program_needs_only_the_c_library():
    dynamic_section = subprocess.check_output(["readelf", "--dynamic", PROGRAM], text=True)
    needed = set(re.findall(r"\(NEEDED\).*\[(\w+)", dynamic_section))
    assert {"libc"} <= needed <= {"libc", "libm", "libdl", "libpthread", "librt", "ld"}


def test_the_default_thread_count_follows_the_affinity_mask():
    cpus = os.sched_getaffinity(0)
    assert 1 <= run_json("info")[0]["threads"] <= len(cpus)
    assert run_json("info", preexec_fn=lambda: os.sched_setaffinity(0, [min(cpus)]))[0]["threads"] == 1


@pytest.mark.parametrize(
    ("contents", "quota"),
    [
        ({"cpu.max": "100000 100000"}, 1),
        ({"cpu.max": "150000 100000"}, 2),
        ({"cpu.max": "max 100000"}, 256),
        ({"a/cpu.max": "20000 100000", "a/b/cpu.max": "400000 100000"}, 1),
        ({"cpu/cpu.cfs_quota_us": "50000", "cpu/cpu.cfs_period_us": "100000"}, 1),
        ({"cpu/a/b/cpu.cfs_quota_us": "-1", "cpu/a/b/cpu.cfs_period_us": "100000"}, 256),
    ],
)
def test_the_default_thread_count_follows_the_cgroup_quota(contents, quota):
    """Mock files stand in for the cgroup hierarchy, in a mount namespace of the test's own."""
    for name, text in contents.items():
        Path("mock", name).parent.mkdir(parents=True, exist_ok=True)
        Path("mock", name).write_text(text + "\n")
    Path("membership").write_text("3:cpuset:/other\n2:cpu,cpuacct:/a/b\n0::/a/b\n")
    script = 'mount --bind mock /sys/fs/cgroup && mount --bind membership /proc/$$/cgroup && exec "$@"'
    in_namespace = ["unshare", "--map-root-user", "--mount", "sh", "-c", script, "sh"]
    if subprocess.run([*in_namespace, "true"], capture_output=True).returncode != 0:
        pytest.skip("needs user and mount namespaces")
    info = json.loads(subprocess.check_output([*in_namespace, *build_command("info", "--json")]))
    assert info["threads"] == min(quota, len(os.sched_getaffinity(0)))
