"""Neither side trusts what the other sends."""

import json
import os
import tempfile
from contextlib import closing, suppress

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from skillyard import InputPath, OutputPath, SkillError
from skillyard.remote import wire
from skillyard.remote.parcels import Item, Packer, Unpacker, gather
from skillyard.skills import jsonvalue

ID = "a" * 32
quick = settings(derandomize=True, deadline=None, max_examples=60, database=None)


def parcel(value, *items, content=b""):
    listed = [Item(place, parts, size, 0o600, 0) for place, parts, size in items]
    return b"%b\n%b\n%b" % (jsonvalue.encode(value), jsonvalue.encode(listed), content)


async def read(files: list[InputPath]) -> list[str]:
    """Read files."""
    return [file.read_text() for file in files]


async def test_a_worker_opens_no_path_of_its_own_for_a_caller(team):
    (own := team.far_workspace / "own.txt").write_text("private")
    worker, client = await team.worker(read), await team.client()
    [key] = worker.catalogue.since
    replies = await client.subscribe(wire.inbox("caller", ID))

    async def result_of(body, *names):
        places = [wire.Place("input", name) for name in names]
        request = wire.Request(os.urandom(16).hex(), key, "read", 30, places=places, sender=ID)
        await client.publish(wire.queue_of(key), wire.frame(request, body))
        while not isinstance((reply := wire.unframe((await replies.next_msg(30)).data))[0], wire.Answer):
            pass
        return json.loads(reply[1].partition(b"\n")[0])

    sent = (0, [], 2)
    assert await result_of(parcel({"files": ["0"]}, sent, content=b"ok"), b"a") == {"output": ["ok"]}
    for files in (["own.txt"], [str(own)], json.dumps([str(own)]), "own.txt"):
        for result in (
            await result_of(parcel({"files": files})),
            await result_of(parcel({"files": files}, sent, content=b"ok"), b"a"),
        ):
            assert result["failure"]["code"] == "permission_denied"
    for name in (b"..", os.fsencode(own)):
        assert (
            "not the name of a file"
            in (await result_of(parcel({"files": ["0"]}), name))["failure"]["message"]
        )


@pytest.mark.parametrize(
    ("items", "content", "said"),
    [
        ([(0, [], None), (0, [b"..", b"..", b"escape"], 1)], b"x", "not the name of a file"),
        ([(0, [], None), (0, [b"../../escape"], 1)], b"x", "not the name of a file"),
        ([(1, [], 1)], b"x", "no argument names"),
        ([(0, [], 5)], b"x", "ends early"),
        ([(0, [], 1)], b"xx", "longer than it says"),
        ([(0, [], 1 << 50)], b"x", "max_transfer_mb"),
    ],
)
async def test_a_caller_keeps_nothing_of_an_answer_with_false_paths_or_sizes(
    team, workspace, items, content, said
):
    async def make(target: OutputPath) -> None:
        """Make nothing."""

    async def pack(*_):
        return parcel({}, *items, content=content)

    (await team.worker(make)).store.pack = pack
    assert (
        said in (await (await team.caller()).executor.execute("make", {"target": "out"})).unwrap_err().message
    )
    assert os.listdir(workspace) == []


async def test_other_versions_and_noise_are_reported_and_disturb_nothing(team, caplog):
    await team.worker(read)
    caller, client = await team.caller(), await team.client()
    for subject in (wire.STATUSES, wire.ALL_WORKERS):
        for data in (
            b"",
            b"\xff",
            b'1 {"type": "Ping", "sender": "x.>"}\n',
            b"1 " + b"[" * 100_000,
            b"2 {}\n",
        ):
            await client.publish(subject, data)
    await team.until(lambda: "version 2 of the wire format" in caplog.text)
    assert (await caller.executor.execute("read", {"files": []})).is_ok()


@quick
@given(st.dictionaries(st.text("aé. \n", min_size=3, max_size=5), st.binary(max_size=40)), st.integers(1, 50))
def test_a_parcel_arrives_whole_however_it_is_cut(files, size):
    with tempfile.TemporaryDirectory() as top:
        os.mkdir(source := f"{top}/from")
        for name, content in files.items():
            with open(f"{source}/{name}", "wb") as file:
                file.write(content)
        packer = Packer(b'"value"', gather({0: source}, lambda _, path: path), 1)
        unpacker, buffer = Unpacker({0: f"{top}/to"}, 1), bytearray(size)
        while count := packer.readinto(buffer):
            unpacker.write(bytes(buffer[:count]))
        assert unpacker.value() == b'"value"'
        assert sorted(os.listdir(f"{top}/to")) == sorted(files)
        for name, content in files.items():
            with open(f"{top}/to/{name}", "rb") as file:
                assert file.read() == content


_NAMES = st.lists(st.sampled_from([b"a", b"..", b".", b"", b"../b", b"a\0", b"a/../../b"]), max_size=3)


@quick
@given(
    st.lists(st.tuples(st.integers(0, 1), _NAMES, st.none() | st.integers(-1, 3)), max_size=4),
    st.binary(max_size=6),
)
def test_no_parcel_writes_outside_its_place(items, content):
    with tempfile.TemporaryDirectory() as top:
        os.makedirs(f"{top}/1/2/3")
        with closing(Unpacker({0: f"{top}/1/2/3/to"}, 1)) as unpacker, suppress(SkillError):
            unpacker.write(parcel(None, (0, [], None), *items, content=content))
        assert [os.listdir(f"{top}{below}") for below in ("", "/1", "/1/2")] == [["1"], ["2"], ["3"]]
        assert set(os.listdir(f"{top}/1/2/3")) <= {"to"}
