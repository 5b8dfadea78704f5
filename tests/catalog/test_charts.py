import base64
import io
import json
from xml.etree import ElementTree

import numpy as np
import polars as pl
import pypdfium2
import pytest
import pytest_asyncio
from hypothesis import example, given, settings
from hypothesis import strategies as st
from matplotlib import font_manager
from PIL import Image

from skillyard import Runtime, SkillError, SkillLimitError, SkillsConfig, SkillValidationError
from skillyard.catalog.chart_generator.chart import Request
from skillyard.catalog.chart_generator.fonts import fonts_for
from skillyard.catalog.chart_generator.render import draw, render
from skillyard.catalog.chart_generator.selection import select
from skillyard.catalog.chart_generator.source import load

KINDS = ["bar", "line", "pie", "scatter", "histogram", "boxplot"]
confined = pytest.mark.asyncio(loop_scope="module")


def chart_of(kind, data=None, file_path=None, read_options=None, **choices):
    request = Request(kind, **choices)
    return select(load(data, file_path, read_options, request), request)


def values_of(chart):
    return {
        series.name: {
            chart.categories[x] if chart.categories else x: None if np.isnan(y) else y
            for x, y in zip(series.x.tolist(), series.y.tolist(), strict=True)
        }
        for series in chart.series
    }


def text_of(pdf):
    with pypdfium2.PdfDocument(pdf) as document:
        return document[0].get_textpage().get_text_range()


@pytest_asyncio.fixture(scope="module", loop_scope="module", params=[True, False], ids=["namespaces", "none"])
async def shared(request, tmp_path_factory):
    workspace = tmp_path_factory.mktemp("charts")
    config = SkillsConfig(enable_builtin=True, workspace=workspace, namespaces=request.param)
    async with Runtime(config) as runtime:
        yield runtime.executor.execute, workspace


@confined
async def test_the_specified_parameters_alone_give_a_picture(shared):
    execute, _ = shared
    result = await execute("chart_generator", {"data": {"北京": 3, "दिल्ली": 5}, "chart_type": "bar"})
    output = result.unwrap().output
    picture = Image.open(io.BytesIO(base64.b64decode(output["data"]))).convert("RGB")
    assert (output["mime_type"], picture.size, output["points"]) == ("image/png", (1200, 750), 2)
    heights = (np.asarray(picture) == (0x00, 0x72, 0xB2)).all(axis=2).sum(axis=0)
    assert heights[:600].max() / heights[600:].max() == pytest.approx(3 / 5, abs=0.01)


@confined
async def test_a_table_file_is_drawn_to_a_file_in_the_format_of_its_suffix(shared):
    execute, workspace = shared
    (workspace / "sales.csv").write_text("region;sales\nNorth;1,5\nSouth;2,25\nNorth;3,0\n")
    call = {"file_path": "sales.csv", "chart_type": "bar", "aggregate": "sum"}
    for name, start in {"a.pdf": b"%PDF", "a.svg": b"<?xml", "a.html": b"<!doctype html>"}.items():
        result = (await execute("chart-generator.generate_chart", {**call, "output_path": name})).unwrap()
        assert (workspace / name).read_bytes().startswith(start)
        assert result.output["path"] == str(workspace / name)
        assert "data" not in result.output
    assert {"4.5", "2.25", "North"} <= set(text_of((workspace / "a.pdf").read_bytes()).split())
    for wrong in ({"output_path": "b.jpg"}, {"output_path": "b.png", "output_format": "svg"}):
        assert (
            await execute("chart-generator.generate_chart", call | wrong)
        ).unwrap_err().code == "invalid_params"
    assert not list(workspace.glob("b.*"))


@pytest.mark.parametrize(
    "data",
    [
        {"A": 3, "B": 5},
        {"A": "3", "B": "5"},
        {"labels": ["A", "B"], "values": [3, 5], "title": "Sales"},
        {"x": ["A", "B"], "y": [3, 5]},
        {"sales": [3, 5], "shop": ["A", "B"]},
        {"categories": ["A", "B"], "values": [3, 5], "colors": ["red", "blue"]},
        {"records": [{"shop": "A", "sales": 3}, {"sales": 5, "shop": "B"}]},
        {"data": {"A": 3, "B": 5}},
        {"columns": ["shop", "sales"], "rows": [["A", 3], ["B", 5]]},
        [["shop", "sales"], ["A", 3], ["B", 5]],
        [["A", 3], ["B", 5]],
    ],
)
def test_one_series_is_read_from_each_common_shape(data):
    assert list(values_of(chart_of("bar", data)).values()) == [{"A": 3, "B": 5}]


@pytest.mark.parametrize(
    "data",
    [
        {"quarter": ["Q1", "Q2"], "N": [1, 2], "S": [3, 4]},
        {"labels": ["Q1", "Q2"], "series": {"N": [1, 2], "S": [3, 4]}},
        {"x": ["Q1", "Q2"], "y": {"N": [1, 2], "S": [3, 4]}},
        {
            "labels": ["Q1", "Q2"],
            "datasets": [{"label": "N", "data": [1, 2]}, {"label": "S", "data": [3, 4]}],
        },
        [{"name": "N", "x": ["Q1", "Q2"], "y": [1, 2]}, {"name": "S", "x": ["Q1", "Q2"], "y": [3, 4]}],
        {"N": [["Q1", 1], ["Q2", 2]], "S": [{"x": "Q1", "y": 3}, {"x": "Q2", "y": 4}]},
        {"quarter": ["Q1", "Q2", "Q1", "Q2"], "side": ["N", "N", "S", "S"], "sales": [1, 2, 3, 4]},
    ],
)
def test_several_series_are_read_from_each_common_shape(data):
    assert values_of(chart_of("line", data)) == {"N": {"Q1": 1, "Q2": 2}, "S": {"Q1": 3, "Q2": 4}}


@pytest.mark.parametrize(
    "data",
    [
        {"A": [1, 2, 3], "B": [4]},
        {"labels": ["A", "B"], "values": [[1, 2, 3], [4]]},
        {"team": ["A", "B", "A", "A"], "score": [1, 4, 2, 3]},
    ],
)
def test_samples_may_differ_in_length(data):
    series = chart_of("boxplot", data).series
    assert {each.name: each.y.tolist() for each in series} == {"A": [1, 2, 3], "B": [4]}


@pytest.mark.parametrize(
    ("kind", "data", "cause"),
    [
        ("bar", {"2023": {"Q1": 1}, "2024": {"Q1": 2}}, "outer keys"),
        ("bar", {"labels": ["A", "B"], "values": [1]}, "has 1 values"),
        ("bar", {"labels": ["A", "B"], "values": [[1, 2], [3, 4]]}, "could be"),
        ("line", {"dose": [1, 2, 4], "effect": [5, 3, 9]}, "which column is x"),
        ("scatter", {"a": [1], "b": [2], "c": [3]}, "which column is x"),
        ("histogram", {"0-10": 4, "10-20": 9}, "already counted"),
        ("pie", {}, "empty"),
        ("boxplot", None, "exactly one"),
    ],
)
def test_an_unclear_shape_is_refused_with_one_that_works(kind, data, cause):
    with pytest.raises(SkillValidationError, match=cause) as caught:
        chart_of(kind, data)
    assert chart_of(kind, json.loads(caught.value.message.partition("like this: ")[2])).points


@pytest.mark.parametrize(
    ("kind", "data", "cause"),
    [
        ("pie", {"A": 3, "B": -1}, "negative value of 'B'"),
        ("pie", {"A": 0}, "zero"),
        ("pie", {"x": ["A"], "one": [1], "two": [2]}, "one series"),
        ("bar", {"x": ["A", "A"], "y": [1, 2]}, "Set aggregate"),
        ("bar", {"x": list("ABC"), "one": [1, 2, 3], "two": [1, "lots", 3]}, "'lots' in row 2"),
        ("line", {"A": 1e200}, "too large"),
    ],
)
def test_data_that_would_give_a_wrong_picture_is_refused(kind, data, cause):
    with pytest.raises(SkillValidationError, match=cause):
        chart_of(kind, data)


def test_more_series_than_colours_are_refused():
    with pytest.raises(SkillLimitError, match="21 series"):
        chart_of("line", {"x": [1], **{f"s{n}": [n] for n in range(21)}})


def test_idle_columns_change_nothing_and_are_reported():
    data = {"day": ["2024-01-01", "2024-01-02"] * 2, "side": list("NNSS"), "n": [1, 2, 3, 4]}
    chart = chart_of("line", data | {"remark": list("abcd"), "blank": [None] * 4})
    assert values_of(chart) == values_of(chart_of("line", data))
    assert chart.notes == ["Columns that are not drawn: 'remark', 'blank'."]


def test_two_spellings_of_a_label_are_pointed_out():
    assert "'Oslo', 'OSLO.'" in chart_of("bar", {"Oslo": 1, "Rome": 2, "OSLO.": 3}).notes[0]


def test_labels_that_look_like_numbers_stay_as_written():
    assert chart_of("bar", {"3.9": 1, "3.10": 2, "3.1": 3}).categories == ["3.9", "3.10", "3.1"]


def test_dates_are_put_in_order_and_gaps_are_reported():
    chart = chart_of("line", {"day": ["2024-03-01", "2024-01-01", None, "2024-01-02"], "n": [3, 1, 9, None]})
    drawn = {str(day): value for day, value in values_of(chart)["n"].items()}
    assert list(drawn.items()) == [("2024-01-01", 1), ("2024-01-02", None), ("2024-03-01", 3)]
    assert [note.split()[0] for note in chart.notes] == ["Missing", "Rows", "The"]


def test_a_file_whose_dates_have_two_readings_asks_for_the_order(tmp_path):
    (path := tmp_path / "days.csv").write_text("day,n\n01/02/2024,1\n01/03/2024,2\n")
    with pytest.raises(SkillValidationError, match="date_order"):
        chart_of("line", file_path=path)
    chart = chart_of("line", file_path=path, read_options={"date_order": "dmy"})
    assert str(chart.series[0].x[0]) == "2024-02-01"


def test_aggregates_keep_a_missing_value_apart_from_zero():
    data = {"shop": ["A", "B", "A"], "n": [1, None, 2]}
    assert values_of(chart_of("bar", data, aggregate="sum")) == {"n": {"A": 3, "B": None}}
    assert values_of(chart_of("pie", {"shop": data["shop"]}, aggregate="count")) == {
        "count": {"A": 2, "B": 1}
    }


def test_small_slices_are_merged_and_the_total_is_kept():
    chart = chart_of("pie", {f"c{n}": n for n in range(30)})
    assert (chart.categories[0], chart.categories[-1]) == ("c29", "20 others")
    assert chart.series[0].y.sum() == sum(range(30))
    assert "'c0'" in chart.notes[0]
    assert "20 smallest" in chart.notes[1]


def test_bars_that_are_left_out_are_reported_in_the_result_and_the_picture():
    chart = chart_of("bar", {f"c{n}": -n for n in range(500)})
    assert chart.categories == [f"c{n}" for n in range(499, 399, -1)]
    assert "other 400" in chart.notes[0]
    assert draw(chart).axes[0].get_title() == "The 100 largest of 500 categories"


def test_a_million_points_keep_their_peaks_and_their_count(tmp_path):
    noise = np.random.default_rng(0).normal(size=10**6)
    noise[[123_457, 765_431]] = 50, -40
    pl.DataFrame({"x": np.arange(10**6), "y": noise}).write_parquet(path := tmp_path / "many.parquet")
    drawn = draw(line := chart_of("line", file_path=path)).axes[0].lines[0].get_ydata()
    assert (drawn.max(), drawn.min()) == (50, -40)
    assert len(drawn) < 10_000
    assert draw(dots := chart_of("scatter", file_path=path)).axes[0].collections[0].get_array().sum() == 10**6
    assert "every peak" in line.notes[0]
    assert "1,000,000 points" in dots.notes[0]


@settings(derandomize=True, deadline=None, max_examples=30)
@given(st.lists(st.floats(-1e100, 1e100) | st.integers(-50, 50), min_size=1))
def test_a_histogram_counts_every_value(values):
    counts = draw(chart_of("histogram", values)).axes[0].patches[0].get_data().values
    assert counts.sum() == len(values)


KEYS = st.sampled_from(["x", "y", "labels", "values", "series", "data", "name", "columns", "rows", "", "*"])
LEAVES = st.sampled_from([None, True, 0, -1, 2.5, "A", "", "7", "2024-01-02"])


LISTS = st.lists(LEAVES, min_size=2, max_size=2)
OBJECTS = st.dictionaries(KEYS, LEAVES | LISTS, max_size=3)
PARTS = LEAVES | LISTS | OBJECTS | st.lists(LISTS | OBJECTS, max_size=2)


@settings(derandomize=True, deadline=None, max_examples=100)
@given(st.sampled_from(KINDS), st.dictionaries(KEYS, PARTS, max_size=3))
@example("line", {"": ["10:00:00", "10:00:00"]})
def test_any_shape_gives_values_or_a_message(kind, data):
    try:
        outcome = chart_of(kind, data).points
    except SkillError as error:
        outcome = error.message
    assert outcome


@pytest.mark.parametrize("kind", KINDS)
def test_one_point_is_visible(kind):
    pixels = np.asarray(Image.open(io.BytesIO(render(chart_of(kind, {"x": [1], "y": [2]}), "png"))), int)
    assert (pixels[..., 2] - pixels[..., 0] > 60).sum() > 30


@pytest.mark.parametrize(("top", "tick"), [(2000, "2000"), (40_000, "40,000"), (2.5e13, "25T")])
def test_large_numbers_are_easy_to_read(top, tick):
    axes = draw(chart_of("bar", {"A": top})).axes[0]
    assert tick in [label.get_text() for label in axes.get_yticklabels()]


def test_labels_stay_text():
    names = ["$5 to $10", "_hidden", "--></svg><script>x</script>", "a\x00b $\\frac$"]
    chart = chart_of("line", {"x": ["A"], **{name: [1] for name in names}}, title='"><script>y</script>')
    text = text_of(render(chart, "pdf"))
    assert all(name.replace("\x00", " ") in text for name in names)
    assert ElementTree.fromstring(render(chart, "svg")).tag.endswith("svg")
    page = render(chart, "html").decode()
    assert "<script" not in page
    assert page.count("</svg>") == 1
    assert page.count("href=") == page.count('href="#')


def test_long_labels_keep_their_ends_and_stay_inside_the_picture():
    chart = chart_of("bar", {f"start {'word ' * 200}end{n}": n for n in range(3)}, title="Title " * 50)
    figure = draw(chart)
    figure.draw_without_rendering()
    assert [label.get_text()[-4:] for label in figure.axes[0].get_yticklabels()] == ["end0", "end1", "end2"]
    assert all(figure.bbox_inches.contains(*corner) for corner in figure.get_tightbbox().corners())
    assert "shortened" in chart.notes[0]


def test_each_script_gets_a_font_that_has_it():
    assert fonts_for(["Ωμέγα", "مرحبا"]) == (["DejaVu Sans"], [])
    assert "Noto Sans CJK JP" in fonts_for(["売上げ"])[0]
    chart = chart_of("bar", {"北京": 1, "भारत": 2})
    text = text_of(render(chart, "pdf"))
    assert "北京" in text
    assert "भारत" in text


def test_letters_that_no_font_has_never_become_boxes(monkeypatch):
    monkeypatch.setattr(font_manager, "findSystemFonts", list)
    chart = chart_of("bar", {"北京 <b>": 1})
    with pytest.raises(SkillError, match=r"'京', '北'.*fonts-noto"):
        render(chart, "png")
    assert "北京 <b>" in list(ElementTree.fromstring(render(chart, "svg")).itertext())
    assert "viewer's fonts" in chart.notes[0]
