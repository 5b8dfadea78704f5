import json
from datetime import date, datetime, timedelta
from types import SimpleNamespace

import jsonschema_rs
import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from pytest import approx  # noqa: PT013

from skillyard import SkillError
from skillyard.catalog.data_analyzer.skills import generate_summary
from skillyard.catalog.pattern_detector import skills

KINDS = ("trend", "seasonality", "change_points", "anomalies")
T = np.arange(600)


def noise(count=600, seed=0):
    return np.random.default_rng(seed).normal(size=count)


def detect(kind, data, **arguments):
    """The skill's own function, which spares each test a sandbox. Its output must be strict JSON."""
    data = data.tolist() if isinstance(data, np.ndarray) else data
    output = getattr(skills, f"detect_{kind}")(context=SimpleNamespace(metadata={}), data=data, **arguments)
    return json.loads(json.dumps(output, allow_nan=False))


def findings(values):
    trend, seasonality, changes, anomalies = (detect(kind, values) for kind in KINDS)
    return (
        trend["direction"] != "none",
        seasonality["seasonal"],
        len(changes["change_points"]),
        anomalies["count"],
    )


def hourly(values, keep=slice(None)):
    times = [(datetime(2024, 1, 1) + timedelta(hours=hour)).isoformat() for hour in range(len(values))]
    return np.array([{"at": at, "load": value} for at, value in zip(times, values.tolist(), strict=True)])[
        keep
    ]


def test_a_season_that_grows_with_the_level_is_no_anomaly_and_hides_none():
    sales = np.linspace(200, 900, 72) * np.resize([1] * 6 + [1.7] + [1] * 5, 72) * (1 + noise(72) / 60)
    assert detect("anomalies", sales)["count"] == 0
    usual, sales[15] = sales[15], sales[15] * 1.3
    (found,) = detect("anomalies", sales)["anomalies"]
    assert (found["row"], found["expected"]) == (16, approx(usual, rel=0.05))


@pytest.mark.parametrize(("growth", "direction"), [(1.2, "increasing"), (1, "none"), (0.8, "decreasing")])
def test_a_season_that_grows_with_the_level_hides_no_trend(growth, direction):
    months = [date(2021 + month // 12, month % 12 + 1, 1).isoformat() for month in range(36)]
    summers = np.resize([7, 7, 8, 10, 11, 14, 19, 18, 11, 9, 7, 9], 36)
    for seed in range(3):
        guests = 100 * growth ** (T[:36] / 12) * summers * np.exp(0.03 * noise(36, seed))
        assert detect("trend", {"month": months, "guests": guests.tolist()})["direction"] == direction


def test_three_years_of_steep_growth_have_no_odd_decembers():
    months = [date(2021 + month // 12, month % 12 + 1, 1).isoformat() for month in range(36)]
    sales = np.linspace(100, 400, 36) * np.resize([1] * 11 + [1.8], 36) * (1 + noise(36) / 60)
    assert detect("anomalies", {"month": months, "sales": sales.tolist()})["count"] == 0


@pytest.mark.parametrize("namespaces", [True, False])
async def test_each_detector_reads_a_file_confined(start, workspace, namespaces):
    runtime = await start(enable_builtin=True, namespaces=namespaces)
    rows = hourly(50 + noise() + 6 * np.sin(T * np.pi / 12) + 8 * (T >= 400) + 20 * (T == 100))
    (workspace / "load.csv").write_text("at,load\n" + "".join(f"{row['at']},{row['load']}\n" for row in rows))
    told = []
    for kind in KINDS:
        result = await runtime.executor.execute(f"pattern-detector.detect_{kind}", {"file_path": "load.csv"})
        jsonschema_rs.validate(
            getattr(skills, f"detect_{kind}").definition.output_schema, result.unwrap().output
        )
        told.append(generate_summary(result.unwrap().output))
    assert "strong cycle of 1 day" in told[1]
    assert "1 change point. At 2024-01-17T16:00:00 its level" in told[2]
    assert "at 2024-01-05T04:00:00" in told[3]


def test_pure_noise_is_nearly_always_quiet():
    alarms = sum(np.array(findings(noise(count, seed))) for count in (15, 60, 800) for seed in range(6))
    assert alarms.max() <= 1


def test_a_wandering_series_has_no_season_and_seldom_anything_else():
    trends, seasons, changes, anomalies = sum(
        np.array(findings(noise(1000, seed).cumsum())) for seed in range(5)
    )
    assert (seasons, max(trends, changes, anomalies) <= 2) == (0, True)


@pytest.mark.parametrize(
    ("values", "has_trend"),
    [
        (np.full(50, 0.1), False),
        (np.zeros(50), False),
        (T * 0.1, True),
        (10 * np.exp(T / 150) + noise(), True),
    ],
)
def test_a_flat_line_a_ramp_and_smooth_growth_have_no_events(values, has_trend):
    assert findings(values) == (has_trend, False, 0, 0)


def test_a_slope_is_per_calendar_unit_and_survives_a_season_and_an_outlier():
    months = [date(2018 + month // 12, month % 12 + 1, 1).isoformat() for month in range(60)]
    sales = 500 - 2 * T[:60] + 40 * (T[:60] % 12 == 11) + noise(60) + 900 * (T[:60] == 56)
    data = {"month": months, "sales": sales.tolist()}
    trend = detect("trend", data)
    assert (trend["direction"], trend["per"], trend["slope"]) == ("decreasing", "month", approx(-2, abs=0.05))
    [season] = detect("seasonality", data)["seasons"]
    assert (season["period"], season["duration"], season["first_peak"]) == (12, "1 year", "2018-12-01")
    assert [each["time"] for each in detect("anomalies", data)["anomalies"]] == ["2022-09-01"]


@pytest.mark.parametrize("spelling", ["{year}-Q{quarter}", "{year}-{month:02}"])
def test_three_years_of_quarters_in_any_order_show_their_season(spelling):
    rows = [
        {"when": spelling.format(year=year, quarter=quarter, month=3 * quarter), "sales": quarter}
        for quarter in (1, 2, 3, 4)
        for year in (2021, 2022, 2023)
    ]
    [season] = detect("seasonality", rows)["seasons"]
    assert (season["duration"], season["profile"]) == ("1 year", approx([-1.5, -0.5, 0.5, 1.5]))


def test_numbers_given_as_text_are_numbers():
    assert detect("seasonality", ["1", "2", "3", "4.0"] * 3)["seasons"][0]["period"] == 4


def test_a_column_of_years_is_the_time():
    trend = detect("trend", {"year": [2003, 2000, 2010, 2001, 2020], "size": [16, 10, 30, 12, 50]})
    assert (trend["time_column"], trend["direction"], trend["slope"]) == ("year", "increasing", approx(2))


@pytest.mark.parametrize(
    ("pattern", "period"),
    [(3 * np.sin(T * 2 * np.pi / 9.3), 9.3), (6.0 * (T % 7 == 3), 7), (T % 50 / 5, 50), (3.0 * (T % 2), 2)],
)
def test_the_period_is_that_of_the_whole_cycle_and_not_of_an_overtone(pattern, period):
    assert [each["period"] for each in detect("seasonality", pattern + noise())["seasons"]] == [
        approx(period, abs=0.02)
    ]


def test_daily_and_weekly_cycles_show_through_shuffled_rows_and_gaps():
    hours = np.arange(24 * 7 * 8)
    load = 5 * np.sin(hours * np.pi / 12) - 6 * (hours // 24 % 7 >= 5) + noise(len(hours))
    kept = np.random.default_rng(1).permutation(np.r_[:500, 640 : len(hours)])[:900]
    assert {each["duration"] for each in detect("seasonality", hourly(load, kept))["seasons"]} == {
        "1 day",
        "1 week",
    }


def test_a_cycle_is_found_at_irregular_times_despite_a_stray_one():
    times = np.random.default_rng(2).uniform(0, 1000, 600)
    data = {"t": [*times.tolist(), -1e12], "y": [*(4 * np.sin(times * 2 * np.pi / 40) + noise()).tolist(), 0]}
    result = detect("seasonality", data)
    assert float(result["seasons"][0]["duration"].split()[0]) == approx(40, abs=0.3)


@pytest.mark.parametrize(
    ("values", "changes"),
    [
        (noise() + 5 * (T >= 200) - 9 * (T >= 450), [("level", 201, 0), ("level", 451, 0)]),
        (noise() + 5 * (abs(T - 300) < 10), [("level", 292, 0), ("level", 311, 0)]),
        (noise() + T / 20 + 6 * (T >= 300), [("level", 301, 0)]),
        (noise() + np.maximum(T - 350, 0) / 4, [("slope", 351, 12)]),
        (noise() * np.where(T < 250, 1, 4), [("spread", 251, 12)]),
        (np.array([1, 1, 1, 1, 1, 9, 9, 9, 9, 9]), [("level", 6, 0)]),
        (noise() + 50 * (T == 300), []),
    ],
)
def test_changes_are_placed_and_named(values, changes):
    found = [(each["kind"], each["row"]) for each in detect("change_points", values)["change_points"]]
    assert found == [(kind, approx(row, abs=slack)) for kind, row, slack in changes]


def test_a_change_in_a_long_series_is_placed_on_its_very_row():
    [change] = detect("change_points", noise(60_000) + 8 * (np.arange(60_000) > 41_233))["change_points"]
    assert (change["row"], change["after"] - change["before"]) == (41_235, approx(8, abs=0.1))


def test_a_value_that_is_wrong_only_for_its_hour_is_found_in_its_own_row():
    load = 20 * np.sin(T * np.pi / 12) + noise()
    load[306] = 0
    rows = hourly(load, slice(None, None, -1))
    [found] = detect("anomalies", rows)["anomalies"]
    assert (found["row"], found["time"], found["direction"]) == (294, "2024-01-13T18:00:00", "high")
    assert found["expected"] == approx(-20, abs=1.5)


def test_an_outage_is_one_anomaly():
    [found] = detect("anomalies", noise() - 30 * (abs(T - 300) <= 15))["anomalies"]
    assert (found["start"], found["end"], found["points"]) == (286, 316, 31)


def test_many_spikes_do_not_hide_each_other_and_a_cut_list_says_so():
    values = noise()
    values[rows := np.sort(np.random.default_rng(3).choice(300, 15, replace=False) * 2)] = 12 + T[:15]
    assert [each["row"] - 1 for each in detect("anomalies", values)["anomalies"]] == rows.tolist()
    cut = detect("anomalies", values, limit=2)
    assert (cut["count"], [each["value"] for each in cut["anomalies"]]) == (15, [25, 26])
    assert "2 strongest of 15" in cut["notes"][-1]


@pytest.mark.parametrize(
    ("values", "rows"),
    [
        ([10, 11, 9, 10, 95, 10], [5]),
        ([5] * 30 + [50] + [5] * 9, [31]),
        ([0] * 30 + [1] + [0] * 9, []),
        ([1, 2, 3, 4, 5, 100], [6]),
    ],
)
def test_short_and_flat_series_are_judged_too(values, rows):
    assert [each["row"] for each in detect("anomalies", values)["anomalies"]] == rows


def test_sensitivity_moves_the_limit():
    values = np.clip(noise(), -2.5, 2.5)
    values[[100, 300, 500]] = 3.8, 4.7, 9
    counts = [detect("anomalies", values, sensitivity=level)["count"] for level in ("low", "medium", "high")]
    assert counts == [1, 2, 3]


@pytest.mark.parametrize(
    ("data", "arguments", "message"),
    [
        ([1, 2, None], {}, "values at 2 times. This analysis needs at least 4"),
        ({"a": [1] * 5, "b": [2] * 5}, {}, "set column to one of 'a', 'b'"),
        ({"a": [1] * 5, "b": list("vwxyz")}, {"time_column": "b"}, "no order in time"),
        ({"date": ["01/02/2024", "01/03/2024"] * 3, "a": [1] * 6}, {}, "date_order"),
    ],
)
def test_a_series_that_cannot_be_read_is_refused_with_the_reason(data, arguments, message):
    with pytest.raises(SkillError, match=message):
        detect("trend", data, **arguments)


@settings(derandomize=True, deadline=None, max_examples=20)
@given(
    st.lists(
        st.tuples(st.integers(0, 60) | st.just(10**9), st.sampled_from([0, 0.1, 1, -3, 1e12, None])),
        min_size=12,
        max_size=70,
    )
)
def test_ragged_series_give_numbers_or_a_reason(points):
    for kind in KINDS:
        try:
            result = detect(kind, [{"t": time, "y": value} for time, value in points])
        except SkillError as error:
            assert error.code == "invalid_params"  # noqa: PT017
        else:
            assert result["n"] == sum(value is not None for _, value in points)


@pytest.mark.parametrize("spelling", ["%b %Y", "%B-%Y", "%m/%Y", "%Y-%m"])
def test_months_listed_from_the_newest_give_the_true_direction(spelling):
    months = [date(2022 + place // 12, place % 12 + 1, 1).strftime(spelling) for place in range(24)]
    trend = detect("trend", {"month": months[::-1], "sales": (T[:24] + noise(24))[::-1].tolist()})
    assert (trend["direction"], trend["per"], trend["start"]) == ("increasing", "month", "2022-01-01")


def test_rows_whose_order_is_not_that_of_one_series_are_refused():
    seasons = [f"{year}/{year + 1}" for year in range(2020, 2008, -1)]
    with pytest.raises(SkillError, match="not in the order of 'year'"):
        detect("trend", {"year": seasons, "goals": list(range(12))})
    stacked = {"year": [*range(2000, 2012)] * 2, "firm": ["a"] * 12 + ["b"] * 12, "sales": list(range(24))}
    with pytest.raises(SkillError, match="2 series, one for each 'firm'"):
        detect("anomalies", stacked)


def test_a_noisy_rise_that_speeds_up_is_a_trend():
    for seed in range(5):
        warming = 1.3 * (T[:144] / 144) ** 4 + 0.1 * noise(144, seed)
        assert detect("trend", warming)["direction"] == "increasing"


def test_a_cycle_that_a_few_years_cannot_tell_from_a_year_is_a_year():
    days = np.arange(1461)
    dated = [(date(2012, 1, 1) + timedelta(day)).isoformat() for day in days.tolist()]
    warmth = 10 * np.sin(2 * np.pi * days / 363.5) + noise(1461)
    found = detect("seasonality", {"day": dated, "warmth": warmth.tolist()})
    assert found["seasons"][0]["duration"] == "1 year"
