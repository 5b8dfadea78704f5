"""Cases for an agent at work: the shell, the workspace's files, undo, the gateway, uploads and jobs."""

import os
import shutil
import tarfile
import time
from pathlib import Path

from msgspec import json

from sweeping.cases import ARTICLE, case, whole
from sweeping.inputs import LAST, made_once, paragraphs, prose

FILES = (4, 400, "files")
MEGABYTES = (1, 10, "MB")
TEXT = (2, 1000, "paragraphs")


@made_once("")
def project(path, count):
    """Folders of uneven size and depth, as source trees have."""
    for number, text in enumerate(paragraphs(count)):
        (folder := path.joinpath(*f"{number**2 % 1009:o}"[: number % 5])).mkdir(parents=True, exist_ok=True)
        (folder / f"part {number}.txt").write_text(text + "\n")


@made_once(".tar")
def packed(path, count):
    with tarfile.open(path, "w") as archive:
        archive.add(project(count), ".")


@made_once("")
def flat(path, count):
    path.mkdir()
    for number in range(count):
        (path / f"IMG_{number:06}.jpg").touch()


@made_once(".txt")
def notes(path, count):
    path.write_text(prose(count))


@made_once(".bin")
def blob(path, megabytes):
    path.write_bytes(os.urandom(megabytes << 20))


def command(variant, sizes, text, prints=str, **more):
    """`text` gives the command for a size, and `prints` the end of what it must print."""
    case(
        "workspace.shell",
        sizes,
        lambda n: {"command": text(n)},
        lambda out, n: out["exit_code"] == 0 and out["stdout"].rstrip().endswith(prints(n)),
        variant=variant,
        **more,
    )


def undone(variant, sizes, text, restores=lambda n: n):
    """A command and its undo. `restores` gives the number of paths that must come back or go."""
    case(
        "workspace.undo",
        sizes,
        lambda _: {},
        lambda out, n: (
            not out["left"] and len(out["changes"]) + out.get("changes_not_listed", 0) == restores(n)
        ),
        variant=f"with {variant}",
        each_time=lambda n: [("workspace.shell", {"command": text(n)})],
    )


# The shell
command("output", (10, 100_000, "lines"), lambda n: f"seq {n}")
command("a long command", ARTICLE, lambda n: f"tail -1 <<'END'\n{prose(n)}\nEND", lambda _: f"{LAST}.")
command("programs", (1, 50, "programs"), lambda n: f"for n in $(seq {n}); do /bin/echo $n; done")
command("searching", FILES, lambda n: f"grep -rc {LAST} {project(n)} | wc -l")
command(
    "appending",
    (1, 300, "lines"),
    lambda n: f"rm -f log; for n in $(seq {n}); do echo $n >> log; done; wc -l < log",
)
command(
    "a commit",
    FILES,
    lambda n: (
        f"(d=$(mktemp -dp .) && cd $d && tar xf ../{packed(n)} && git init -q && git add . && "
        "git -c user.name=A -c user.email=a@example.com commit -qm First && git ls-files | wc -l)"
    ),
)

# Undo
undone("unpacking", FILES, lambda n: f"mkdir unpacked && tar -C unpacked -xf {packed(n)}")
undone("sed -i", FILES, lambda n: f"find {project(n)} -type f -exec sed -i 's/^/> /' {{}} +")
undone("rm -r", FILES, lambda n: f"rm -r {project(n)}")
undone("moving a folder", FILES, lambda n: f"mv {flat(n)} moved", lambda n: 2 * n)
undone("appending to a large file", MEGABYTES, lambda n: f"echo >> {blob(n)}", lambda _: 1)
case(
    "workspace.changes",
    (1, 10, "changes"),
    lambda _: {},
    lambda out, n: len(out) >= min(n, 20),
    variant="the list",
    once=lambda n: [("workspace.write_file", {"path": "count", "content": f"{n} {at}"}) for at in range(n)],
)


def edit_and_show(call, arguments):
    call("workspace.shell", {"command": f"sed -i '1~6s/$/!/' {arguments['path']}"})
    listed = call("workspace.changes", {})
    return call("workspace.changes", {"id": (listed() if callable(listed) else listed)[0]["id"]})


case(
    "workspace.changes",
    (2, 200, "paragraphs"),
    lambda n: {"path": notes(n)},
    lambda out, n: out["diff"].count("\n+") > n // 3,
    variant="a diff, with its edit",
    calls=edit_and_show,
)

# The workspace's files
case("workspace.read_file", TEXT, lambda n: {"path": notes(n)}, whole)
case(
    "workspace.write_file",
    TEXT,
    lambda n: {"path": "written.txt", "content": prose(n)},
    lambda out, n: f"{len(prose(n)):,} bytes" in out,
)
case(
    "workspace.edit_file",
    TEXT,
    lambda n: {"path": notes(n), "old": f"{LAST}.", "new": f"{LAST}. "},
    lambda out, n: out.endswith(f"line {2 * n - 1}."),
)

# The gateway. The site answers 401 unless the real key arrives.
for name, variant, sizes, path, length in (
    ("keyed.fetch", "requests", (1, 100, "requests"), "/keyed/1?[1-{}]", 1024),
    ("keyed.fetch", "a download", MEGABYTES, "/keyed/{}000", 1024_000),
    ("granted.fetch", "a download", MEGABYTES, "/text/{}000", 1024_000),
):
    case(
        name,
        sizes,
        lambda n, path=path: {"args": [os.environ["SWEEP_SITE"] + path.format(n)]},
        lambda out, n, length=length: int(out) == n * length,
        variant=variant,
    )


# Files and jobs over HTTP
def upload(call, arguments):
    return json.decode(call.request("PUT", "/v1/files/up/loaded.bin", Path(arguments["path"]).read_bytes()))


def download(call, arguments):
    return call.request("GET", f"/v1/files/{arguments['path']}")


def list_all_pages(call, arguments):
    entries, offset = [], 0
    while offset is not None:
        page = json.decode(call.request("GET", f"/v1/files/{arguments['path']}?offset={offset}"))
        entries, offset = entries + page["entries"], page["next_offset"]
    return entries


def run_jobs(call, arguments):
    body = json.encode({"text": arguments["text"]})
    ids = [json.decode(call.request("POST", "/v1/jobs/echoes.warm", body))["id"] for _ in arguments["jobs"]]
    texts = []
    for job_id in ids:
        while (job := json.decode(call.request("GET", f"/v1/jobs/{job_id}")))["status"] == "running":
            time.sleep(0.005)
        texts.append(job["result"]["output"]["text"])
    return texts


def list_jobs(call, _):
    return json.decode(call.request("GET", "/v1/jobs"))["jobs"]


def route(title, sizes, arguments, check, calls):
    case("HTTP", sizes, arguments, check, variant=title, calls=calls, only_front="HTTP")


route("an upload", MEGABYTES, lambda n: {"path": blob(n)}, lambda out, n: out["size"] == n << 20, upload)
route("a download", MEGABYTES, lambda n: {"path": blob(n)}, lambda out, n: len(out) == n << 20, download)
route(
    "a listing", (4, 2000, "files"), lambda n: {"path": flat(n)}, lambda out, n: len(out) == n, list_all_pages
)
route("one job", TEXT, lambda n: {"text": prose(n), "jobs": [0]}, lambda out, n: out == [prose(n)], run_jobs)
route(
    "many jobs, and their list",
    (1, 20, "jobs"),
    lambda n: {"text": LAST, "jobs": range(n)},
    lambda out, n: out[0] == [LAST] * n and len(out[1]) >= n,
    lambda call, arguments: (run_jobs(call, arguments), list_jobs(call, arguments)),
)


# These come last, since each call afterwards would pay for their files.
def loose_files(count):
    """At the top of the workspace, as in a folder of downloads."""
    for left in Path().glob("scan *.pdf"):
        left.unlink()
    for number in range(count):
        Path(f"scan {number}.pdf").touch()
    return {}


def repositories(count):
    """Each with a secret, as in a folder of projects."""
    loose_files(0)
    shutil.rmtree("repositories", ignore_errors=True)
    for number in range(count):
        (git := Path(f"repositories/{number}/.git")).mkdir(parents=True)
        (git / "config").write_text("[core]\n\tbare = false\n")
        git.with_name(".env").write_text("TOKEN=1\n")
    return {}


def write_command_and_script(call, _):
    call("workspace.write_file", {"path": "note.txt", "content": str(time.time())})
    call("workspace.shell", {"command": "for n in {1..20}; do echo more >> note.txt; done"})
    return call("script.echo", {"stdin": LAST})


for arrange, usual in ((loose_files, 1000), (repositories, 30)):
    unit = arrange.__name__.replace("_", " ")
    case(
        "script.echo",
        (1, usual, unit),
        arrange,
        lambda out, _: out.get("data", out)["text"] == LAST,
        variant=f"after a write and a command, among {unit}",
        calls=write_command_and_script,
    )
