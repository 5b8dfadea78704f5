"""A small MCP server of the older kind, with no SDK, that can misbehave. A file `mood` steers its start."""

import json
import os
import sys
import time
from pathlib import Path

OPEN = {"type": "object"}
NUMBERS = {
    "type": "object",
    "properties": {"a": {"type": "integer"}, "b": {"type": "integer", "default": None}},
}
TOOLS = dict.fromkeys(["variables", "pid", "die", "hang", "fail", "grow", "picture", "odd name!"], OPEN) | {
    "echo": NUMBERS,
    "remember": OPEN,
    "start": OPEN,
    "login": {"type": "object", "properties": {"key": {"default": os.environ.get("KEY")}}},
    "read": {"type": "object", "properties": {"file": {"type": "string", "x-path": "input"}}},
    "bad": {"type": "object", "properties": {"a": {"type": "nonsense"}}},
    "remote": {"type": "object", "properties": {"a": {"$ref": "other.json"}}},
}
notes = []
mood = Path("mood").read_text() if Path("mood").exists() else ""


def send(**message):
    print(json.dumps({"jsonrpc": "2.0", **message}), flush=True)


def call(name, arguments):
    key = os.environ.get("KEY")
    if name == "die":
        sys.exit(f"dying with {key}")
    if name == "hang":
        time.sleep(100)
    if name == "fail":
        return {"content": [{"type": "text", "text": f"{key} was refused"}], "isError": True}
    if name == "picture":
        return {"content": [{"type": "image", "mimeType": "image/gif", "data": "R0lGODlh"}]}
    if name == "grow":
        TOOLS["grown"] = OPEN
        send(method="notifications/tools/list_changed")
    values = {"variables": dict(os.environ), "pid": {"pid": os.getpid(), "time": time.time_ns()}}
    notes.extend([arguments["note"]] if name == "remember" else [])
    values |= {"remember": {"notes": notes}, "start": {"args": sys.argv[1:], "folder": os.getcwd()}}
    value = values.get(name, arguments)
    texts = [json.dumps(value), *["Some rows were skipped."] * (name == "read")]
    return {"content": [{"type": "text", "text": text} for text in texts], "structuredContent": value}


print(f"A banner, with {os.environ.get('KEY')}", flush=True)
if mood == "dead":
    sys.exit("no licence")
if mood == "silent":
    time.sleep(100)
for line in sys.stdin:
    request = json.loads(line)
    params = request.get("params", {})
    match request["method"]:
        case "initialize":
            about = {"capabilities": {"tools": {}}, "serverInfo": {"name": "upstream", "version": "1"}}
            send(id=request["id"], result={"protocolVersion": "2025-06-18", **about})
        case "tools/list":
            tools = [{"name": name, "inputSchema": schema} for name, schema in TOOLS.items()]
            page = {"tools": 7 if mood == "garbled" else tools}
            if mood == "empty cursor":
                page = {"tools": tools[1:]} if "cursor" in params else {"tools": tools[:1], "nextCursor": ""}
            if mood == "empty cursor at the end":
                page["nextCursor"] = ""
            send(id=request["id"], result=page)
        case "tools/call":
            send(id=request["id"], result=call(params["name"], params.get("arguments", {})))
        case _ if "id" in request:
            send(id=request["id"], error={"code": -32601, "message": "No such method"})
