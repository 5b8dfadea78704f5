"""Queries on files. Most run in this process, since test_data_processor.py drives the confined skill."""

import csv
import random
import sqlite3
from contextlib import closing
from types import SimpleNamespace

import pytest

from skillyard import SkillValidationError
from skillyard.catalog.data_processor.engine import Engine
from skillyard.catalog.data_processor.files import Sources
from skillyard.toolkit.tables.reader import read_table
from skillyard.toolkit.tables.writer import to_records

LOANS = (
    "id,lent,back,fee,due\n1,2023-05-01,2023-05-04,2.5,01/02/2024\n2,2023-05-01,2023-06-15,0.125,02/01/2024\n"
    "3,2023-05-10,2023-05-30,,03/01/2024\n"
)


@pytest.fixture
def query(tmp_path):
    def query(sql, text=LOANS, params=None, limit=100):
        (path := tmp_path / "loans.csv").write_text(text)
        frame = Sources(path, {}, {}, {}).run(sql, params, limit, SimpleNamespace(metadata={}))
        return [tuple(row.values()) for row in to_records(frame.collect())]

    return query


@pytest.mark.parametrize(
    ("sql", "found"),
    [
        ("SELECT id, back - lent FROM data WHERE back - lent > 30", [(2, 45)]),
        ("SELECT sum(CASE WHEN true THEN -2000000000 END) FROM data", [(-6 * 10**9,)]),
        (
            "SELECT 2000000000 * 2, -2000000000 - 2000000000, max(lent + 1) FROM data",
            [(4e9, -4e9, "2023-05-11")],
        ),
        ("SELECT round(fee), round(fee, 2) FROM data WHERE id < 3", [(3, 2.5), (0, 0.13)]),
        (
            "SELECT substr('Library', -4), instr('Library', 'b'), 7 / 2, 1 / 0, 1 % 0",
            [("rary", 3, 3.5, None, None)],
        ),
        ("SELECT strftime('%Y-%m', back), date(back) FROM data WHERE id = 2", [("2023-06", "2023-06-15")]),
        ("SELECT julianday(back) - julianday(lent), iif(id = 1, 'a', 'b') FROM data LIMIT 1;", [(3, "a")]),
        ("SELECT DISTINCT ON (lent) id FROM data ORDER BY lent, back DESC", [(2,), (3,)]),
        ("SELECT age(back, lent) FROM data WHERE id = 2", [("1 month 14 days",)]),
        ("SELECT count(*) FROM data a JOIN Data b ON a.id < b.id", [(3,)]),
        ("WITH data AS (SELECT id * 2 AS id FROM data) SELECT max(id) FROM data", [(6,)]),
        ("SELECT len(d::VARCHAR) > 50 FROM data d LIMIT 1", [(True,)]),
        ("SELECT due FROM data WHERE id > 1 ORDER BY id DESC", [("03/01/2024",), ("02/01/2024",)]),
        ("SELECT count(due) AS n FROM data GROUP BY lent ORDER BY n", [(1,), (2,)]),
        ("SELECT max(strptime(due, '%d/%m/%Y'))::DATE FROM data", [("2024-02-01",)]),
    ],
)
@pytest.mark.parametrize("limit", [100, None])
def test_a_query_gives_the_right_answer(query, sql, found, limit):
    assert query(sql, limit=limit) == found


@pytest.mark.parametrize(
    "sql",
    [
        "SELECT max(d) FROM (SELECT trim(due) AS d FROM data)",
        "WITH t(d) AS (SELECT due FROM data) SELECT d FROM t ORDER BY d",
        "SELECT id, due FROM data ORDER BY 2",
        "SELECT due FROM data ORDER BY ALL",
        "SELECT rank() OVER (ORDER BY due) FROM data",
        "SELECT arg_max(id, due) FROM data",
        "SELECT id FROM data WHERE due BETWEEN '2024' AND '2025'",
        "SELECT count(*) FILTER (WHERE due >= '2024-02-01') FROM data",
        "SELECT max(x) FROM (SELECT 'a' AS x UNION SELECT due FROM data)",
    ],
)
def test_a_column_in_doubt_is_followed_through_the_query(query, sql):
    with pytest.raises(SkillValidationError, match="date_order"):
        query(sql)


def test_a_sum_over_a_possible_total_is_refused_unless_the_query_sets_that_row_apart(query):
    text = "item,cost\nink,4\npen,9\npad,2\nKokku,15\n"
    with pytest.raises(SkillValidationError, match="Row 5, 'Kokku', may be a total"):
        query("SELECT sum(cost::INT) FROM data", text)
    assert query("SELECT sum(cost) FROM data WHERE item <> 'Kokku'", text) == [(15,)]
    assert query("SELECT count(*), max(cost) FROM data", text) == [(4, 15)]


def test_hours_compare_as_times_and_a_sum_says_how_to_add_them(query):
    text = "who,worked\na,8:30\nb,41:15\n"
    assert query("SELECT max(worked), sum(epoch(worked)) / 3600 FROM data", text) == [("41:15:00", 49.75)]
    with pytest.raises(SkillValidationError, match=r"sum\(epoch"):
        query("SELECT sum(worked) FROM data", text)


@pytest.mark.parametrize("function", ["read_text", "read_csv", "glob"])
def test_the_engine_opens_no_file_of_its_own(query, tmp_path, function):
    with pytest.raises(SkillValidationError, match="cannot open files"):
        query(f"SELECT * FROM {function}('{tmp_path / 'loans.csv'}')")


def _number(chance, depth=2):
    if not depth or chance.random() < 0.25:
        return chance.choice(["a", "b", "x", "3", "-7", "0.5", "length(s)"])
    one, other = _number(chance, depth - 1), _number(chance, depth - 1)
    return chance.choice(
        [
            f"({one} {chance.choice('+-*')} {other})",
            f"({one} * 1.0 / {other})",
            f"abs({one})",
            f"round(x * {chance.choice('135')}, {chance.randrange(3)})",
            f"coalesce({one}, {other})",
            f"(a % {chance.choice('345')})",
            f"instr({_text(chance)}, 'a')",
            f"CASE WHEN {_test(chance, depth - 1)} THEN {one} ELSE {other} END",
        ]
    )


def _text(chance):
    texts = ["s", "upper(s)", "substr(s, 2, 2)", "substr(s, -2)", "s || '!'", "replace(s, 'a', 'o')"]
    return chance.choice([*texts, "strftime('%Y-%m', d)", "nullif(s, 'oak')"])


def _test(chance, depth=1):
    sign = chance.choice(["<", "<=", "=", "<>", ">"])
    tests = [f"{_number(chance, 0)} {sign} {_number(chance, 0)}", f"{_text(chance)} {sign} 'elm'"]
    tests += [f"d {sign} '2024-03-01'", "b IS NULL", "a IN (1, 2, -3)", "x BETWEEN -2 AND 5", "s LIKE '%a%'"]
    tests += ["a NOT IN (SELECT b FROM data WHERE b > 5)"]
    if depth:
        tests += [f"({_test(chance, 0)} {word} {_test(chance, 0)})" for word in ("AND", "OR", "AND NOT")]
    return chance.choice(tests)


def _generated(chance):
    number, text, test = _number(chance), _text(chance), _test(chance)
    summary = chance.choice(["sum", "avg", "min", "max", "count"])
    return chance.choice(
        [
            f"SELECT {number}, {text} FROM data WHERE {test} ORDER BY id",
            f"SELECT {summary}({number}), count(DISTINCT {text}) FROM data WHERE {test}",
            f"SELECT {text}, {summary}({number}) FROM data GROUP BY 1 HAVING count(*) > 1 "
            "ORDER BY 1 NULLS LAST",
            f"SELECT {summary}({number}) OVER (PARTITION BY s ORDER BY id) FROM data ORDER BY id",
            f"SELECT id, n FROM data LEFT JOIN (SELECT a AS k, {summary}({number}) n FROM data WHERE {test} "
            "GROUP BY a) t ON b = k ORDER BY id",
            f"SELECT a FROM data WHERE {test} {chance.choice(['UNION', 'EXCEPT', 'INTERSECT'])} "
            "SELECT b FROM data ORDER BY 1 NULLS LAST",
        ]
    )


def test_generated_queries_give_what_sqlite_gives(tmp_path):
    chance = random.Random(18)
    rows = [
        [
            chance.randint(-9, 9),
            chance.randint(-9, 9),
            chance.randint(-80, 80) / 8,
            chance.choice(["oak", "ash", "elm", "maple", "banana"]),
            f"2024-0{chance.randint(1, 6)}-{chance.randint(10, 28)}",
        ]
        for _ in range(40)
    ]
    rows = [[id, *(None if chance.random() < 0.1 else cell for cell in row)] for id, row in enumerate(rows)]
    with (path := tmp_path / "data.csv").open("w", newline="") as file:
        csv.writer(file).writerows([["id", "a", "b", "x", "s", "d"], *rows])
    with closing(sqlite3.connect(":memory:")) as reference, Engine() as engine:
        reference.execute("CREATE TABLE data(id, a, b, x, s, d)")
        reference.executemany("INSERT INTO data VALUES (?, ?, ?, ?, ?, ?)", rows)
        engine.add_table("data", read_table(path).frame)
        for sql in (_generated(chance) for _ in range(300)):
            found = [tuple(row.values()) for row in to_records(engine.run(sql, None, 100)[1].collect())]
            assert found == [pytest.approx(row) for row in reference.execute(sql)], sql


def test_a_query_of_few_of_many_columns_still_checks_every_row(query):
    rows = [",".join(f"c{place}" for place in range(40))]
    rows += [",".join(str(row * place % 9973) for place in range(40)) for row in range(1, 400)]
    sql, total = "SELECT sum(c30) FROM data", sum(row * 30 % 9973 for row in range(1, 400))
    assert query(sql, "\n".join(rows)) == [(total,)]
    with pytest.raises(SkillValidationError, match="c25"):
        query("SELECT cc25 FROM data", "\n".join(rows))
    rows[300] += ",1"
    with pytest.raises(SkillValidationError, match=r"Row 301 .* has 41 fields"):
        query(sql, "\n".join(rows))


@pytest.mark.parametrize("hours", ["7:30", "37:30"])
def test_a_sum_of_hours_is_told_how_to_be_written(query, hours):
    with pytest.raises(SkillValidationError, match=r"sum\(epoch\(column\)\)"):
        query("SELECT sum(hours) FROM data", f"who,hours\nAnn,{hours}\nBob,2:00\n")


def test_a_date_or_an_integer_may_be_taken_for_its_text(query):
    sql = """SELECT substr(back, 1, 7), left(back, 4), substr('abc', 2) FROM data
        WHERE back LIKE '%-06-%' AND id NOT LIKE '1%'"""
    assert query(sql) == [("2023-06", "2023", "bc")]
