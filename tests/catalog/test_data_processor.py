import csv
import json
import os
import shlex
import shutil
import socket
import sqlite3
import subprocess
import tempfile
from contextlib import chdir, closing
from pathlib import Path

import psutil
import pytest
import pytest_asyncio
import trustme
from catalog.crashes import crash_while_writing

from skillyard import Runtime, SkillsConfig

pytestmark = pytest.mark.asyncio(loop_scope="module")

PASSWORD = "s3cret-word"
FILES = {
    "sales.csv": "id,region,amount,day\n1,north,10.5,2024-01-15\n2,south,20,2024-02-03\n3,north,,2024-03-28\n"
    "4,O'Hare,5,2024-03-29\n",
    "regions.json": '[{"region": "north", "boss": "Ada"}, {"region": "south", "boss": "Bo"}]',
    "due.csv": "due,code,n\n01/02/2024,007,900000000\n02/01/2024,12,900000000\n",
    "dirty.csv": "name,amount,big\na,9,900000000000000\nb,10,900000000000000\nc,about 5,1\n",
}


@pytest.fixture(scope="module")
def postgres():
    """Starts Debian's server on loopback. Gives its URL, a function that runs any SQL, and its authority."""
    programs = max(Path("/usr/lib/postgresql").glob("*/bin"))
    user = "postgres" if os.getuid() == 0 else None
    with socket.socket() as probe:
        probe.bind(("127.0.0.1", 0))
        port = probe.getsockname()[1]
    url = f"postgresql://boss:{PASSWORD}@127.0.0.1:{port}/postgres"
    with tempfile.TemporaryDirectory() as folder:

        def run(program, *arguments):
            command = [programs / program, *arguments]
            return subprocess.run(
                command, user=user, cwd=folder, check=True, capture_output=True, text=True
            ).stdout

        if user:
            shutil.chown(folder, user)
        Path(folder, "password").write_text(PASSWORD)
        run(
            "initdb",
            "-D",
            "data",
            "-U",
            "boss",
            "--pwfile=password",
            "-A",
            "scram-sha-256",
            "-E",
            "UTF8",
            "-N",
        )
        authority = trustme.CA()
        authority.cert_pem.write_to_path(root := Path(folder, "root.pem"))
        authority.issue_cert("localhost").private_key_and_cert_chain_pem.write_to_path(
            key := Path(folder, "key")
        )
        key.chmod(0o600)
        if user:
            shutil.chown(key, user)
        options = f"-p {port} -h 127.0.0.1 -k {folder} -F -l -c ssl_cert_file={key} -c ssl_key_file={key}"
        run("pg_ctl", "-D", "data", "-l", "log", "-o", options, "start")
        try:
            run(
                "psql",
                url,
                "-c",
                "CREATE TABLE orders (id serial, price numeric, day date, tags text[], note text);"
                "INSERT INTO orders (price, day, tags) "
                "VALUES (10.25, '2024-01-15', '{a}'), (3, '2024-03-01', NULL)",
            )
            yield url, lambda sql: run("psql", url, "-Atc", sql).strip(), root
        finally:
            run("pg_ctl", "-D", "data", "-m", "immediate", "stop")


@pytest.fixture(scope="module")
def folder(tmp_path_factory):
    folder = tmp_path_factory.mktemp("tables")
    for name, text in FILES.items():
        (folder / name).write_text(text)
    with closing(sqlite3.connect(folder / "shop.db")) as database:
        database.executescript(
            "CREATE TABLE items(id, label); INSERT INTO items VALUES (1, 'nail'), (2, 'bolt');"
            "CREATE TABLE stock(id, count); INSERT INTO stock VALUES (2, 7)"
        )
    return folder


@pytest_asyncio.fixture(scope="module", loop_scope="module")
async def call(folder, postgres):
    with pytest.MonkeyPatch.context() as patch:
        patch.setenv("SKILLYARD_POSTGRES_URL", postgres[0])
        async with Runtime(SkillsConfig(enable_builtin=True, workspace=folder)) as runtime:
            yield lambda name, **arguments: runtime.executor.execute(f"data-processor.{name}", arguments)


def values(result):
    return [tuple(row.values()) for row in result.unwrap().output["rows"]]


async def test_a_query_joins_files_of_different_formats(call):
    sql = (
        "SELECT boss, SUM(Amount) AS total FROM data JOIN r USING (region) GROUP BY boss ORDER BY total DESC"
    )
    result = await call("query", sql=sql, file_path="sales.csv", tables={"r": "regions.json"})
    assert values(result) == [("Bo", 20), ("Ada", 10.5)]
    assert result.unwrap().metadata["tables"]["data"]["delimiter"] == ","


async def test_the_tables_of_a_database_go_by_their_names(call):
    sql = "SELECT label, count FROM items JOIN stock USING (id)"
    assert values(await call("query", sql=sql, file_path="shop.db")) == [("bolt", 7)]


async def test_parameters_are_values_and_never_sql(call):
    sql = "SELECT id FROM sales WHERE region = :region AND day > :day"
    for region, found in [("O'Hare", [(4,)]), ("x' OR '1'='1", [])]:
        params = {"region": region, "day": "2024-01-01"}
        assert values(await call("query", sql=sql, file_path="sales.csv", params=params)) == found


async def test_a_cut_result_is_marked_and_the_file_has_every_row(call, folder):
    arguments = {"sql": "SELECT id FROM data", "file_path": "sales.csv", "limit": 2}
    output = (await call("query", **arguments)).unwrap().output
    assert (output["row_count"], output["truncated"]) == (2, True)
    output = (await call("query", **arguments, output_path="ids.csv")).unwrap().output
    assert (len(output["rows"]), output["row_count"], output["truncated"]) == (2, 4, True)
    assert (folder / "ids.csv").read_text() == "id\n1\n2\n3\n4\n"


async def test_integers_do_not_wrap_around(call, folder):
    sql = "SELECT SUM(big * big) AS n FROM data"
    (await call("query", sql=sql, file_path="dirty.csv", output_path="big.csv")).unwrap()
    assert (folder / "big.csv").read_text().split() == ["n", str(2 * 900000000000000**2 + 1)]


@pytest.mark.parametrize(
    ("sql", "message"),
    [
        ("DELETE FROM data", "read-only"),
        ("SELECT 1; DROP TABLE data", "one"),
        ("SELECT * FROM read_csv('sales.csv')", "cannot open files"),
        ("SELECT * FROM nothing", "The tables are: dirty, data"),
        ("SELECT nam FROM data", '"name"'),
        ("SELECT * FROM data WHERE name = ?", "param"),
        ("SELECT MAX(amount) FROM data", "'about 5' in row 4"),
    ],
)
async def test_a_query_that_cannot_be_right_names_the_cause(call, sql, message):
    error = (await call("query", sql=sql, file_path="dirty.csv")).unwrap_err()
    assert error.code == "invalid_params"
    assert message in error.message


@pytest.mark.parametrize(
    ("file", "sql", "found"),
    [
        ("sales.csv", "SELECT id FROM data ORDER BY amount DESC LIMIT 2", [(2,), (1,)]),
        ("sales.csv", "SELECT id FROM data ORDER BY amount DESC NULLS FIRST LIMIT 1", [(3,)]),
        (
            "sales.csv",
            "SELECT rank() OVER (ORDER BY amount DESC) FROM data ORDER BY id",
            [(2,), (1,), (4,), (3,)],
        ),
        ("sales.csv", "SELECT sum(CASE WHEN id > 0 THEN 2000000000 ELSE 0 END) FROM data", [(8 * 10**9,)]),
        ("due.csv", "SELECT n * n * n / n / n FROM data LIMIT 1", [(pytest.approx(9e8),)]),
        ("due.csv", "SELECT max(CAST(code AS INT)) FROM data", [(12,)]),
    ],
)
async def test_a_query_gives_what_its_writer_meant(call, file, sql, found):
    assert values(await call("query", sql=sql, file_path=file)) == found


@pytest.mark.parametrize(
    "sql",
    [
        "SELECT n FROM data WHERE due = '2024-02-01'",
        "SELECT * FROM data ORDER BY 1",
        "SELECT max(code) FROM data",
    ],
)
async def test_a_column_in_doubt_is_not_compared_as_text(call, sql):
    assert "stays text" in (await call("query", sql=sql, file_path="due.csv")).unwrap_err().message


async def test_a_database_that_a_program_has_open_is_never_read_stale(call, folder):
    arguments = {"sql": "SELECT count(*) FROM data", "file_path": "live.db"}
    with closing(sqlite3.connect(folder / "live.db")) as database:
        database.executescript(
            "PRAGMA journal_mode=WAL; CREATE TABLE t(a); PRAGMA wal_checkpoint; INSERT INTO t VALUES (1)"
        )
        assert "live.db-wal" in (await call("query", **arguments)).unwrap_err().message
    assert values(await call("query", **arguments)) == [(1,)]


async def test_a_database_in_use_under_another_name_is_never_read_stale(call, folder):
    with closing(sqlite3.connect(folder / "first.db")) as database:
        database.executescript("PRAGMA journal_mode=WAL; CREATE TABLE t(a)")
        (folder / "second.db").hardlink_to(folder / "first.db")
        error = (await call("query", sql="SELECT * FROM data", file_path="second.db")).unwrap_err()
    assert "Close the program" in error.message


@pytest.mark.parametrize(("mode", "log"), [("wal", "-wal"), ("delete", "-journal"), ("persist", "-journal")])
async def test_a_database_whose_writer_crashed_is_refused_with_a_command_that_works(call, folder, mode, log):
    crash_while_writing(folder / f"{mode}.db", mode)
    (folder / "copy.db").unlink(missing_ok=True)
    sql = "SELECT count(*), max(a) FROM data"
    message = (await call("query", sql=sql, file_path=f"{mode}.db")).unwrap_err().message
    assert f"{mode}.db{log}" in message
    _, name, statement = shlex.split(message.partition("with: ")[2])
    with chdir(folder), closing(sqlite3.connect(name)) as database:
        database.execute(statement)
    assert values(await call("query", sql=sql, file_path="copy.db")) == [(5000, 1)]


async def test_a_database_gives_its_committed_rows_while_a_transaction_is_open(call, folder):
    with closing(sqlite3.connect(folder / "busy.db")) as database:
        database.executescript("CREATE TABLE t(a); INSERT INTO t VALUES (1); BEGIN; INSERT INTO t VALUES (2)")
        assert values(await call("query", sql="SELECT a FROM data", file_path="busy.db")) == [(1,)]


@pytest.mark.parametrize(
    ("sql", "names"),
    [
        ("SELECT count(*) FROM data", ["count(*)"]),
        ("SELECT count(*), count(*) FROM data", ["count(*)", "count(*)_2"]),
        ("SELECT SUM(id), round(avg(id), 1), max(id) top FROM data", ["SUM(id)", "round(avg(id), 1)", "top"]),
        ("SELECT Region, count(*) FROM data GROUP BY region ORDER BY 2", ["region", "count(*)"]),
        ('SELECT DISTINCT id * id, d.day, 1 AS "a b" FROM data d', ["id * id", "day", "a b"]),
        ("SELECT DISTINCT ON (id) -id, id IS DISTINCT FROM 1 FROM data", ["-id", "id IS DISTINCT FROM 1"]),
        ("WITH t AS (SELECT id, day FROM data) SELECT 1, *, id\n + 1 FROM t", ["1", "id", "day", "id + 1"]),
        ("SELECT max(id) FROM data UNION SELECT min(id) FROM data", ["max(id)"]),
    ],
)
async def test_a_computed_column_without_an_alias_is_named_by_its_expression(call, sql, names):
    output = (await call("query", sql=sql, file_path="sales.csv")).unwrap().output
    assert [column["name"] for column in output["columns"]] == list(output["rows"][0]) == names


async def test_read_options_reach_their_table(call):
    options = {"data": {"missing_values": ["about 5"]}}
    sql = "SELECT MAX(amount) FROM data"
    assert values(await call("query", sql=sql, file_path="dirty.csv", table_options=options)) == [(10,)]


async def test_a_transformation_runs_its_steps_in_order(call, folder):
    result = await call(
        "transform",
        file_path="sales.csv",
        output_path="totals.json",
        join_path="regions.json",
        join_on=["region"],
        filter=[{"column": "day", "op": "<", "value": "2024-03-29"}],
        group_by=["boss"],
        aggregate=[{"function": "sum", "column": "amount"}, {"function": "count"}],
        sort=["-sum_amount"],
        select={"boss": "who", "sum_amount": "total", "count": "sales"},
    )
    assert result.unwrap().output["row_count"] == 2
    assert json.loads((folder / "totals.json").read_text()) == [
        {"who": "Bo", "total": 20, "sales": 1},
        {"who": "Ada", "total": 10.5, "sales": 2},
    ]


@pytest.mark.parametrize(
    ("steps", "ids"),
    [
        ({"filter": [{"column": "amount", "op": "!=", "value": "20"}]}, "134"),
        ({"filter": [{"column": "amount", "op": "in", "value": [5, 20]}]}, "24"),
        ({"filter": [{"column": "region", "op": "=", "value": "region"}]}, ""),
        ({"filter": [{"column": "region", "op": "contains", "value": "."}]}, ""),
        ({"filter": [{"column": "amount", "op": "is_missing"}]}, "3"),
        ({"deduplicate": ["region"], "sort": ["-amount"]}, "214"),
        ({"join_path": "regions.json", "join_on": ["region"], "join_how": "anti"}, "4"),
    ],
)
async def test_each_step_keeps_the_rows_that_it_should(call, folder, steps, ids):
    (await call("transform", file_path="sales.csv", output_path="t.csv", overwrite=True, **steps)).unwrap()
    assert "".join(row["id"] for row in csv.DictReader((folder / "t.csv").read_text().splitlines())) == ids


async def test_a_failed_transformation_leaves_no_file(call, folder):
    result = await call("transform", file_path="dirty.csv", output_path="never.csv", sort=["amount"])
    assert "'about 5' in row 4" in result.unwrap_err().message
    assert not (folder / "never.csv").exists()


@pytest.mark.parametrize(
    ("mark", "params"), [("$1", ["2024-02-01"]), ("?", ["2024-02-01"]), (":d", {"d": "2024-02-01"})]
)
async def test_postgres_answers_with_bound_parameters(call, mark, params):
    sql = f"SELECT id, price, day, tags, '?:d'::text FROM orders WHERE day < {mark}"
    result = await call("query", sql=sql, database="postgres", params=params)
    assert values(result) == [(1, 10.25, "2024-01-15", '["a"]', "?:d")]


async def test_postgres_rows_are_cut_or_saved_like_those_of_files(call, folder):
    arguments = {"sql": "SELECT generate_series(1, 30000) AS n", "database": "postgres", "limit": 1}
    assert (await call("query", **arguments)).unwrap().output["truncated"]
    (await call("query", **arguments, output_path="series.csv")).unwrap()
    assert (folder / "series.csv").read_text().split()[1:] == [str(n + 1) for n in range(30000)]


@pytest.mark.parametrize(
    "sql",
    [
        "DELETE FROM orders",
        "WITH gone AS (DELETE FROM orders RETURNING id) SELECT * FROM gone",
        "SELECT 1; COMMIT; DELETE FROM orders",
        "SELECT * INTO copied FROM orders",
        "SELECT nextval('orders_id_seq')",
        "SELECT set_config('role', 'none', false)",
        "SELECT query_to_xml('SELECT 1', true, true, '')",
        "SELECT (0).pg_terminate_backend",
        "SELECT pg_stat_reset()",
    ],
)
async def test_postgres_is_read_only_even_for_a_superuser(call, postgres, sql):
    assert (await call("query", sql=sql, database="postgres")).unwrap_err().code == "invalid_params"
    state = "SELECT count(*), to_regclass('copied'), (SELECT last_value FROM orders_id_seq) FROM orders"
    assert postgres[1](state) == "2||2"


async def test_a_superuser_sees_the_rows_that_row_level_security_hides_from_others(call, postgres):
    postgres[1]("CREATE TABLE guarded AS SELECT 1 AS n; ALTER TABLE guarded ENABLE ROW LEVEL SECURITY")
    assert values(await call("query", sql="SELECT count(*) FROM guarded", database="postgres")) == [(1,)]
    role = await call("query", sql="SELECT current_user::text FROM orders LIMIT 1", database="postgres")
    assert values(role) == [("pg_read_all_data",)]


async def test_postgres_values_are_spelt_as_the_server_spells_them(call):
    spelt = {
        "0.1::real": 0.1,
        "daterange('2024-01-01', '2024-02-01')": "[2024-01-01,2024-02-01)",
        "int4range(NULL, 0)": "(,0)",
        "int4range(1, 1)": "empty",
        "B'101010101'": "101010101",
        "(SELECT relkind FROM pg_class WHERE relname = 'orders')": "r",
        "(SELECT o FROM orders o WHERE id = 2)": (
            '{"id": 2, "price": "3", "day": "2024-03-01", "tags": null, "note": null}'
        ),
    }
    result = await call("query", sql=f"SELECT {', '.join(spelt)}", database="postgres")
    assert values(result) == [tuple(spelt.values())]


async def test_a_month_stays_a_month(call):
    sql = "SELECT '1 month'::interval, '-14 mons 3 days -01:00:30.5'::interval, date '2024-01-31' + $1"
    sql += "::interval"
    found = values(await call("query", sql=sql, database="postgres", params=["P1M"]))
    assert found == [("P1M", "P-1Y-2M3DT-1H-30.5S", "2024-02-29T00:00:00")]


async def test_the_gateway_signs_in_with_the_urls_that_providers_give(postgres, monkeypatch, workspace):
    url, run, root = postgres
    port, named = url.rpartition(":")[2].partition("/")[0], url.replace("127.0.0.1", "localhost")
    run("SET password_encryption = md5; CREATE ROLE old LOGIN PASSWORD 'p@ss'")
    rules = root.parent / "data" / "pg_hba.conf"
    rules.write_text("host all old 127.0.0.1/32 md5\n" + rules.read_text())
    run("SELECT pg_reload_conf()")
    outcomes = {
        f"{url}?sslmode=require&channel_binding=require&connect_timeout=5&application_name=a": "",
        f"{named}?sslmode=verify-full&sslrootcert={root}": "",
        f"postgres://boss:{PASSWORD}@/postgres?host={root.parent}&port={port}": "",
        f"postgresql://old:p%40ss@127.0.0.1:{port}/postgres?sslmode=disable": "",
        f"{url}?sslmode=verify-full&sslrootcert={root}": "untrusted certificate",
        f"{url}?sslmode=disable&channel_binding=require": "no channel binding",
        f"{url}?sslmode=always": "sslmode that is not one of",
    }
    params = {"sql": "SELECT 7"}
    async with Runtime(SkillsConfig(enable_builtin=True, workspace=workspace)) as runtime:
        for written, expected in outcomes.items():
            monkeypatch.setenv("SKILLYARD_POSTGRES_URL", written)
            result = await runtime.executor.execute("data-processor.query", params | {"database": "postgres"})
            if expected:
                assert expected in result.unwrap_err().message
            else:
                assert values(result) == [(7,)]
                assert result.unwrap().metadata["hosts_reached"][0].endswith(f":{port}")
        helpers = psutil.Process().children(recursive=True)
        assert helpers
        assert PASSWORD not in str([each.environ() for each in helpers if "python" in each.name()])


async def test_a_failed_connection_shows_nothing_of_the_url(postgres, monkeypatch, workspace):
    monkeypatch.setenv("SKILLYARD_POSTGRES_URL", postgres[0].replace(PASSWORD, "wrong-word"))
    async with Runtime(SkillsConfig(enable_builtin=True, workspace=workspace)) as runtime:
        result = await runtime.executor.execute(
            "data-processor.query", {"sql": "SELECT 1", "database": "postgres"}
        )
    assert result.unwrap_err().message.endswith(
        "PostgreSQL: it refused the user or the password. Check the server and SKILLYARD_POSTGRES_URL."
    )


async def test_only_the_postgres_skill_has_the_network_and_the_url(workspace):
    async with Runtime(SkillsConfig(enable_builtin=True, workspace=workspace)) as runtime:
        for name, networked in [("query", False), ("transform", False), ("server_rows", True)]:
            definition = runtime.registry.get(f"data-processor.{name}").definition
            assert (definition.requires_network, bool(definition.environment)) == (networked, networked)


async def test_workers_that_inherit_one_database_share_no_random_numbers(call):
    drawn = [
        values(await call("query", sql="SELECT random(), uuid()", file_path="sales.csv")) for _ in range(3)
    ]
    assert len({value for (row,) in drawn for value in row}) == 6
