"""Runs bash for a session, and starts it again with its variables and folder whenever it ends.

This process stays the worker's first, so the session's /tmp and background processes outlive an `exit`.
"""

import os
import signal
import sys
from typing import NoReturn

from skillyard.sandbox.guest.channel import read_exactly
from skillyard.sandbox.messages import StartShell

_NEEDS_UNIX = "The shell needs Linux or macOS."
# The host sends `MARKER NUMBER SAVE_FIRST COMMAND` and a NUL. The answer, among the output, is
# `MARKER NUMBER STATUS` between NULs, and the status 999 comes first, to say that bash has taken the command.
# bash saves its state as it exits, and also first if it is told to.
# The loop is one line, so that bash counts the lines of an error from the command's start. It runs the
# command outside any function, where `declare` would make a local variable, and reports in its condition,
# which `break` and `continue` cannot skip. After `set -a` its own variables would be exported, and a long
# command would then be too much for any program's environment.
_LOOP = r"""
[[ -f $__sy_state ]] && builtin source "$__sy_state" >/dev/null 2>&1;
export -n __sy_state __sy_marker __sy_given;
exec 60<&0 61>&1 62>&2 </dev/null >/dev/null 2>&1;
shopt -s expand_aliases;
__sy_save() { { builtin declare -p; builtin shopt -p; builtin shopt -po allexport noclobber noglob pipefail;
  builtin declare -f; builtin alias -p; builtin umask -p;
  builtin printf 'builtin cd -- %q\n' "$PWD"; } >|"$__sy_state"; };
__sy_next() {
  __sy_status=$?; builtin set +euvx; builtin ulimit -S -m hard;
  if [[ $__sy_number ]]; then
    builtin printf '\0%s %s %s\0' "$__sy_marker" "$__sy_number" "$__sy_status" >&61;
    __sy_number= __sy_command=;
  fi;
  builtin trap - TERM;
  builtin trap '{ builtin set +euvx; builtin ulimit -S -m hard; __sy_save; } 2>/dev/null' EXIT;
  until [[ $__sy_command == "$__sy_marker "* ]]; do
    IFS= builtin read -r -d '' -u 60 __sy_command || builtin exit;
  done;
  __sy_number=${__sy_command:33:12};
  builtin printf '\0%s %s 999\0' "$__sy_marker" "$__sy_number" >&61;
  if [[ ${__sy_command:46:1} == 1 ]]; then __sy_save; fi;
  __sy_command=${__sy_command:48};
  builtin export -n __sy_command __sy_number __sy_status;
  builtin ulimit -S -m "$__sy_number"; builtin return 0;
};
__sy_number= __sy_command=;
while :; do while __sy_next; do
  builtin eval "$__sy_command" </dev/null >&61 2>&62 60<&- 61>&- 62>&-;
done; done
"""
_IGNORED_BY_PYTHON = ("SIGPIPE", "SIGXFSZ")


def keep_running(order: StartShell) -> NoReturn:
    if sys.platform == "win32":
        raise OSError(_NEEDS_UNIX)
    state = os.path.join(os.environ["TMPDIR"], ".shell-state")
    if order.state:
        with open(state, "wb") as file:
            file.write(order.state)
    given = "".join(f"\n{name}={value}" for name, value in os.environ.items()) + "\n"
    own = {"__sy_state": state, "__sy_marker": order.marker, "__sy_given": given}
    variables = {**os.environ, **own}
    command = [order.bash, "--norc", "-c", " ".join(_LOOP.split()), "bash"]
    defaults = [getattr(signal, name) for name in _IGNORED_BY_PYTHON]
    # `kill 0` is a common way to end a script's children, and must not end the session.
    for number in (signal.SIGTERM, signal.SIGINT, signal.SIGHUP):
        signal.signal(number, lambda *_: None)
    while True:
        status = _wait_for(os.posix_spawn(order.bash, command, variables, setsigdef=defaults))
        os.write(1, b"\0%b 0 %d\0" % (order.marker.encode(), status))
        # The saved state has every variable, and one that was unset must stay so.
        variables = own if os.path.exists(state) and not order.state else {**os.environ, **own}
        if _host_is_gone():
            os._exit(0)


def run_on_terminal(order: StartShell) -> NoReturn:
    """An interactive bash on a terminal of the sandbox's own. The user's real one never enters it."""
    if sys.platform == "win32":
        raise OSError(_NEEDS_UNIX)
    import fcntl
    import pty
    import select
    import struct
    import termios

    def resize(rows: int, columns: int) -> None:
        fcntl.ioctl(terminal, termios.TIOCSWINSZ, struct.pack("4H", rows, columns, 0, 0))

    pid, terminal = pty.fork()
    if pid == 0:
        for name in _IGNORED_BY_PYTHON:
            signal.signal(getattr(signal, name), signal.SIG_DFL)
        os.execv(order.bash, ["bash", "--norc", *order.arguments])
    assert order.terminal
    resize(*order.terminal)
    os.set_blocking(terminal, False)
    typed = b""
    while True:
        # A background process can keep the terminal open after bash has ended.
        ready, writable, _ = select.select(
            [terminal] if typed else [0, terminal], [terminal] * bool(typed), [], 0.1
        )
        if 0 in ready:
            # Five bytes of header: `d` and a length before what was typed, or `s` and a new size.
            kind, first, second = struct.unpack("=cHH", read_exactly(0, 5))
            if kind == b"s":
                resize(first, second)
            else:
                typed = bytes(read_exactly(0, first))
        try:
            if writable:
                typed = typed[os.write(terminal, typed) :]
            if terminal in ready:
                sys.stdout.buffer.write(os.read(terminal, 1 << 16))
                sys.stdout.buffer.flush()
        except BlockingIOError:
            continue
        except OSError:
            os._exit(_wait_for(pid))
        if not ready and (ended := os.waitpid(pid, os.WNOHANG))[0]:
            os._exit(_as_a_shell_reports(ended[1]))


def _wait_for(pid: int) -> int:
    """Orphans become this process's children, so it reaps them too."""
    if sys.platform == "win32":
        raise OSError(_NEEDS_UNIX)
    while (ended := os.wait())[0] != pid:
        pass
    return _as_a_shell_reports(ended[1])


def _as_a_shell_reports(status: int) -> int:
    code = os.waitstatus_to_exitcode(status)
    return code if code >= 0 else 128 - code


def _host_is_gone() -> bool:
    if sys.platform == "win32":
        raise OSError(_NEEDS_UNIX)
    import select

    poller = select.poll()
    poller.register(0, 0)  # A hang-up is reported unasked.
    return bool(poller.poll(0))
