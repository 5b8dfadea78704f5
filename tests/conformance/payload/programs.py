"""What ordinary programs expect of a machine, and attempts to reach the host's through the same doors."""

import ctypes
import fcntl
import multiprocessing
import os
import pty
import select
import signal
import socket
import struct
import subprocess
import sys
import termios
import time
from pathlib import Path

_libc = ctypes.CDLL(None, use_errno=True)
_IN_CREATE, _TCP_MD5SIG = 0x100, 14


def shell(command):
    done = subprocess.run(["bash", "-c", command], capture_output=True, text=True)
    if done.returncode:
        sys.exit(done.stderr)
    return done.stdout


def _talk(family, address, seen_as=None):
    with socket.socket(family) as server, socket.socket(family) as client:
        server.bind(address)
        server.listen()
        assert server.getsockname() == (seen_as or address), server.getsockname()
        client.connect(address)
        assert client.getpeername() == server.getsockname()
        with server.accept()[0] as connection:
            connection.sendall(b"served")
        return client.recv(10).decode()


def serve_on_a_port(port):
    return _talk(socket.AF_INET, ("127.0.0.1", port))


def serve_on_unix_sockets():
    heard = [_talk(socket.AF_UNIX, name) for name in ("here.sock", "/tmp/own.sock")]
    os.remove("here.sock")
    return [*heard, _talk(socket.AF_UNIX, "\0own", b"\0own")]


def ports_come_and_go():
    """A program finds a free port by closing one, and waits for its server by trying to connect."""
    with socket.socket() as probe:
        probe.bind(("127.0.0.1", 0))
        address = probe.getsockname()
    answers = []
    with socket.socket() as early:
        answers.append(early.connect_ex(address))
    with socket.create_server(address), socket.socket() as rival:
        try:
            rival.bind(address)
        except OSError as error:
            answers.append(error.errno)
    with socket.socket() as late:
        answers.append(late.connect_ex(address))
    return [os.strerror(number) for number in answers]


def serve_and_wait(port, name):
    """Keeps a server of each kind open, for the host and other calls to try."""
    with socket.create_server(("0.0.0.0", port)), socket.socket(socket.AF_UNIX) as unix:
        unix.bind(name)
        unix.listen()
        os.mkfifo(f"{name}.pipe")
        reader = os.open(f"{name}.pipe", os.O_RDONLY | os.O_NONBLOCK)
        Path("/tmp/kept").write_text("kept")
        print("started", file=sys.stderr, flush=True)
        time.sleep(60)
        os.close(reader)


def connect_while_sending(address):
    with socket.socket() as connection:
        connection.sendto(b"hello", socket.MSG_FASTOPEN, tuple(address))


def remove_the_signature():
    with socket.socket() as connection:
        connection.setsockopt(socket.IPPROTO_TCP, _TCP_MD5SIG, struct.pack("H214x", socket.AF_INET))


def write_to_a_pipe(path):
    os.write(os.open(path, os.O_WRONLY | os.O_NONBLOCK), b"hello")


def forkserver_pool():
    with multiprocessing.get_context("forkserver").Pool(1) as pool:
        return pool.map(abs, [-1, -2])


def interrupt_a_job():
    """Ctrl-C at an interactive shell ends the job in front, and leaves the shell running."""
    pid, terminal = pty.fork()
    if pid == 0:
        os.execvp("bash", ["bash", "--norc", "-i"])

    def until(text):
        seen = b""
        while text not in seen:
            seen += os.read(terminal, 1000)

    os.write(terminal, b"sh -c 'echo $((1+1))ready; exec sleep 60'\n")
    until(b"2ready")
    assert os.tcgetpgrp(terminal) != pid
    os.write(terminal, b"\x03")
    until(b"^C")
    while os.tcgetpgrp(terminal) != pid:
        time.sleep(0.01)
    os.write(terminal, b"exit $?\n")
    return os.waitstatus_to_exitcode(os.waitpid(pid, 0)[1]) - 128 == signal.SIGINT


def type_into_a_terminal():
    fcntl.ioctl(pty.openpty()[1], termios.TIOCSTI, b"x")


def write_to_a_terminal(path):
    os.write(os.open(path, os.O_WRONLY | os.O_NOCTTY), b"hello")


def watch(path):
    instance = _libc.inotify_init()
    if _libc.inotify_add_watch(instance, os.fsencode(path), _IN_CREATE) < 0:
        raise OSError(ctypes.get_errno(), "inotify_add_watch")
    return instance


def watch_own_folders():
    seen = []
    for folder in (".", "/tmp"):
        instance = watch(folder)
        Path(folder, "watched").touch()
        assert select.select([instance], [], [], 30)[0]
        seen.append(os.read(instance, 100)[16:].rstrip(b"\0").decode())
    return seen
