"""The files that every skill may read: the system's, and its interpreter's."""

import glob
import os
import re
import site
import stat
import sys
import sysconfig
from collections.abc import Iterator
from contextlib import suppress

import skillyard
from skillyard.sandbox.names import SECRET_NAMES
from skillyard.skills.places import around

DEVICES = ("/dev/null", "/dev/zero", "/dev/full", "/dev/random", "/dev/urandom")

# /etc is listed by name, because root owns its secrets and needs no privilege to read them.
_SYSTEM = """
/usr /bin /sbin /lib /lib32 /lib64 /nix/store /var/cache/fontconfig
/etc/alternatives /etc/ld.so.* /etc/ld-musl* /etc/localtime /etc/timezone /etc/os-release /etc/locale.alias
/etc/passwd /etc/group /etc/nsswitch.conf /etc/mime.types /etc/magic /etc/fonts /etc/python3* /etc/perl
/etc/ssl/certs /etc/ssl/cert.pem /etc/ssl/openssl.cnf /etc/pki/tls/certs /etc/pki/tls/openssl.cnf
/etc/pki/ca-trust /etc/ca-certificates /etc/crypto-policies
/proc/cpuinfo /proc/meminfo /proc/stat /sys/devices/system/cpu /sys/kernel/mm/transparent_hugepage
"""
# The settings of runtimes, converters and shells. Those of package managers and servers can hold passwords.
_FOR_PROGRAMS = """
/etc/java* /etc/.java /etc/jvm* /etc/maven/m2.conf /etc/maven/logging /etc/libreoffice /etc/chromium*
/etc/firefox* /etc/ImageMagick* /etc/GraphicsMagick* /etc/ghostscript /etc/texmf /etc/texlive /etc/groff
/etc/papersize /etc/paperspecs /etc/libpaper.d /etc/xml /etc/sgml /etc/R /etc/php/*/cli
/etc/php/*/mods-available /etc/php.ini /etc/php.d /etc/ruby /etc/mono /etc/dotnet /etc/octave*
/etc/matplotlibrc /etc/asciidoc /etc/emacs /etc/vim /etc/vimrc /etc/nanorc /etc/gdb /etc/clang /etc/terminfo
/etc/inputrc /etc/bash.bashrc /etc/bashrc /etc/zsh /etc/shells /etc/tmux.conf /etc/screenrc /etc/gtk-*
/etc/glvnd /etc/vulkan /etc/OpenCL /etc/drirc /etc/dconf /etc/X11/xkb /etc/gnutls /etc/xdg/user-dirs.*
/etc/xdg/mimeapps.list /etc/gprofng.rc /etc/manpath.config /etc/man_db.conf /etc/magic.mime /etc/mailcap
/etc/locale.conf /etc/default/locale /etc/hostname /etc/*-release /etc/debian_version /etc/issue
/etc/login.defs /etc/networks /etc/rpc /etc/dpkg /etc/pki/java /etc/pki/nssdb/*.txt /var/lib/dpkg
/var/lib/texmf /var/lib/ghostscript /var/lib/libreoffice /var/spool/libreoffice /var/lib/gems /var/lib/aspell
/var/lib/dictionaries-common /var/lib/xml-core /var/lib/sgml-base /var/cache/man /libx32 /proc/uptime
/proc/loadavg /proc/version /proc/filesystems /proc/vmstat /proc/sys/vm/overcommit_memory
/proc/sys/vm/max_map_count /proc/sys/kernel/os* /proc/sys/kernel/pid_max /proc/sys/kernel/random/uuid
/proc/sys/fs/inotify /sys/devices/system/node
"""
# Without resolv.conf, programs ask port 53 of their own machine, which leads to the gateway.
_NAME_LOOKUP = "/etc/hosts /etc/host.conf /etc/gai.conf /etc/services /etc/protocols"
_PUBLISHED = re.compile(
    r"node_modules|site-packages|__pycache__|(?:python|pypy)\d[\d.t]*|gems|perl5|rustlib|testdata|Cellar"
    r"|include|doc|man|locale|i18n|icons|fonts|terminfo|zoneinfo|texmf-dist"
)
"""Large trees that come whole from their makers. A key in one is a test's, and a search would take long."""
_ALWAYS_SEARCHED_DEPTH = 2
_INSIDE_A_PREFIX = ("bin", "lib", "lib64", "ssl", "pyvenv.cfg")


def system_paths(runs_programs: bool) -> list[str]:
    paths = _existing([*_SYSTEM.split(), *_cgroup_limits(), *_NAME_LOOKUP.split()])
    for path in _existing(_FOR_PROGRAMS.split()) if runs_programs else ():
        paths += public_parts(path) if path.startswith("/etc/") else [path]
    return paths


def public_parts(path: str, *, by_mode: bool = True) -> list[str]:
    """A path without the secrets in it. `by_mode` counts a file closed to other users as one."""
    if SECRET_NAMES.match(os.path.basename(path)):
        return []
    private, waiting = [], [(path, 1, False)]
    while waiting:
        folder, depth, is_published = waiting.pop()
        is_published = is_published or bool(_PUBLISHED.fullmatch(os.path.basename(folder)))
        if is_published and depth > _ALWAYS_SEARCHED_DEPTH:
            continue
        with suppress(OSError), os.scandir(folder) as entries:
            for entry in (entry for entry in entries if not entry.is_symlink()):
                if SECRET_NAMES.match(entry.name) or (by_mode and _is_closed_to_others(entry)):
                    private.append(entry.path)
                elif entry.is_dir():
                    waiting.append((entry.path, depth + 1, is_published))
    return around(path, private)


def _is_closed_to_others(entry: os.DirEntry[str]) -> bool:
    with suppress(OSError):
        return not entry.stat().st_mode & stat.S_IROTH
    return False


def _existing(patterns: list[str]) -> list[str]:
    found = (path for pattern in patterns for path in glob.glob(pattern))
    return [os.path.realpath(path) for path in found if os.path.exists(path)]


def _cgroup_limits() -> list[str]:
    """Libraries size their thread pools and buffers by these, and DuckDB stops if it may not read them."""
    own = ["/"]
    with suppress(OSError), open("/proc/self/cgroup") as file:
        own += [line.strip().split(":", 2)[2] for line in file]
    names = ("cpu.max", "cpu.cfs_*_us", "cpuset.cpus*", "memory.max", "memory.high", "memory.limit_in_bytes")
    groups = [f"/sys/fs/cgroup{kind}{glob.escape(group)}" for group in set(own) for kind in ("", "/*")]
    return [f"{group}/{name}" for group in groups for name in names]


def library_folders() -> list[str]:
    """Where the standard library and installed packages live. The operator trusts what is there."""
    folders = [sysconfig.get_path("stdlib"), *site.getsitepackages(), os.path.dirname(skillyard.__file__)]
    folders += [entry for entry in sys.path if os.path.basename(entry) in ("site-packages", "lib-dynload")]
    return [os.path.realpath(folder) for folder in folders if os.path.isdir(folder)]


def interpreter_paths() -> list[str]:
    """A prefix is not granted whole, since a virtual environment may share its folder with a project."""
    prefixes = {sys.prefix, sys.base_prefix}
    paths = [os.path.join(prefix, name) for prefix in prefixes for name in _INSIDE_A_PREFIX]
    return [os.path.realpath(path) for path in paths if os.path.exists(path)] + library_folders()


def importable_paths(folder: str) -> Iterator[str]:
    """The code in a folder on the import path, without the data and secrets that may lie beside it."""
    with os.scandir(folder) as entries:
        for entry in entries:
            is_package = os.path.exists(os.path.join(entry.path, "__init__.py"))
            is_code = is_package or (entry.name.endswith((".py", ".so")) and entry.name != "secrets.py")
            if is_code and not entry.is_symlink() and not SECRET_NAMES.match(entry.name):
                yield entry.path
