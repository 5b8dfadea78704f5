"""Who runs the host, and what the kernel gives it."""

import os
import subprocess
import sys
from typing import NamedTuple

import pytest
from conformance.keeper import closed_folders

import skillyard

NOBODY = 65534
NEEDED_PATHS = [
    os.path.realpath(path)
    for path in (
        sys.base_prefix,
        sys.prefix,
        os.path.dirname(skillyard.__path__[0]),
        os.path.dirname(__file__),
    )
]


class Mode(NamedTuple):
    name: str
    user: int
    namespaces: bool
    landlock_abi: int | None = None
    """What the host is told of the kernel, in place of the truth."""
    outer_filter: str = ""
    """A system call filter that the host runs under. `host.py` names them."""


def _has_namespaces(user):
    """Asked of util-linux, so that a fault of ours cannot make a mode vanish."""
    command = ["unshare", "--fork", "--pid", "--net", "--mount-proc", *(["--map-root-user"] if user else [])]
    become = {} if user == os.geteuid() else {"user": user, "group": user, "extra_groups": []}
    return subprocess.run([*command, "true"], capture_output=True, cwd="/", **become).returncode == 0


def _possible_modes():
    users = [os.geteuid()]
    if users == [0] and (_has_namespaces(0) or not closed_folders(NEEDED_PATHS)):
        users.append(NOBODY)
    for user in users:
        name = "user" if user else "root"
        if _has_namespaces(user):
            yield Mode(f"{name}+namespaces", user, namespaces=True)
        yield Mode(name, user, namespaces=False)
    yield Mode("old-kernel", users[0], namespaces=False, landlock_abi=1)


MODES = list(_possible_modes())
NO_LANDLOCK = Mode("no-landlock", os.geteuid(), namespaces=False, landlock_abi=0)
AS_IN_DOCKER = Mode("as-in-docker", os.geteuid(), namespaces=False, outer_filter="docker")
LISTENER_TAKEN = [
    Mode(f"listener-taken,{mode.name}", mode.user, mode.namespaces, outer_filter="listener")
    for mode in (MODES[0], MODES[-1])
]
OLDER_KERNELS = [
    Mode(f"landlock{abi}", os.geteuid(), namespaces=False, landlock_abi=abi) for abi in range(1, 6)
] + [mode._replace(name=f"landlock1,{mode.name}", landlock_abi=1) for mode in MODES[:-1] if mode.user][:1]
"""Landlock governs only the rights that a ruleset names, so this kernel then acts as the older one does."""
two_modes = pytest.mark.parametrize("mode", [MODES[0], MODES[-1]], ids=lambda mode: mode.name)
"""The most and the least that a kernel gives, for rules that do not depend on the user."""
