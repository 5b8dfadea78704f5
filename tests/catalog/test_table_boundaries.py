"""Where a table starts and ends, and which of its rows are totals."""

import pytest

from skillyard import SkillValidationError
from skillyard.toolkit.tables import read_table

SPECTRUM = "nm,absorbance\n400,0.12\n401,0.15\n402,0.11\n"
SALES = "shop,amount\nLund,410\nVisby,95\nYstad,62\n"
STAFF = "name,team,role,office\nAda,core,lead,Lund\nBo,web,tester,Visby\nCy,app,writer,Ystad\n"
SETTINGS = "Instrument,UV-1800\nSlit,0.5\nOperator,Ann\nMeasured,2024-01-05\n"


@pytest.fixture
def read(tmp_path):
    def read(text, **options):
        (tmp_path / "table.csv").write_text(text)
        return read_table(tmp_path / "table.csv", options)

    return read


def content(table):
    return table.frame.collect().to_dict(as_series=False)


@pytest.mark.parametrize(
    ("preamble", "table"),
    [
        (SETTINGS, SPECTRUM),
        ("Slit,0.5\n", SPECTRUM),
        (SETTINGS * 200, SPECTRUM),
        (SETTINGS * 200 + "\n", SALES),
        (SETTINGS.replace(",", ":,"), SALES),
        (SETTINGS.replace(",", "\t") * 5, SALES),
        (SETTINGS, STAFF),
        (SETTINGS.replace("\n", ",,\n") * 50 + ",,,\n", STAFF),
        ("Lamp,12,V\nMode\nGain,auto\n", SPECTRUM),
        ("Measured in the lab, at noon, twice, with care.\nSee the log.\nAsk Ann.\n" * 40, SPECTRUM),
    ],
    ids=range(10),
)
def test_a_table_is_found_below_settings_and_prose(read, preamble, table):
    found = read(preamble + table)
    assert found.metadata["rows_left_out"][0]["reason"] == "above the header"
    assert content(found) == content(read(table))


@pytest.mark.parametrize("preamble", [SETTINGS, "Account,123\n", "A line of the log.\n" * 3000], ids=range(3))
def test_an_unclear_start_is_refused_and_header_row_settles_it(read, preamble):
    table = SALES + "Kalmar,7\n" * 30
    with pytest.raises(SkillValidationError, match=f"Row {preamble.count(chr(10)) + 1}.*header_row"):
        read(preamble + table)
    assert content(read(preamble + table, header_row=preamble.count("\n") + 1)) == content(read(table))


@pytest.mark.parametrize(
    "text",
    [
        "name,age\nAda,36\nBo,unknown\nCy,5\nDi,7\nEd,19\n",
        "time,heat\nsince start,average\n1,20\n2,21\n3,25\n4,21\n",
        "code,name\nA,ink\nB,pen\n1,pad\n2,nib\n3,cap\n",
        "item,cost\nink,4\npen,9\n\npad,3\nnib,5\ncap,8\n",
    ],
)
def test_records_that_only_resemble_a_header_stay_in_their_table(read, text):
    table = read(text)
    assert (",".join(table.types), table.rows) == (text.partition("\n")[0], 5)


def test_a_second_table_is_refused_and_each_option_that_is_named_works(read):
    text = f"{SALES}\nStock\nitem,count\nink,50\npen,9\n"
    with pytest.raises(
        SkillValidationError, match=r"Row 7, 'item, count'.*footer_rows to 4.*header_row to 7"
    ):
        read(text)
    assert content(read(text, header_row=7)) == {"item": ["ink", "pen"], "count": [50, 9]}
    assert content(read(text, footer_rows=4)) == content(read(SALES))
    assert read(text, footer_rows=0).rows == 7


def test_a_second_header_may_hold_a_year(read):
    with pytest.raises(SkillValidationError, match=r"Row 5.* another table"):
        read("land,a,b,c,d\nPeru,1,2,3,4\nMali,5,6,7,9\n\n,2023,first,second,third\nLaos,2,4,1,8\n")


def test_a_sentence_below_a_table_of_text_is_a_note(read):
    note = "NB. Those who joined in the last month are not listed here.,,,\n"
    assert content(read(STAFF + note)) == content(read(STAFF))


def test_the_title_above_a_repeated_header_is_no_record(read):
    table = read(f"{SALES}\nPage 2 of the report\n\n{SALES}")
    assert content(table)["shop"] == ["Lund", "Visby", "Ystad"] * 2
    assert table.metadata["rows_left_out"][-1]["text"] == "Page 2 of the report"


def test_a_header_of_two_rows_may_have_a_gap_and_sparse_columns(read):
    table = read("day,travel,\n\n,air,rail\n2024-01-02,,135\n2024-01-03,,20\n2024-01-09,410,\n")
    assert table.types == {"day": "date", "air": "integer", "rail": "integer"}


def test_a_group_may_be_named_above_each_of_its_columns(read):
    table = read("shop,old,old,new,new\nname,in,out,in,out\nLund,1,2,3,4\nVisby,5,6,7,9\n")
    assert (list(table.types), table.rows) == (["name", "old in", "old out", "new in", "new out"], 2)
    assert table.doubts == {}


@pytest.mark.parametrize(
    "cell", ["https://example.com/{}", "user{}@example.com", "AB-100{}", "open"], ids=lambda cell: cell[:4]
)
def test_a_first_row_of_text_is_data_if_it_is_like_the_others(read, cell):
    lines = [f"{name},{cell.format(place)}\n" for place, name in enumerate(["Ada", "Bo", "Cy", "Di"])]
    assert read("".join(lines)).rows == read("name,detail\n" + "".join(lines)).rows == 4


def test_one_long_row_does_not_widen_a_table_with_no_header(read):
    with pytest.raises(SkillValidationError, match=r"Row 51 .* has 3 fields"):
        read("7,ink\n" * 50 + "8,pen, red\n" + "7,ink\n")


@pytest.mark.parametrize(
    "text",
    [
        "amount\n12.5\n30.25\n41\n83.75\n",
        "year,amount\n2020,12\n2021,40\n2022,7\n2023,59\n",
        "item,amount\nink,4\npen,9\nKokku,13\n",
        "item,amount\nink,10\npen,20\npad,30\nKokku,60\n",
        "item,shop,amount\nink,Lund,10\npen,Lund,25\npad,Visby,31\nTotal spent,,90\n",
        "item,amount\nink,100.4\npen,250.3\npad,310.4\n,661\n",
    ],
)
def test_a_last_row_that_may_be_a_total_stops_a_sum(read, text):
    last = text.count("\n")
    with pytest.raises(SkillValidationError, match=rf"Row {last}\b.* may be a total"):
        read(text).refuse_totals(["amount"])
    assert read(text, total_rows=[last]).rows == last - 2


def test_a_sum_that_chance_would_not_hit_is_a_total_with_no_label_and_in_a_long_table(read):
    assert content(read("a,b\n12,5\n30,7\n41,9\n83,21\n")) == {"a": [12, 30, 41], "b": [5, 7, 9]}
    amounts = [place % 97 + 0.5 for place in range(6000)]
    assert read("".join(f"{each}\n" for each in ["amount", *amounts, sum(amounts)])).rows == 6000


@pytest.mark.parametrize("values", ["1 2 3", "10 20 30", "1 2 4 8 16", "5 5 10"])
def test_plain_series_are_no_totals(read, values):
    table = read("\n".join(["n", *values.split()]))
    assert (table.rows, table.possible_total) == (len(values.split()), None)


def sales(count):
    amounts = [number * 37 % 911 + 5 for number in range(count)]
    return [f"shop {'abcde'[amount % 5]},east,cash,{amount}\n" for amount in amounts], amounts


@pytest.mark.parametrize("needed", [None, {"amount"}])
@pytest.mark.parametrize(
    ("count", "above", "label"), [(90, 3, "Subtotal,east"), (6000, 4000, "Total,all"), (6000, 4000, "Cəmi,")]
)
def test_a_total_far_from_both_ends_is_left_out(read, count, above, label, needed):
    rows, amounts = sales(count)
    rows.insert(above + 40, f"{label},cash,{sum(amounts[: above + 40])}\n")
    assert content(read("shop,region,paid,amount\n" + "".join(rows), needed=needed))["amount"] == amounts


def test_a_total_above_many_notes_is_left_out(read):
    rows, amounts = sales(60)
    notes = "".join(f"Note {number}: figures are provisional\n" for number in range(45))
    table = read(f"shop,region,paid,amount\n{''.join(rows)}Total,,,{sum(amounts)}\n{notes}")
    assert content(table)["amount"] == amounts


def test_sums_above_their_rows_raise_a_doubt_without_a_word(read):
    assert read("place,n\nNorth,350\nLund,200\nVisby,150\nSouth,410\nKiel,110\nBonn,300\n").possible_total
    rows, amounts = sales(6000)
    assert read(f"shop,region,paid,amount\nCəmi,,,{sum(amounts)}\n{''.join(rows)}").possible_total
