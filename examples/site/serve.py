"""Serves the pages beside this file while a command runs, and puts their address in place of SITE in it.

python examples/site/serve.py curl SITE/prices.html
"""

import subprocess
import sys
import threading
from functools import partial
from http.server import SimpleHTTPRequestHandler, ThreadingHTTPServer
from pathlib import Path


class QuietHandler(SimpleHTTPRequestHandler):
    def log_message(self, *_):
        pass


server = ThreadingHTTPServer(
    ("127.0.0.1", 0), partial(QuietHandler, directory=Path(__file__).parent / "pages")
)
threading.Thread(target=server.serve_forever, daemon=True).start()
address = f"http://127.0.0.1:{server.server_port}"
sys.exit(subprocess.run([word.replace("SITE", address) for word in sys.argv[1:]]).returncode)
