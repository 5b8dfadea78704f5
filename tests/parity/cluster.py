"""A NATS server of the test's own, on loopback."""

import json
import os
import shutil
import subprocess

from parity.processes import eventually

PROGRAM = shutil.which("nats-server", path=f"{os.environ['PATH']}:/usr/sbin")


class NatsServer:
    def __init__(self, folder, config="", jetstream=True):
        self.folder, self.port = folder, -1
        folder.mkdir(exist_ok=True)
        storage = f'jetstream {{store_dir: "{folder}"}}\n' if jetstream else ""
        (folder / "nats.conf").write_text(f'ports_file_dir: "{folder}"\n{storage}{config}')

    @property
    def url(self):
        return f"nats://127.0.0.1:{self.port}"

    def start(self):
        """The first time on a free port, and then on the same one."""
        assert PROGRAM, "These tests need nats-server. Install it with apt."
        words = ["--config", self.folder / "nats.conf", "--addr", "127.0.0.1", "--port", str(self.port)]
        self.process = subprocess.Popen([PROGRAM, *words, "--log", self.folder / "log"])
        self.port = eventually(self._listening_port)
        return self

    def kill(self):
        self.process.kill()
        self.process.wait()

    def _listening_port(self):
        assert self.process.poll() is None, "nats-server did not start."
        ports = self.folder / f"nats-server_{self.process.pid}.ports"
        text = ports.exists() and ports.read_text()
        return text and int(json.loads(text)["nats"][0].rpartition(":")[2])

    __enter__ = start

    def __exit__(self, *_):
        self.kill()
