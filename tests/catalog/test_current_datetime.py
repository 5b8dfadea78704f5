import time
from datetime import UTC, datetime, timedelta

import pytest


@pytest.fixture
def now(runtime):
    return lambda **arguments: runtime.executor.execute("current_datetime", arguments)


async def test_the_default_is_the_present_moment_with_its_offset(now):
    before = datetime.now(UTC).replace(microsecond=0)
    assert before <= datetime.fromisoformat((await now()).unwrap().output) <= datetime.now(UTC)


async def test_the_default_zone_is_the_machines(now):
    try:
        with pytest.MonkeyPatch.context() as patch:
            patch.setenv("TZ", "XYZ-9")
            time.tzset()
            assert datetime.fromisoformat((await now()).unwrap().output).utcoffset() == timedelta(hours=9)
    finally:
        time.tzset()


async def test_a_format_shapes_the_same_moment_that_the_metadata_gives(now):
    result = (await now(format="%Y-%m-%d %H:%M:%S 年 100%% %s", timezone="Asia/Tokyo")).unwrap()
    moment = datetime.fromisoformat(result.metadata["iso"])
    assert result.output == f"{moment:%Y-%m-%d %H:%M:%S} 年 100% {moment.timestamp():.0f}"
    assert result.metadata["timezone"] == "Asia/Tokyo"


async def test_a_zone_is_a_name_in_any_case_or_an_offset(now):
    offsets = {"Asia/Kolkata": "+05:30", " asia/hong kong": "+08:00", "utc": "+00:00", "+0545": "+05:45"}
    for zone, offset in (offsets | {"UTC-3:30": "-03:30", "GMT+2": "+02:00"}).items():
        assert (await now(format="%:z", timezone=zone)).unwrap().output == offset


async def test_a_mistyped_zone_a_city_or_an_abbreviation_gets_a_suggestion(now):
    for typed, meant in {
        "Europe/Olso": "Europe/Oslo",
        "Tokyo": "Asia/Tokyo",
        "EST": "America/New_York",
    }.items():
        error = (await now(timezone=typed)).unwrap_err()
        assert error.code == "invalid_params"
        assert f"Did you mean {meant!r}?" in error.message


@pytest.mark.parametrize("zone", ["../UTC", "Europe", "+25:00", "a\0b"])
async def test_text_that_is_no_zone_is_refused(now, zone):
    assert "does not name a time zone" in (await now(timezone=zone)).unwrap_err().message


@pytest.mark.parametrize("pattern", ["YYYY-MM-DD", "%Q", "%999999999Y", "%Y%"])
async def test_a_format_that_strftime_would_copy_or_inflate_is_refused(now, pattern):
    error = (await now(format=pattern)).unwrap_err()
    assert error.code == "invalid_params"
    assert "strftime codes" in error.message
