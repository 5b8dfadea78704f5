import asyncio
import base64
import io
import json
import os
import pty
import random
import signal
import socket
import stat
import subprocess
import sys
import tarfile
import threading
from contextlib import suppress
from pathlib import Path

import jsonschema_rs
import psutil
import pytest
import pytest_asyncio
from catalog.mishaps import own_mounts
from conformance.harness import Host, eventually
from conformance.modes import MODES
from hypothesis import given, settings
from hypothesis import strategies as st

from skillyard import Runtime, SkillError, SkillsConfig
from skillyard.catalog.backup_manager import age, archive

pytestmark = pytest.mark.asyncio(loop_scope="module")

PASSPHRASE = "correct horse battery stäple"
# These keys guard nothing but the frozen sample.
IDENTITY = "AGE-SECRET-KEY-1L0GU2XEV788HK0YKPCQS8CWJQF40RGJRTSQ3NT5SU9VZX4A4FKZS0WDEEE"
RECIPIENT = "age1ld7plvymuqd434g2qqshert03kuxt7xwr4vtnzm9uywn2g5esq2sejx2mt"
OTHER_IDENTITY = "AGE-SECRET-KEY-18QNCFWA2L6ZT6G9GQDXK2E7TL4GWJJQ3PDHPP506ZHDN766Y3U0Q5Z67LE"
KEYS = {
    "main": {"identity": IDENTITY},
    "other": {"identity": OTHER_IDENTITY},
    "public": {"recipient": RECIPIENT},
    "words": {"passphrase": PASSPHRASE},
    "wrong": {"passphrase": "incorrect horse"},
    "unset": {"passphrase": {"env": "NO_SUCH_VARIABLE"}},
    "mistyped": {"identity": IDENTITY[:-1]},
}
VERSION_1 = """
KLUv/QRYVQsAxtE3I0BLnQO7Wb83omXuU7ldE1ErYWBh+jxKvv+v2F4WmYYxQwAZLgAwAC0A05M4RJmss89FapILsZiMB+HkloJZf41tSkoZ
lv7K+ard8K/xPe0NVI1AIEESJLE9SBIUyT0QDpx9DyW56u2xBs5fwE/wE61cWWefN9uLbo99UgO26q2zU04Ne6x0Afoz72YUxrD+P2P9/4l0
06MI6IYxi8JI8+JBaML1pVrKcLMcIIKdbVCRawoJT7yUz/jBJpWlrNn53a0RA5KW5ue/k4fZgE9GaOFL+93sTDOriTS2tJdu/jIgIAOZKCN2
+LEAWuAPqFDACOIAUN1aITBABRQDFqBNJMAA/RAQFfCmT0xmQreaHloD/j+ywGDVVAIMoH/IRAUgAPQ3EbCq7e5w7CYVYMD/gz8AFMIAXA1P
s0L2fIThk1qYwqHqUMjQ68GqeuYJDICCSFHA8rdBz7g1c5QEafjC9QdYjJWJ1gEQKjgg
"""
VERSION_1_ENCRYPTED = """
YWdlLWVuY3J5cHRpb24ub3JnL3YxCi0+IFgyNTUxOSA4amhpQi96VFY2TmFsbW9HTjRkNk5PTlY0K0F0clFrS2RrOTNWaWxOTFJFCmtISGZr
YVRlUjhXMmtjQVR5bk9yTS8rN0ZKdytjc1pOSFdDQVFzdTJhWVEKLS0tIHpNMDdKWnhvKzdsbEVZOEdFa1JpK3RqYWswdmY4aWVNZUQ0ZXBY
b2h1elkKrtw5FPTVgB3Dc3Q98YAHxSyCBYYMKB1NAc8qO93r3N+oFetmTCr5vdElt6SWwisSvuNsZBc/fwhwCAUdymRXw9/RSXx42+Rv1RqR
quWsxPc9bvEhZY0fG26uA1zR52BtM8RVMv8tJlclFlNjaP8EpJuvgFos6U1JkX6Ub5g7rgOembTU4Sd7aISuMPvIBnbcRFZHqfrC7y4+TJT5
JUrvWO1Jfb8ObOqvGhcn5Xbd0mtgzuQ0MM3BK8V5oEKZCWNLf4hmkpoC6gDzR0Fiw6Cq3VQme8AYFz5g/CAnEuRouah9UxxaDZ8vQ+98k8KT
9X+8iTFng2zIVQ3HfkJWznK5o2N5Mm7rgW+rERMDzz6P59A21cgUPTkV65fMGHCH4ajYg8RAuZl9WNTdRqLUwAspwq+/RdfyL2CbUKdoeL4M
3Va4En7MCnNoUTYM4JoJjYXVXWyBzziofyRvNYp9p38+EscEke+W+B9OVJi3cwGqYLgNLM4MIMXAtvejmfEpRCgJ42FLD+DWrQAnRnnbKAW4
qJ94RDL6H00=
"""
VERSION_1_WITH_PASSPHRASE = """
YWdlLWVuY3J5cHRpb24ub3JnL3YxCi0+IHNjcnlwdCB1V1haS0N0Z0hJMDlyVXp3Y3FGQnVRIDE4ClVoL0lERGgwTmtnRjJPVFY0S2VMYzgr
c3NBSWNBQzJBV2ZlLytaMHVMU28KLS0tIFJRc0M5MFdZVzFxSUFRZEFQMlI2WDRYdG52dXJnSjhSN29yRW9PM3ZLWUkK8uCnqlvtwoG3r5GN
0fT7PrQNbxc/LfBg3L/iYhlrYHkXGM8dR/8aObZJX2QLxq9OIAZiTUK3EzPG00XfHXWGiszM+VwmSy1NCTCdeD+8Ki6TCAWpZMGTgUlCIix3
2AxXV2WGWeZ1J1h2uDarK/R+ra6IybcWFfRcqRBa1cTPoqnSoBK4UksvBcn8D9oiypAxylgm9UjALOhXykd+R0BDe7nTmal/uuT98dD+A0LQ
TP+v1R2TIlC3W4lGTVf11liH90CXEeMyRAD+71Mi1ASRWWaYiqcm0s31eq5E22zjge/6wYJUle2dCw6v+I1b4fp+BwAkIkUM94lUyxdkoQvx
1BCdKbBjsnV3grbnBxnmRCnSTLu+W8xOHvyyCDaQWNPWC4nAGq2dGV4H7gPBPZCWdLdkcSo16tVD66VWNrE=
"""
VERSION_1_WITH_GAPS = """
KLUv/QRY7QgAVlE3IzCpVgcEScs9xt99qSEkGkTyd6EZMyA+tj1N4k8oiYMCJlhILgAtAC0AjpHAyJy9G5wvfgFAQh2JvKaKtdJugizjTAqa
dhG7NiUnsXYTbMctMGGCAGZhlpTneUDiVcIBe7v5tElf3YDtFqw9rD04iEWc3bXkhu3q/UQRnvTZZXyOq8f2AsoaHyoHruzQi9zwqi6Bermy
OyRHX2g0NU4i0TTO7i4T23OGymKPJqQxY+EgB4ZKx4cbjhtqM1Q+COKm6OYmQoObodITSmXvZ8IFhXFVX2TD1lFdy9bywSgWAEp0Kop5CRNg
6w8q4w+QaUAGNGOmvWRwk4MVBM4LYZhjJo0AFSx/W/SMrjVzQEkA0gBfYP0VYABjZQJ1x9sX6A==
"""
COMMAND = [sys.executable, "-m", "skillyard", "run", "--json", "--builtin", "backup-manager"]


@pytest_asyncio.fixture(scope="module", loop_scope="module")
async def shared(tmp_path_factory):
    root = tmp_path_factory.mktemp("backups")
    config = SkillsConfig(
        enable_builtin=True, builtin_skills=["backup-manager"], workspace=root, backup_keys=KEYS
    )
    async with Runtime(config) as runtime:
        yield runtime, root


@pytest.fixture
def here(shared, tmp_path, monkeypatch):
    (folder := shared[1] / tmp_path.name).mkdir()
    monkeypatch.chdir(folder)
    write("docs/a.txt", "first")
    return folder


@pytest.fixture
def call(shared, here):
    """Gives the output or the error. Paths start at `here`, and no call may show a secret."""
    runtime = shared[0]

    async def call(verb, **arguments):
        name = f"backup-manager.{verb}_backup{'s' * (verb in ('list', 'prune'))}"
        for key in arguments.keys() & {"source", "destination", "backup", "directory", "identity_file"}:
            arguments[key] = str(here / arguments[key])
        logs = []
        outcome = await runtime.executor.execute(name, arguments, on_log=logs.append)
        said = f"{outcome.unwrap_err().message if outcome.is_err() else outcome.unwrap()} {logs}"
        assert PASSPHRASE not in said
        assert IDENTITY[16:-1] not in said
        if outcome.is_err():
            return outcome.unwrap_err()
        jsonschema_rs.validate(runtime.registry.get(name).definition.output_schema, outcome.unwrap().output)
        return outcome.unwrap().output

    return call


def write(path, content="x"):
    (path := Path(path)).parent.mkdir(parents=True, exist_ok=True)
    path.write_bytes(content.encode() if isinstance(content, str) else content)
    return path


def shell(command):
    return subprocess.run(["bash", "-o", "pipefail", "-c", command], check=True, capture_output=True).stdout


def type_passphrase(command, times):
    """age reads a passphrase only from a terminal."""
    keyboard, terminal = pty.openpty()
    with subprocess.Popen(["setsid", "--ctty", "--wait", *command.split()], stdin=terminal) as process:
        for _ in range(times):
            while b"passphrase" not in os.read(keyboard, 1000):
                pass
            os.write(keyboard, f"{PASSPHRASE}\n".encode())
    os.close(keyboard)
    os.close(terminal)
    assert process.returncode == 0


def picture(folder):
    found = {}
    for path in (Path(folder), *Path(folder).rglob("*")):
        status = path.lstat()
        content = os.readlink(path) if path.is_symlink() else path.is_file() and path.read_bytes()
        found[str(path.relative_to(folder))] = status.st_mode, status.st_mtime_ns, status.st_nlink, content
    return found


def names(folder):
    return sorted(str(path.relative_to(folder)) for path in Path(folder).rglob("*"))


def paths(entries):
    return [entry["path"] for entry in entries]


def make_awkward(folder):
    write(folder / "big.bin", random.Random(1).randbytes(1_300_000))
    write(folder / "sparse", bytes(2 << 20))
    write(folder / "nothing", "")
    write(folder / ("long" * 60) / ("ü" * 120))
    write(folder / os.fsdecode(b"caf\xe9\n-rf"))
    write(folder / "run.sh").chmod(0o775)
    write(folder / "shut/read-only").chmod(0o400)
    os.link(folder / "run.sh", folder / "shut/same")
    (folder / "empty").mkdir(0o1750)
    for name, target in {"near": "run.sh", "dangling": "no" * 99, "far": "/usr", "folder": "shut"}.items():
        (folder / name).symlink_to(target)
    for index, path in enumerate(sorted(folder.rglob("*"))):
        os.utime(path, ns=(0, (index - 1) * 345_678_901_234_567_891 % (4 * 10**18)), follow_symlinks=False)
    os.utime(folder / "nothing", ns=(0, -5 * 10**9))
    (folder / "shut").chmod(0o555)


def foreign(*members, end=True, comment=""):
    """Each member is a name, a type and a link's target."""
    blocks = tarfile.TarInfo.create_pax_global_header({"comment": comment}) if comment else b""
    for name, kind, target in members:
        member = tarfile.TarInfo(name)
        member.type, member.linkname = kind, target
        blocks += member.tobuf()
    return write("foreign.tar.zst", archive.zstd.compress(blocks + bytes(1024 * end)))


@pytest.mark.parametrize("key", [None, "main"])
async def test_every_kind_of_entry_comes_back_from_us_and_from_stock_tools(call, here, key):
    make_awkward(here / "docs")
    made = await call("create", source="docs", destination="backups", key=key)
    assert (made["left_out"], made["changed"], made["encrypted"]) == ([], [], bool(key))
    assert stat.S_IMODE(os.stat(made["backup"]).st_mode) == 0o600
    restored = await call("restore", backup=made["backup"], destination="new/place", key=key)
    assert [restored[what] for what in ("files", "folders", "links", "not_restored")] == [9, 4, 4, []]
    assert picture("new/place") == picture("docs")
    assert os.stat("new/place/sparse").st_blocks < 100
    write("key.txt", IDENTITY)
    shell(f"mkdir out; {'age -d -i key.txt' if key else 'cat'} {made['backup']} | zstd -d | tar -xpC out")
    assert os.listdir("out") == ["docs"]
    assert picture("out/docs") == picture("docs")


@pytest.mark.parametrize("form", ["posix", "gnu"])
async def test_what_stock_tools_made_is_restored(call, here, form):
    make_awkward(here / "docs")
    shell(
        f"age-keygen -o key.txt; tar -cSH {form} -C docs . | zstd | age -r {RECIPIENT} -e -i key.txt >a.age"
    )
    await call("restore", backup="a.age", destination="ours", identity_file="key.txt")
    shell("mkdir theirs; age -d -i key.txt a.age | zstd -d | tar -xpC theirs")
    assert picture("ours") == picture("theirs")
    assert names("ours") == names("docs")


async def test_a_passphrase_works_both_ways_with_stock_age(call):
    await call("create", source="docs", destination="ours.tar.zst.age", key="words")
    type_passphrase("age -d -o plain.tar.zst ours.tar.zst.age", 1)
    assert shell("tar -xOf plain.tar.zst docs/a.txt") == b"first"
    type_passphrase("age -p -o theirs.age plain.tar.zst", 2)
    assert (
        "not opened" in (await call("restore", backup="theirs.age", destination="out", key="wrong")).message
    )
    await call("restore", backup="theirs.age", destination="out", key="words")
    assert picture("out") == picture("docs")


@pytest.mark.parametrize("size", [0, 1, 65535, 65536, 65537, 131072])
async def test_stock_age_agrees_at_the_edges_of_a_chunk(here, size):
    data = write("plain", random.Random(size).randbytes(size)).read_bytes()
    write("key.txt", IDENTITY)
    with open("ours", "wb") as file:
        (encryptor := age.Encryptor(file, age.parse_recipient(RECIPIENT))).write(data)
        encryptor.finish()
    assert shell("age -d -i key.txt ours") == data
    theirs = io.BytesIO(shell(f"age -r {RECIPIENT} plain"))
    assert age.Decryptor(theirs, age.parse_identities(IDENTITY)).read() == data


@pytest.mark.parametrize("sample", [VERSION_1, VERSION_1_ENCRYPTED], ids=["plain", "encrypted"])
async def test_a_backup_of_format_1_still_opens_whole(call, sample):
    write("old.tar.zst", base64.b64decode(sample))
    checked = await call("verify", backup="old.tar.zst", key="main")
    assert (checked["format_version"], checked["source"], checked["host"]) == (1, "/srv/docs", "example")
    await call("restore", backup="old.tar.zst", destination="out", key="main")
    time = 1_700_000_000_123_456_789
    assert {name: (entry[:2], entry[3]) for name, entry in picture("out").items()} == {
        ".": ((0o40755, time), False),
        "a.txt": ((0o100640, time), b"first"),
        "same": ((0o100640, time), b"first"),
        "empty": ((0o40700, time), False),
        "link": ((0o120777, time), "a.txt"),
    }
    assert os.path.samefile("out/a.txt", "out/same")


async def test_a_backup_of_format_1_still_opens_with_its_passphrase(call):
    write("old.age", base64.b64decode(VERSION_1_WITH_PASSPHRASE))
    await call("restore", backup="old.age", destination="out", key="words")
    assert {name: entry[3] for name, entry in picture("out").items()} == {".": False, "a.txt": b"first"}


async def test_a_backup_of_format_1_still_names_its_gaps(call):
    write("old.tar.zst", base64.b64decode(VERSION_1_WITH_GAPS))
    assert paths((await call("verify", backup="old.tar.zst"))["gaps"]) == [".env", "caf\\xe9"]


async def test_a_restore_names_what_the_backup_lacks_and_stock_tools_pass_over_that_list(call):
    write("docs/.env")
    write("docs/b.txt").chmod(0)
    made = await call("create", source="docs", destination="b")
    restored = await call("restore", backup="b", destination="out")
    assert paths(restored["not_restored"]) == paths(made["left_out"]) == [".env", "b.txt"]
    assert shell(f"tar -tf {made['backup']} 2>&1").split() == [b"docs/", b"docs/a.txt"]


async def test_a_branch_that_is_named_like_a_secret_is_kept(call):
    for name in ("refs/heads/prod.env", "logs/refs/heads/prod.env", ".git-credentials"):
        write(f"docs/.git/{name}")
    made = await call("create", source="docs", destination="b")
    assert paths(made["left_out"]) == [".git/.git-credentials"]


async def test_age_refuses_an_empty_last_chunk_and_base64_that_is_not_canonical():
    encryptor = age.Encryptor(file := io.BytesIO(), age.parse_recipient(RECIPIENT))
    encryptor._seal(bytes(65536), last=False)
    encryptor.finish()
    keys = age.parse_identities(IDENTITY)
    with pytest.raises(age.AgeError, match="empty chunk"):
        age.Decryptor(io.BytesIO(file.getvalue()), keys).read()
    with pytest.raises(age.AgeError, match="malformed"):
        age.Decryptor(io.BytesIO(file.getvalue().replace(b"\n---", b"\n-> other\nQR\n---", 1)), keys)


async def test_a_newer_format_is_refused_by_name(call):
    backup = foreign(("a", tarfile.REGTYPE, ""), comment='{"skillyard_backup":2}')
    assert "Upgrade Skillyard" in (await call("restore", backup=backup, destination="out")).message


@pytest.mark.parametrize(
    "mode", [mode for mode in MODES if not mode.landlock_abi], ids=lambda mode: mode.name
)
async def test_a_project_is_backed_up_into_itself_and_restored_with_all_that_is_missing_named(mode):
    with Host(mode, runners=[]) as host:
        project = host.workspace
        for name in ("node_modules/x/index.js", "api/.env", "private/notes", "token.txt", "unreadable"):
            write(project / name, "the-secret-words" if name != "node_modules/x/index.js" else "code")
        os.mkfifo(project / "pipe")
        with socket.socket(socket.AF_UNIX) as listener:
            listener.bind(str(project / "socket"))
        (project / "unreadable").chmod(0)
        (project / "data").chmod(0o555)
        secret_paths = [project / "private", project / "token.txt"]
        (host.root / "skills").mkdir()
        host.open(enable_builtin=True, builtin_skills=["backup-manager"], secret_paths=secret_paths)

        def run(skill, **params):
            outcome = host.finish(
                host.send("execute", name=f"backup-manager.{skill}", params=params, user=None)
            )
            assert outcome.code == "ok", outcome.value
            return outcome.value

        missing = [
            ".aws",
            ".env",
            ".env.local",
            ".netrc",
            ".ssh",
            "api/.env",
            "backups",
            "pipe",
            "services/api/.env",
            "services/api/deploy/.ssh",
            "socket",
            "token.txt",
            "unreadable",
        ]
        for _ in range(2):
            made = run("create_backup", source=".", destination="backups")
            left_out = sorted(path.removesuffix("/notes") for path in paths(made["left_out"]))
            assert left_out == sorted([*missing, "private"])
        assert b"the-secret-words" not in shell(f"zstd -dc {made['backup']}")
        assert len(os.listdir(project / "backups")) == 2
        assert run("restore_backup", backup="backups", destination="restored")["backup"] == made["backup"]
        for name in (".git", "node_modules", "data", "pyproject.toml"):
            assert picture(project / "restored" / name) == picture(project / name)
        run("create_backup", source="data", destination="data.tar.zst")
        run("restore_backup", backup="data.tar.zst", destination="read-only")
        assert picture(project / "read-only") == picture(project / "data")
        assert len(run("prune_backups", directory="backups", keep=1, dry_run=False)["removed"]) == 1


async def test_a_destination_among_other_files_costs_only_the_backups(call):
    first = await call("create", source=".", destination="docs")
    second = await call("create", source=".", destination="docs")
    assert paths(second["left_out"]) == [f"docs/{Path(first['backup']).name}"]
    assert shell(f"tar -tf {second['backup']} | cut -d/ -f2-").split() == [b"docs/", b"docs/a.txt"]


async def test_a_named_file_is_replaced_only_on_request_and_never_holds_itself(call):
    assert paths((await call("create", source="docs", destination="docs/x.tar.zst"))["left_out"]) == [
        "x.tar.zst"
    ]
    assert "already exists" in (await call("create", source="docs", destination="docs/x.tar.zst")).message
    again = await call("create", source="docs", destination="docs/x.tar.zst", overwrite=True)
    assert (again["files"], paths(again["left_out"])) == (1, ["x.tar.zst"])
    refused = await call("create", source="docs/a.txt", destination="docs/a.txt", overwrite=True)
    assert "own source" in refused.message


async def test_a_destination_that_appears_just_before_delivery_is_added_to(call, here, monkeypatch):
    monkeypatch.setattr("skillyard.core.delivery.flush", lambda _: write(here / "b/other.txt"))
    made = await call("create", source="docs/a.txt", destination="b")
    assert sorted(os.listdir("b")) == [os.path.basename(made["backup"]), "other.txt"]


async def test_backups_made_at_once_all_reach_a_new_folder(call):
    made = await asyncio.gather(*(call("create", source="docs/a.txt", destination="b") for _ in range(3)))
    listed = await call("list", directory="b")
    assert [each["backup"] for each in listed["backups"]] == sorted((m["backup"] for m in made), reverse=True)
    await call("restore", backup="b", destination="out")
    assert Path("out/a.txt").read_text() == "first"


async def test_excluded_names_and_paths_are_named(call):
    for name in ("node_modules/a", "x/node_modules/b", "x/a.log", "build/out", "x/build/out"):
        write(f"docs/{name}")
    made = await call("create", source="docs", destination="b", exclude=["node_modules/", "*.log", "./build"])
    assert paths(made["left_out"]) == ["build", "node_modules", "x/a.log", "x/node_modules"]


async def test_exclude_takes_whole_paths_and_double_stars_and_names_what_matched_nothing(call, here):
    for name in ("private/a", "cache/b", "x/cache/c", "Li, Ann"):
        write(f"docs/{name}")
    exclude = [str(here / "docs/private"), "**/cache", "Li[,] Ann", "docs/a.txt"]
    made = await call("create", source="docs", destination="b", exclude=exclude)
    assert paths(made["left_out"]) == ["Li, Ann", "cache", "private", "x/cache"]
    assert made["unmatched_exclude"] == ["docs/a.txt"]


async def test_a_file_that_changes_while_it_is_read_is_named_and_harms_no_other(call):
    busy = write("docs/0.log", bytes(64 << 20))
    done = threading.Event()

    def scribble():
        with open(busy, "r+b", 0) as file:
            while not done.wait(0.001):
                file.write(b"x")

    (writer := threading.Thread(target=scribble)).start()
    try:
        made = await call("create", source="docs", destination="b")
    finally:
        done.set()
        writer.join()
    busy.unlink()
    assert paths(made["changed"]) == ["0.log"]
    assert paths((await call("verify", backup="b"))["gaps"]) == ["0.log"]
    assert shell(f"tar -xOf {made['backup']} docs/a.txt") == b"first"


@pytest.mark.parametrize(
    ("arguments", "said"),
    [
        ({"destination": "a.tar.gz"}, "End its name in .tar.zst"),
        ({"destination": "a.tar.zst.age"}, "promises encryption"),
        ({"key": PASSPHRASE}, "The names are: main, other"),
        ({"exclude": "node_modules,*.log"}, "Give exclude a list"),
        ({"key": ""}, "The names are"),
        ({"recipient": IDENTITY}, "not an age public key"),
        ({"recipient": RECIPIENT[:-1] + "qp"[RECIPIENT.endswith("q")]}, "mistyped"),
        ({"recipient": RECIPIENT, "key": "main"}, "not both"),
        ({"key": "unset"}, "needs the variable NO_SUCH_VARIABLE"),
        ({"key": "mistyped"}, "Mend backup_keys.mistyped"),
    ],
)
async def test_a_mistaken_request_makes_no_backup(call, arguments, said):
    assert said in (await call("create", **{"source": "docs", "destination": "b", **arguments})).message
    assert os.listdir() == ["docs"]


async def test_only_the_identity_opens_what_was_encrypted_to_a_recipient(call):
    for lock in ({"recipient": RECIPIENT}, {"key": "public"}):
        backup = (await call("create", source="docs", destination="b", **lock))["backup"]
        assert (await call("verify", backup=backup, key="main"))["valid"]
    for key, said in {None: "is encrypted", "other": "not opened", "public": "cannot open"}.items():
        assert said in (await call("restore", backup=backup, destination="out", key=key)).message
    assert sorted(os.listdir()) == ["b", "docs"]


@pytest.mark.parametrize("key", [None, "main"])
async def test_a_damaged_backup_restores_nothing(call, key):
    write("docs/z.bin", random.Random(2).randbytes(1_500_000))
    whole = Path((await call("create", source="docs", destination="b", key=key))["backup"]).read_bytes()
    flipped = whole[:-999] + bytes([whole[-999] ^ 1]) + whole[-998:]
    for damaged in (whole[:-1], whole[:700_000], flipped, whole + b"more"):
        write("bad.tar.zst", damaged)
        assert (
            "is damaged" in (await call("restore", backup="bad.tar.zst", destination="o/ut", key=key)).message
        )
    assert "is damaged" in (await call("verify", backup="bad.tar.zst", key=key)).message
    assert sorted(os.listdir()) == ["b", "bad.tar.zst", "docs"]


async def test_no_change_to_a_backup_gives_other_content_or_an_unexplained_error(tmp_path):
    def read(data):
        with archive.reading(write(tmp_path / "x", data), age.parse_identities(IDENTITY)) as reader:
            return [(member.get_info(), *reader.content(member)) for member in reader.members()]

    @settings(derandomize=True, max_examples=300, deadline=None, database=None)
    @given(st.sampled_from([VERSION_1, VERSION_1_ENCRYPTED]), st.data())
    def check(sample, data):
        whole = base64.b64decode(sample)
        at = data.draw(st.integers(0, len(whole) - 1))
        with pytest.raises(SkillError):
            read(whole[:at])
        with suppress(SkillError):
            assert read(whole[:at] + data.draw(st.binary(max_size=2)) + whole[at + 1 :]) == read(whole)

    check()


FILE, LINK, HARD = tarfile.REGTYPE, tarfile.SYMTYPE, tarfile.LNKTYPE


@pytest.mark.parametrize(
    ("members", "said"),
    [
        ([("../escaped", FILE, "")], "leads outside"),
        ([("HERE/escaped", FILE, "")], "leads outside"),
        ([("up", LINK, "HERE"), ("up/escaped", FILE, "")], "through a link"),
        ([("up", LINK, "HERE/docs"), ("up", tarfile.DIRTYPE, "")], "occurs twice"),
        ([("a", LINK, "HERE/docs/a.txt"), ("a", FILE, "")], "occurs twice"),
        ([("a", HARD, "../../docs/a.txt")], "leads outside"),
        ([("up", LINK, "HERE/docs"), ("a", HARD, "up/a.txt")], "through a link"),
        ([("a", HARD, "absent")], "links to nothing"),
    ],
)
async def test_an_entry_that_would_leave_the_destination_refuses_the_archive(call, here, members, said):
    backup = foreign(
        *([n.replace("HERE", str(here)), k, t.replace("HERE", str(here))] for n, k, t in members)
    )
    before = picture("docs")
    assert said in (await call("restore", backup=backup, destination="out")).message
    assert (sorted(os.listdir()), picture("docs")) == (["docs", "foreign.tar.zst"], before)


async def test_a_tar_that_was_cut_before_it_was_compressed_is_damaged(call):
    assert "is damaged" in (await call("verify", backup=foreign(("a", FILE, ""), end=False))).message


@pytest.mark.parametrize("mode", [0o4755, 0o2755])
async def test_what_a_restore_cannot_give_back_is_named(call, mode):
    write("docs/tool").chmod(mode)
    shell("mkfifo docs/pipe; tar --sort=name -caf a.tar.zst docs")
    assert paths((await call("restore", backup="a.tar.zst", destination="out"))["not_restored"]) == [
        "docs/pipe",
        "docs/tool",
    ]
    assert stat.S_IMODE(os.stat("out/docs/tool").st_mode) == 0o755


@pytest.mark.parametrize("destination", ["docs", "docs/a.txt"])
async def test_a_restored_folder_replaces_nothing_even_when_told_to_overwrite(call, destination):
    await call("create", source="docs", destination="b")
    write("docs/a.txt", "newer")
    refused = await call("restore", backup="b", destination=destination, overwrite=True)
    assert (refused.code, Path("docs/a.txt").read_text()) == ("invalid_params", "newer")


async def test_a_backup_of_one_file_goes_back_to_its_place_and_replaces_it_only_on_request(call):
    backup = (await call("create", source="docs/a.txt", destination="b"))["backup"]
    before = picture("docs")["a.txt"]
    write("docs/a.txt", "newer")
    write("cut.tar.zst", Path(backup).read_bytes()[:-1])
    assert "already exists" in (await call("restore", backup="b", destination="docs/a.txt")).message
    cut = await call("restore", backup="cut.tar.zst", destination="docs/a.txt", overwrite=True)
    assert ("is damaged" in cut.message, Path("docs/a.txt").read_text()) == (True, "newer")
    await call("restore", backup="b", destination="docs/a.txt", overwrite=True)
    await call("restore", backup="b", destination="new/a.txt")
    assert picture("docs")["a.txt"] == picture("new")["a.txt"] == before


async def test_prune_keeps_the_last_copy_of_what_newer_backups_could_not_read(call):
    async def make(*closed):
        for name in closed:
            os.chmod(f"docs/{name}", 0)
        made = await call("create", source="docs", destination="b")
        for name in closed:
            os.chmod(f"docs/{name}", 0o700)
        return made["backup"]

    write("docs/tax/2020")
    write("docs/never").chmod(0)
    oldest, whole, partial = await make(), await make(), await make("tax/2020")
    newer = [await make("tax"), await make("tax/2020")]
    pruned = await call("prune", directory="b", keep=2, dry_run=False)
    assert (pruned["kept"], pruned["removed"]) == ([*reversed(newer), whole], [partial, oldest])
    readable_again = await make()
    assert (await call("prune", directory="b", keep=1))["kept"] == [readable_again]


async def test_prune_previews_and_then_removes_only_what_good_backups_of_the_same_source_replace(call):
    write("other/docs/b.txt")

    async def make(source="docs", **more):
        return (await call("create", source=source, destination="b", **more))["backup"]

    locked, namesakes = await make(key="main"), [await make("other/docs") for _ in range(2)]
    oldest, good, damaged = await make(), await make(), await make()
    partial = await make(exclude=["a.txt"])
    write(damaged, Path(damaged).read_bytes()[:-2])
    shell("tar -caf b/docs-20200101T000000.000000Z.tar.zst docs; echo mine > b/notes.txt")
    before = set(Path("b").absolute().iterdir())
    preview = await call("prune", directory="b", keep=1)
    assert (preview["would_remove"], preview["removed"]) == ([oldest, namesakes[0]], [])
    assert set(Path("b").absolute().iterdir()) == before
    done = await call("prune", directory="b", keep=1, source="docs", dry_run=False)
    assert (done["kept"], done["removed"]) == ([partial, good], [oldest])
    assert {locked, damaged} < set(paths(done["skipped"]))
    assert set(Path("b").absolute().iterdir()) == before - {Path(oldest)}
    assert (await call("prune", directory="b", keep=1, source="docs", key="main"))["would_remove"] == [locked]
    assert (await call("prune", directory="b", keep=0)).code == "invalid_params"
    assert "Name a file" in (await call("restore", backup="b", destination="out")).message


async def test_a_backup_of_an_emptied_source_displaces_no_full_one(call):
    full = await call("create", source="docs", destination="b")
    os.unlink("docs/a.txt")
    await call("create", source="docs", destination="b")
    pruned = await call("prune", directory="b", keep=1, dry_run=False)
    assert (pruned["kept"], pruned["removed"]) == ([full["backup"]], [])


@pytest.mark.parametrize("verb", ["create", "restore"])
async def test_killing_every_process_midway_loses_nothing(call, here, verb):
    with open("docs/large", "wb") as file:
        for _ in range(8):
            file.write(random.randbytes(1 << 20))
        file.truncate(1 << (40 if verb == "create" else 29))
    await call("create", source="docs/a.txt" if verb == "create" else "docs", destination="b.tar.zst")
    before = Path("b.tar.zst").read_bytes()
    arguments = {
        "create": ["source=docs", "destination=b.tar.zst", "overwrite=true"],
        "restore": ["backup=b.tar.zst", "destination=out"],
    }
    with subprocess.Popen([*COMMAND, f"backup-manager.{verb}_backup", *arguments[verb]]) as host:
        staged = SkillsConfig().lasting_folder() / "outputs"
        begun = eventually(lambda: [f for f in staged.glob(f"*{here}/**/*") if f.stat().st_size > 1 << 20])
        family = [*psutil.Process(host.pid).children(recursive=True), host]
        for number in (signal.SIGSTOP, signal.SIGKILL):
            for process in family:
                with suppress(psutil.NoSuchProcess):
                    process.send_signal(number)
    os.unlink("docs/large")
    assert begun
    assert Path("b.tar.zst").read_bytes() == before
    assert not os.path.exists("out")
    assert not list(here.glob(".skillyard-*"))
    (leftover := here / ".skillyard-0123456789abcdef").mkdir()  # As on a disk that lacks the state folder
    assert leftover.name in paths((await call("create", source=".", destination="next"))["left_out"])


@pytest.mark.parametrize("mounts", [None, *own_mounts()[:1]], ids=lambda way: way[1] if way else "size-limit")
async def test_a_full_disk_loses_nothing_and_leaves_nothing(call, mounts):
    """Where no small disk can be mounted, a limit on the size of files still makes a write fail midway."""
    old = (await call("create", source="docs", destination="old.tar.zst"))["backup"]
    write("docs/large", random.Random(3).randbytes(3 << 20))
    await call("create", source="docs", destination="large.tar.zst")
    script = f"""
        mkdir disk && {"mount -t tmpfs -o size=1m tmpfs disk" if mounts else "ulimit -f 2048"} || exit
        cp old.tar.zst disk/ || exit
        "$@" backup-manager.create_backup source=docs destination=disk/old.tar.zst overwrite=true
        "$@" backup-manager.restore_backup backup=large.tar.zst destination=disk/out
        "$@" backup-manager.create_backup source=docs/a.txt destination=disk
        cp -a disk after
    """
    command = [*(mounts or ()), "sh", "-c", script, "sh", *COMMAND]
    *failed, small = map(
        json.loads, subprocess.run(command, check=True, capture_output=True).stdout.splitlines()
    )
    said = "is full" if mounts else "file_limit_mb"
    assert [said in answer["error"]["message"] for answer in failed] == [True, True], failed
    assert names("after") == [Path(small["output"]["backup"]).name, "old.tar.zst"]
    assert Path("after/old.tar.zst").read_bytes() == Path(old).read_bytes()


async def test_memory_does_not_grow_with_the_size_of_a_file(here):
    with open("docs/large", "wb") as file:
        file.truncate(300 << 20)
    limits = {"backup-manager": {"memory_limit_mb": 100}}
    config = SkillsConfig(
        enable_builtin=True, builtin_skills=["backup-manager"], workspace=here, limits=limits
    )
    async with Runtime(config) as runtime:
        run = runtime.executor.execute
        (await run("backup-manager.create_backup", {"source": "docs", "destination": "b"})).unwrap()
        (await run("backup-manager.restore_backup", {"backup": "b", "destination": "out"})).unwrap()
    assert os.path.getsize("out/large") == 300 << 20
