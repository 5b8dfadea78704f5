"""Amounts, durations, dates, codes and totals as people write them."""

import random
from datetime import date, datetime, time, timedelta

import pytest

from skillyard import SkillValidationError
from skillyard.toolkit.tables.reader import read_table


@pytest.fixture
def read(tmp_path):
    def read(text, **options):
        (path := tmp_path / "table.csv").write_text(text)
        return read_table(path, options)

    return read


@pytest.fixture
def column(read):
    def column(cells, name="x", **options):
        table = read(f"key\t{name}\n" + "".join(f"k\t{cell}\n" for cell in cells.split("|")), **options)
        return table.frame.collect()[name].to_list(), table.resembles.get(name)

    return column


def hours(*counts):
    return [timedelta(hours=count) for count in counts]


@pytest.mark.parametrize(
    ("cells", "values"),
    [
        ("75,50 NOK|1 300,00 NOK", [75.5, 1300]),
        ("90 Kč|1 250 Kč", [90, 1250]),
        ("450 Ft|12 000 Ft", [450, 12000]),
        ("kr. 95,00|kr. 1.100,00", [95, 1100]),
        ("R$ 9,90|R$ 1.000,00|-R$ 5,00", [9.9, 1000, -5]),
        ("R 95.00|R 1,100.00", [95, 1100]),
        ("Rs. 1,20,000|Rs. 900", [120000, 900]),
        ("₪90|₪1,100.5", [90, 1100.5]),
        ("980円|12000円", [980, 12000]),
        (" £ 45.00 | £ -   | £ (5.00)", [45, 0, -5]),
        ("-   €|12,50 €", [0, 12.5]),
        ("12,-|9,50", [12, 9.5]),
        ("8:05|11:40", [time(8, 5), time(11, 40)]),
        ("9:30 AM|12:15 am|1:00 PM", [time(9, 30), time(0, 15), time(13)]),
        ("8:30|41:15|-0:30", hours(8.5, 41.25, -0.5)),
        ("2h 30m|45m|10h|1d 1h", hours(2.5, 0.75, 10, 25)),
        ("PT1H30M|PT15M", hours(1.5, 0.25)),
        ("1 day, 2:00:00|3:00:00", hours(26, 3)),
        ("1er août 2023|12 déc. 2023", [date(2023, 8, 1), date(2023, 12, 12)]),
        ("Montag, 4. März 2024|7. Okt. 2024", [date(2024, 3, 4), date(2024, 10, 7)]),
        ("5 de enero de 2024 14:30", [datetime(2024, 1, 5, 14, 30)]),
        ("3 listopada 2023|9 stycznia 2024", [date(2023, 11, 3), date(2024, 1, 9)]),
        ("3 listopada 2023|9 siječnja 2024", [date(2023, 10, 3), date(2024, 1, 9)]),
        ("8 мая 2024", [date(2024, 5, 8)]),
        ("2024. január 5.", [date(2024, 1, 5)]),
        (
            "Nov-23|Dec-23|Jan-24|Feb-24",
            [date(2023, 11, 1), date(2023, 12, 1), date(2024, 1, 1), date(2024, 2, 1)],
        ),
        ("juin 2024|mars 2023", [date(2024, 6, 1), date(2023, 3, 1)]),
        ("11/2023|02/2024", [date(2023, 11, 1), date(2024, 2, 1)]),
        ("1.5|2.50|3.20", [1.5, 2.5, 3.2]),
        ("1.10|1.25|2.00", [1.1, 1.25, 2]),
        ("2E3|1.5E2", [2000, 150]),
        ("2h45|11h05|8h", hours(2.75, 11 + 5 / 60, 8)),
        ("$2,400|$13,000", [2400, 13000]),
        ("3.100 €|85 €", [3100, 85]),
        ("45.000 ₫|310.000 ₫", [45000, 310000]),
        ("Fr. 2'100.50|Fr. 8.00", [2100.5, 8]),
        ("٤٥|١٣٠", [45, 130]),
        ("9/2023|10/2023", [date(2023, 9, 1), date(2023, 10, 1)]),
        ("08.2023|09.2023|10.2023", [date(2023, 8, 1), date(2023, 9, 1), date(2023, 10, 1)]),
        ("10.2013|11.1987", [10.2013, 11.1987]),
    ],
)
def test_common_spellings_are_read(column, cells, values):
    assert column(cells) == (values, None)


@pytest.mark.parametrize(
    "cells",
    [
        "9 boxes|120 boxes",
        "1.2k|950k|3M",
        "$1.2M|$900K",
        "5 USD|70 EUR|100 GBP|2 CHF",
        "<5|12-20|>100",
        "59:30|1:02:10",
        "1:23.45|10:02.10",
        "Q4 2023|Q1 2024",
        "Jan|Feb|Mar",
        "Jun-01|Jun-02|Jul-03",
        "5 Ocaq 2024|17 Fevral 2024",
        "3 listopada 2023|14 listopada 2023",
        "3 May 2024|before 4 May 2024",
        "3.1|3.2|3.10",
        "7.8|7.9|7.10|7.11",
        "4E2|1234|7E1",
        "14€|3€50|9€",
        "1,659 €|1,712 €|2 €",
        "KWD 1.250|KWD 40",
        "Ł40|Ł300",
        "09MAR2023|21APR2023",
        "09-Mar|21-Apr",
        "Thu Mar  9 08:00:00 2023|Fri Apr 21 17:30:00 2023",
        "3/19/2023 8:00 AM PST|11/2/2023 9:00 AM PST",
    ],
)
def test_what_cannot_be_read_keeps_its_spelling_and_is_in_doubt(column, cells):
    values, resembles = column(cells)
    assert values == cells.split("|")
    assert resembles


@pytest.mark.parametrize(
    "cells",
    [
        "Room 9|Room 12",
        "R2|R10",
        "2023-11|2024-02",
        "2023-Q4|2024-Q1",
        "12 Mill Road|7 Oak Lane",
        "#1|#20",
        "(202) 555-0143|(202) 555-01999",
        "10.0.0.1|10.0.0.20",
    ],
)
def test_labels_and_what_sorts_rightly_are_in_no_doubt(column, cells):
    assert column(cells) == (cells.split("|"), None)


def test_a_column_named_like_a_code_keeps_a_late_nought(column):
    cells = "2.1|" * 200 + "2.10"
    assert column(cells, "Version")[0][-2:] == ["2.1", "2.10"]
    assert column(cells, "Version", decimal=".")[0][-1] == 2.1


def test_prices_typed_with_and_without_a_nought_are_numbers(column):
    assert column("4.50|4.5|7", "Price") == ([4.5, 4.5, 7], None)


def test_a_timesheet_loses_its_total_and_a_timetable_nothing(read):
    assert read("day,hours\nMon,7:45\nTue,8:30\nWed,9:00\nTotal,25:15\n").rows == 3
    table = read("stop,at\nA,7:45\nB,8:30\nC,9:00\nD,19:15\n")
    assert (table.rows, table.possible_total) == (4, None)


@pytest.mark.parametrize(
    ("rows", "named"),
    [
        ("a;n / Europe;977 / x;412 / y;309 / z;256", "Row 2, 'Europe'"),
        ("a;n / x;41 / y;92 / z;35 / Kokku;168 / Keskmine;56", "Row 5, 'Kokku'"),
        ("a;n / x;41 / y;92 / Total;133 / Budget;150 / Left;17", "Row 6, 'Left'"),
        ("a;n / x;412 / y;95 / Kokku;507", "Row 4, 'Kokku'"),
    ],
)
def test_a_sum_in_an_unusual_place_stops_sums(read, rows, named):
    with pytest.raises(SkillValidationError, match=named):
        read(table_of(rows)).refuse_totals(["n"])


@pytest.mark.parametrize("delimiter", ",;\t")
@pytest.mark.parametrize("line", ["Made by the till, with returns\nand refunds", "Option: on", "Limit{}7"])
@pytest.mark.parametrize("lines", [15, 100])
def test_a_short_table_is_found_below_a_long_preamble(read, delimiter, line, lines):
    rows = "item,shop,n,cost\nink,Lund,2,4\npen,Visby,1,9\n".replace(",", delimiter)
    table = read(f"{line.format(delimiter)}\n" * lines + rows)
    assert table.frame.collect()["cost"].to_list() == [4, 9]
    assert table.metadata["rows_left_out"][0]["count"] == lines * (1 + line.count("\n"))


@pytest.mark.parametrize(
    "text", ["| a | n |\n|:--|--:|\n| x | 4 |\n| y | 9 |", " a | n\n---+---\n x | 4\n y | 9"]
)
def test_a_rule_below_the_header_is_no_row(read, text):
    assert read(text).frame.collect()["n"].to_list() == [4, 9]


def table_of(rows):
    return rows.replace(" / ", "\n") + "\n"


@pytest.mark.parametrize(
    ("rows", "total"),
    [
        ("a;b;n / N;x;4 / N;y;9 / Mezisoučet;;13 / S;x;2 / S;y;6 / Mezisoučet;;8 / Dohromady;;21", 21),
        ("a;n / x;4 / y;9 / Tổng A;13 / z;2 / w;6 / Tổng B;8 / Tổng cộng;21", 21),
        ("a;n / x;104,15 / y;9,20 / z;33,00 / Kokku;146,35", 146.35),
        ("a;m;n / x;14;310 / y;9;27 / z;3;41 / Iš viso;26;378", 378),
        ("a;n / x;4 / y;9 / Yhteensä;13", 13),
        ("a;n / Rent;70 / Heat;20 / Total Home;90 / Bus;15 / Total Travel;15", 105),
        (
            "a;n / x;1 / y;2 / Total A;3 / z;4 / w;6 / Total B;10 / Total AB;13 / v;5 / Total C;5 / Total;18",
            18,
        ),
        ("a;n / Total A;13 / x;4 / y;9 / Total B;8 / z;2 / w;6", 21),
        ("a;n / x;4 / y;9 / Subtotal;13 / z;2", 15),
        ("year;n / 2021;4 / 2022;9 / 2023;-2 / Total;11", 11),
        ("a;n / x;10 / y;20 / z;30 / Total;60", 60),
        ("a;n / x;10 / y;20 / z;30", 60),
        ("id;a;n / 1;x;5 / 2;y;7 / 3;z;1", 13),
        ("a;n / x;1 / y;1 / z;2 / x;4", 8),
        ("a;n / x;4 / Total;4", 4),
        ("a;n / North;13 / x;4 / y;9 / South;8 / z;2 / w;6 / Grand Total;21", 21),
        ("id;n / 701;4 / 655;9 / 930;3 / ;16", 16),
        ("a;n / x;4 / y;9 / z;5 / Average;6", 18),
        ("a;n / Ann;4 / Bob;9 / Cy;5 / Max;7", 25),
    ],
)
def test_totals_are_found_by_their_sums(read, rows, total):
    table = read(table_of(rows))
    assert table.frame.collect()["n"].sum() == pytest.approx(total)
    assert table.possible_total is None


@pytest.mark.parametrize(
    ("rows", "row"),
    [
        ("a;n / x;4 / y;9 / z;2 / Kokku;15", 5),
        ("a;n / x;4 / y;9 / Total;20", 4),
        ("year;sex;n / y1;f;4 / y1;m;9 / y1;Total;13 / y2;f;1 / y2;m;2 / y2;Total;3", 7),
    ],
)
def test_a_row_that_may_be_a_total_stops_sums_until_an_option_settles_it(read, rows, row):
    table = read(table_of(rows))
    with pytest.raises(SkillValidationError, match=f"Row {row}, .*total_rows"):
        table.refuse_totals(["n"])
    as_data, as_total = read(table_of(rows), total_rows=[]), read(table_of(rows), total_rows=[row])
    assert (as_data.rows, as_total.rows) == (table.rows, table.rows - 1)
    assert as_data.possible_total is as_total.possible_total is None


def test_a_subtotal_that_does_not_add_up_is_in_doubt_beside_those_that_do(read):
    table = read(table_of("a;n / x;4 / y;9 / Total A;13 / z;2 / w;6 / Total B;50"))
    assert table.rows == 5
    with pytest.raises(SkillValidationError, match=r"Row 7, 'Total B'.*to \[4, 7\]"):
        table.refuse_totals(["n"])


def test_a_long_ledger_loses_its_totals_and_random_tables_lose_nothing(read):
    chance = random.Random(3)
    groups = [[chance.randint(-50, 900) for _ in range(chance.randint(2, 400))] for _ in range(40)]
    lines = [line for group in groups for line in [*(f"g;x;{n}" for n in group), f"Vahesumma;;{sum(group)}"]]
    assert read("a;b;n\n" + "\n".join(lines)).frame.collect()["n"].sum() == sum(map(sum, groups))
    for _ in range(100):
        lines = [f"item {place};{chance.randint(0, 12)}" for place in range(chance.randint(3, 12))]
        assert read("a;n\n" + "\n".join(lines)).rows == len(lines)


@pytest.mark.parametrize(
    ("cells", "found"),
    [
        ("Rs. 750/-|Rs. 1,25,000/-", ([750, 125_000], None)),
        ("Mai 25|Okt 25", ([date(2025, 5, 1), date(2025, 10, 1)], None)),
        ("2025年9月|2025年10月", ([date(2025, 9, 1), date(2025, 10, 1)], None)),
        ("July-16|July-17", (["July-16", "July-17"], "date")),
        ("May 25|Oct 25", (["May 25", "Oct 25"], "quantity")),
        ("2025M9|2025M10", (["2025M9", "2025M10"], "quantity")),
        ("令和7年3月5日|令和7年10月2日", (["令和7年3月5日", "令和7年10月2日"], "quantity")),
    ],
)
def test_a_regional_spelling_is_read_or_in_doubt(column, cells, found):
    assert column(cells) == found


@pytest.mark.parametrize(
    ("first", "later", "doubt"), [("pending", "{}", "number"), ("90 Stk", "{} Stk", "quantity")]
)
def test_quantities_are_in_doubt_however_many_like_rows_come_first(column, first, later, doubt):
    assert column("|".join([first] * 50 + [later.format(number) for number in range(60, 160)]))[1] == doubt
