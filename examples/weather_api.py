"""Plays a weather API while a command runs, and puts its port in place of PORT in that command.

python examples/weather_api.py curl -H 'X-Key: k3y-0f-m1ne' http://localhost:PORT
"""

import subprocess
import sys
import threading
from http.server import BaseHTTPRequestHandler, HTTPServer


class Api(BaseHTTPRequestHandler):
    def do_GET(self):
        key = self.headers["X-Key"]
        answer = "Sunny" if key == "k3y-0f-m1ne" else "Who"
        self.wfile.write(f"HTTP/1.0 200 OK\r\n\r\n{answer}, {key}\n".encode())


server = HTTPServer(("127.0.0.1", 0), Api)
threading.Thread(target=server.serve_forever, daemon=True).start()
command = [word.replace("PORT", str(server.server_port)) for word in sys.argv[1:]]
sys.exit(subprocess.run(command).returncode)
