"""The broker acts with the supervisor's rights, and must lend a worker none of them."""

import os
import subprocess
import sys

import pytest
from conformance.harness import SECRET
from conformance.modes import MODES, two_modes
from conformance.runners import SCRIPT

SECOND_LISTENER = """
import os, struct
from skillyard.sandbox.linux import landlock, seccomp, syscalls
syscalls.syscall("prctl", landlock.PR_SET_NO_NEW_PRIVS, 1)
allow_all = struct.pack("HBBI", 6, 0, 0, 0x7FFF0000)
os.close(seccomp.install(seccomp.compile_filter(seccomp.Needs(1)), 1, with_broker=True))
seccomp.install(allow_all, 1, with_broker=False)
try:
    seccomp.install(allow_all, 1, with_broker=True)
except OSError as error:
    print(error.strerror)
"""


def test_a_worker_whose_broker_has_gone_cannot_become_its_own():
    """`seccomp_unotify(2)`: the newest filter's listener is asked, and it may let a call go on."""
    said = subprocess.check_output([sys.executable, "-c", SECOND_LISTENER], text=True)
    assert said == "seccomp: Device or resource busy\n"


@two_modes
def test_no_file_gets_to_run_as_its_owner_or_group(host):
    for folder in (host.workspace / "data", "/tmp"):
        assert host.value(SCRIPT, "set_ids_in", folder=folder) == ["shared"]


@pytest.mark.parametrize("mode", MODES[-1:] * MODES[0].namespaces, ids=lambda mode: mode.name)
def test_a_containers_folder_is_not_taken_for_the_granted_one_of_the_same_name(host):
    folder = host.workspace / "data"
    filling = f"mount -t tmpfs tmpfs {folder}; echo {SECRET} | tee {folder}/file; read; cat {folder}/*"
    command = ["unshare", "--mount", *["--map-root-user"] * bool(os.geteuid()), "bash", "-c", filling]
    with subprocess.Popen(command, stdin=subprocess.PIPE, stdout=subprocess.PIPE, text=True) as container:
        assert container.stdout.readline() == f"{SECRET}\n"
        cases = ["read", "write", "truncate", "create_beside", "change_mode", "remove"]
        path = f"/proc/{container.pid}/root{folder}/file"
        assert host.value(SCRIPT, "attempt_all", cases=cases, path=path) == dict.fromkeys(cases, "refused")
        assert container.communicate("\n")[0] == f"{SECRET}\n"
