import json
from types import SimpleNamespace

import jsonschema_rs
import pytest
import xlsxwriter
from hypothesis import given, settings
from hypothesis import strategies as st

from skillyard import SkillError, SkillLimitError, SkillValidationError
from skillyard.catalog.social_media_analyzer import skills

PUBLIC = "https://www.w3.org/ns/activitystreams#Public"


def analyze(posts=None, **arguments):
    """The skill's own function, which spares each test a sandbox. Its output must be strict JSON."""
    output = skills.analyze(
        SimpleNamespace(metadata={}, settings={}), posts=posts, **{"sentiment": False} | arguments
    )
    return json.loads(json.dumps(output, allow_nan=False))


@pytest.fixture
def from_file(tmp_path):
    def from_file(text, encoding="utf-8", **arguments):
        (path := tmp_path / "export").write_text(text, encoding)
        return analyze(file_path=path, **arguments)

    return from_file


def sums(result):
    return {name: total["sum"] for name, total in result["totals"].items()}


def tags(result):
    return {tag["tag"]: tag["posts"] for tag in result["tags"]["most_used"]}


def status(number, likes=1, acct="shop", **fields):
    return {
        "id": str(number),
        "uri": f"https://example.social/users/{acct}/statuses/{number}",
        "created_at": "2025-03-03T23:30:00.000Z",
        "account": {"acct": acct, "followers_count": 200},
        "content": "<p>Mugs</p>",
        "reblog": None,
        "favourites_count": likes,
        "replies_count": 0,
        "reblogs_count": 0,
    } | fields


def skeet(number, likes=1, did="did:plc:shop", **record):
    return {
        "uri": f"at://{did}/app.bsky.feed.post/{number}",
        "author": {"did": did, "handle": f"{did[8:]}.example"},
        "record": {"text": "Mugs", "createdAt": "2025-03-03T10:00:00.000Z"} | record,
        "indexedAt": "2025-03-03T10:00:01.000Z",
        "likeCount": likes,
        "replyCount": 0,
    }


def dated(*posts):
    return [{"id": n, "date": date, "likes": likes} for n, (date, likes) in enumerate(posts)]


@pytest.mark.parametrize("namespaces", [True, False])
async def test_the_confined_skill_takes_a_file_or_data_and_fits_its_schema(start, workspace, namespaces):
    runtime = await start(enable_builtin=True, namespaces=namespaces)
    posts = [status(1, 6, content="<p>I love it!</p>"), status(2, 2, content="<p>An awful day.</p>")]
    (workspace / "statuses.json").write_text(json.dumps(posts))
    name = "social-media-analyzer.analyze"
    for arguments in ({"file_path": "statuses.json"}, {"posts": {"items": posts, "pages": 1}}):
        output = (await runtime.executor.execute(name, arguments)).unwrap().output
        assert output["engagement"]["rates"] == {"followers": {"percent": 2, "median_percent": 2, "posts": 2}}
        by_label = output["sentiment"]["by_label"]
        assert {label: by_label[label]["mean_engagement"] for label in by_label} == {
            "positive": 6,
            "negative": 2,
        }
        assert "VADER" in output["sentiment"]["method"]
    definition = runtime.registry.get(name).definition
    jsonschema_rs.validate(definition.output_schema, output)
    assert "web" in definition.tags
    refused = await runtime.executor.execute(name, {"posts": posts, "columns": {"hearts": "x"}})
    assert refused.unwrap_err().code == "invalid_params"


def test_an_x_export_uses_its_own_engagements_and_takes_times_from_its_links(from_file):
    text = (
        "Post id,Date,Post text,Post Link,Impressions,Likes,Engagements,Bookmarks,Shares,Replies,Reposts\n"
        '1896500000000000000,"Mon, Mar 3, 2025",Q&amp;A,https://x.com/a/status/1896500000000000000,'
        '"1,000",10,50,1,2,3,4\n'
    )
    result = from_file(text, timezone="Asia/Tokyo")
    (post,) = result["top_posts"]["posts"]
    assert (post["text"], post["rate_percent"]) == ("Q&A", 5)
    assert post["published"] == "2025-03-03T18:56:49+09:00"
    assert from_file(text, columns={"engagements": None})["engagement"]["total"] == 20
    assert from_file(text.replace("Mar 3", "Mar 9"))["timing"]["by_hour"] == []


def test_ids_that_a_spreadsheet_rounded_do_not_merge_posts(from_file):
    rows = "".join(f"6.49E+17,https://twitter.com/a/status/{n},2015-09-30 18:41 +0000,{n}\n" for n in (1, 2))
    assert from_file(f"Tweet id,Tweet permalink,time,favorites\n{rows}")["posts"] == 2


FACEBOOK = (
    '"Post ID","Page name",Title,Description,"Publish time","Data comment",Date,Views,Reach,'
    '"Reactions, comments and shares",Reactions,Comments,Shares,"Total clicks"\n'
    '1,Shop,"Mugs\n#Clay",,"03/14/2025 18:00",,Lifetime,300,200,10,7,2,1,40\n'
    '2,Shop,Kiln,A firing #clay,"03/04/2025 09:00",,Lifetime,900,600,6,6,0,0,9\n'
)


def test_a_meta_export_has_a_rate_for_each_denominator(from_file):
    result = from_file(FACEBOOK, "utf-8-sig", source_timezone="America/Los_Angeles", timezone="Europe/Oslo")
    assert result["engagement"]["rate_by"] == "reach"
    rates = {name: rate["percent"] for name, rate in result["engagement"]["rates"].items()}
    assert rates == {"reach": 2, "views": 1.333}
    assert tags(result) == {"clay": 2}
    assert result["timing"]["last"] == "2025-03-15T02:00:00+01:00"
    assert from_file(FACEBOOK, rate_by="views")["top_posts"]["posts"][0]["rate_percent"] == 3.333


def test_times_without_a_zone_are_not_converted_on_a_guess(from_file):
    assert from_file(FACEBOOK)["timing"]["timezone"] == "as written"
    with pytest.raises(SkillValidationError, match="source_timezone"):
        from_file(FACEBOOK, timezone="Europe/Oslo")


def test_an_unclear_date_order_is_asked_for(from_file):
    text = FACEBOOK.replace("03/14", "03/05")
    with pytest.raises(SkillValidationError, match="date_order"):
        from_file(text)
    assert from_file(text, read_options={"date_order": "dmy"})["timing"]["last"].startswith("2025-05-03")


def test_tables_of_days_are_refused(from_file):
    with pytest.raises(SkillValidationError, match="Lifetime"):
        from_file(FACEBOOK.replace("2,Shop", "1,Shop").replace("Lifetime", "03/15/2025", 1))
    with pytest.raises(SkillValidationError, match="each row is a day"):
        from_file("Date,Video Views,Likes\nMarch 1,10,2\n")


def test_a_youtube_export_loses_its_total_and_its_remark_and_is_rated_by_views(from_file):
    result = from_file(
        "Content,Video title,Video publish time,Likes (vs dislikes) (%),Likes,Views,Impressions\n"
        'Total,,,99,35,1100,90\nab1,Total,"Mar 3, 2025",98,20,400,50\nab2,Kiln,"Mar 4, 2025",97,10,600,30\n'
        "Showing top 500 results,,,,,,\n"
    )
    assert result["left_out"] == {"totals": 1, "not_posts": 1}
    assert result["engagement"]["rates"] == {"views": {"percent": 3, "median_percent": 3.333, "posts": 2}}
    assert (result["timing"]["by_hour"], result["timing"]["best_weekday"]["weekday"]) == ([], "Monday")


def test_tiktok_dates_without_a_year_give_no_timing(from_file):
    result = from_file("Time,Video title,Post time,Total likes,Total views\nMay 1,Mugs,July 16,5,100\n")
    assert (result["timing"], sums(result)) == (None, {"likes": 5, "views": 100})
    assert "'July 16'" in result["notes"][0]


def test_linkedins_two_rankings_are_joined_by_link(tmp_path):
    with xlsxwriter.Workbook(path := tmp_path / "export.xlsx") as book:
        book.add_worksheet("DISCOVERY").write_row(0, 0, ["Impressions", 70])
        sheet = book.add_worksheet("TOP POSTS")
        sheet.write_row(2, 0, ["Post URL", "Post publish date", "Engagements"])
        sheet.write_row(2, 4, ["Post URL", "Post publish date", "Impressions"])
        sheet.write_row(3, 0, ["urn:a", "6/17/2024", 20, "", "urn:b", "6/7/2024", 1000])
        sheet.write_row(4, 0, ["urn:b", "6/7/2024", 10, "", "urn:a", "6/17/2024", 100])
    posts = analyze(file_path=path)["top_posts"]["posts"]
    assert [(post["url"], post["rate_percent"]) for post in posts] == [("urn:a", 20), ("urn:b", 1)]


@pytest.mark.parametrize("last", ["Total,,9", "Grand total:,,9", "Average,,3", ",Total,9", ",,9"])
def test_a_row_of_totals_is_no_post(from_file, last):
    result = from_file(
        f"Date,Text,Likes\n2025-03-01,a,2\n2025-03-02,Total eclipse,3\n2025-03-03,,4\n{last}\n"
    )
    assert (result["posts"], result["left_out"]) == (3, {"totals": 1})


@pytest.mark.parametrize("name", ["Date", "Published"])
def test_serial_timestamps_keep_their_hours(from_file, name):
    result = from_file(f"{name},Text,Likes\n45600.3125,a,2\n45601.875,b,3\n")
    assert [hour["hour"] for hour in result["timing"]["by_hour"]] == [7, 21]


@pytest.mark.parametrize(
    ("header", "first", "second"),
    [
        ("Date", "45600.3333", "45601.7083"),
        ("Date,Time", "45600,0.333333", "45601,0.7083"),
        ("Date,Time", "45600,8:00", "45601,5:00 PM"),
        ("Date,Time", "2024-11-04,0.3333", "2024-11-05,0.708333333"),
    ],
)
def test_serial_times_that_are_rounded_or_split_keep_their_hours(from_file, header, first, second):
    timing = from_file(f"{header},Text,Likes\n{first},a,2\n{second},b,3\n")["timing"]
    assert (timing["first"], timing["last"]) == ("2024-11-04T08:00:00", "2024-11-05T17:00:00")


def test_a_date_and_a_time_in_two_columns_are_one_moment(from_file):
    result = from_file("Date,Time,Text,Likes\n2025-03-01,5:30 PM,a,2\n2025-03-02,,b,3\n")
    assert [(hour["hour"], hour["posts"]) for hour in result["timing"]["by_hour"]] == [(17, 1)]


@pytest.mark.parametrize(
    ("written", "count"),
    {"1.2K": 1200, "1,2 k": 1200, "3M": 3 * 10**6, "1.000": 1000, "1,23,456": 123456, "12.0": 12}.items(),
)
def test_counts_are_read_as_people_write_them(written, count):
    assert sums(analyze([{"text": "a", "likes": written}, {"text": "b", "likes": "0"}])) == {"likes": count}


def test_a_row_of_dashes_is_no_post(from_file):
    assert from_file("Text,Likes,Views\n,-,-\na,1,2\n")["posts"] == 1


def test_three_decimals_are_not_taken_for_thousands():
    assert sums(analyze([{"text": "a", "likes": "3.000E+03"}])) == {"likes": 3000}
    assert sums(analyze([{"text": "a", "likes": "5.000"}, {"text": "b", "likes": "0.000"}])) == {"likes": 5}


@settings(derandomize=True, max_examples=25, deadline=None)
@given(
    st.lists(st.integers(0, 10**9), min_size=1, max_size=5), st.sampled_from([",", ".", " ", "\u202f", "'"])
)
def test_any_grouping_of_digits_gives_the_same_total(counts, mark):
    rows = [{"id": n, "likes": f"{count:,}".replace(",", mark)} for n, count in enumerate(counts)]
    assert sums(analyze(rows)) == {"likes": sum(counts)}


@pytest.mark.parametrize("written", ["lots", "1.5", "4%", "1.234K", "1e30", 1.234, "inf"])
def test_what_is_no_count_is_named(written):
    with pytest.raises(SkillValidationError, match=f"'likes' holds '{written}'"):
        analyze([{"text": "a", "likes": written}])


def test_a_missing_count_is_not_zero():
    rows = [("a", 10, 2, 100), ("b", 500, "N/A", 1000), ("c", 4, 0, None), ("d", -1, 0, 10)]
    result = analyze([dict(zip(("text", "likes", "shares", "reach"), row, strict=True)) for row in rows])
    assert (result["engagement"]["posts"], result["engagement"]["mean"]) == (2, 8)
    assert result["engagement"]["rates"]["reach"] == {"percent": 12, "median_percent": 12, "posts": 1}
    best = result["top_posts"]["posts"][0]
    assert (best["engagement_at_least"], best["missing"], "rate_percent" in best) == (500, ["shares"], False)


def test_there_is_no_rate_without_a_denominator():
    rows = [{"text": "a", "likes": 5, "impressions": 0}]
    assert analyze(rows)["engagement"]["rates"] == {}
    assert analyze(rows, followers=50)["engagement"]["rates"]["followers"]["percent"] == 10
    for arguments in ({"rate_by": "reach"}, {"rank_by": "rate"}):
        with pytest.raises(SkillValidationError, match="No post has"):
            analyze(rows, **arguments)


def test_posts_rank_by_engagement_or_by_rate():
    rows = [{"text": "wide", "likes": 50, "views": 5000}, {"text": "keen", "likes": 5, "views": 10}]
    best = [analyze(rows, rank_by=by, top=1)["top_posts"]["posts"] for by in ("engagement", "rate")]
    assert [post["text"] for (post,) in best] == ["wide", "keen"]


def test_unknown_and_ambiguous_columns_are_named_and_a_mapping_settles_them():
    rows = [{"text": "a", "Herzen": 3}]
    with pytest.raises(SkillValidationError, match=r"'Herzen'.*columns="):
        analyze(rows)
    assert sums(analyze(rows, columns={"likes": "herzen"})) == {"likes": 3}
    with pytest.raises(SkillValidationError, match="Did you mean 'Herzen'"):
        analyze(rows, columns={"likes": "Herz"})
    rows = [{"text": "a", "Likes": 3, "Favorites": 1}]
    with pytest.raises(SkillValidationError, match="likes could be 'Likes' or 'Favorites'"):
        analyze(rows)
    assert sums(analyze(rows, columns={"saves": "Favorites"})) == {"likes": 3, "saves": 1}


def test_rows_repeat_a_post_only_when_something_shows_it():
    row = {"text": "Open today", "likes": 3}
    assert analyze([row, row])["posts"] == 2
    row |= {"date": "2025-03-01"}
    assert analyze([row, row, row | {"likes": 4}])["posts"] == 2


@pytest.mark.parametrize(
    ("text", "expected"),
    [
        ("#Clay and #CLAY, #clay.", ["clay"]),
        ("#Straße #STRASSE", ["straße"]),
        ("#café #cafe\u0301", ["café"]),
        ("https://a.example/#top www.a.example/?x=#y a.com/#z", []),
        ("We are #1 in C# and a#b", []),
        ("#one#two ❤️#three (#4x4)", ["4x4", "one", "three", "two"]),
        ("今日は\uff03陶芸 #हिन्दी", ["हिन्दी", "陶芸"]),
        ('<p><a href="https://a.example/#x">#<span>Mugs</span></a></p><p>next</p>', ["mugs"]),
    ],
)
def test_tags_are_found_as_readers_see_them(text, expected):
    assert tags(analyze([{"text": text}])) == dict.fromkeys(expected, 1)


def test_one_viral_post_does_not_make_the_best_hour():
    hours = {9: [10, 11, 12], 12: [1, 2, 900], 20: [5000]}
    rows = dated(*((f"2025-03-03T{hour:02}:00Z", likes) for hour in hours for likes in hours[hour]))
    best = analyze(rows)["timing"]["best_hour"]
    assert (best["hour"], "caution" in best) == (9, False)
    best = analyze(rows[3:])["timing"]["best_hour"]
    assert (best["hour"], best["caution"]) == (20, "It rests on only 1 post.")


def test_hours_follow_the_zones_daylight_saving():
    rows = dated(("2025-01-06T23:30Z", 1), ("2025-07-07T22:30Z", 1))
    timing = analyze(rows, timezone="Europe/Oslo")["timing"]
    assert [(hour["hour"], hour["posts"]) for hour in timing["by_hour"]] == [(0, 2)]
    assert (timing["timezone"], timing["by_weekday"][0]["weekday"]) == ("Europe/Oslo", "Tuesday")
    assert (
        analyze(dated((1741000000, 1)), timezone="+05:30")["timing"]["first"] == "2025-03-03T16:36:40+05:30"
    )


@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig", "utf-16"])
def test_mastodon_pages_count_each_of_ones_own_public_posts_once(from_file, encoding):
    first = [status(1, 4), status(2, 0, reblog=status(9, 999, "other")), status(3, visibility="direct")]
    second = [status(1, 5), status(4, 0, reblog=status(1, 5)), status(5, "2")]
    result = from_file(json.dumps(first, indent=2) + json.dumps(second), encoding)
    assert result == analyze([first, second])
    assert (result["posts"], sums(result)["likes"]) == (2, 7)
    assert result["left_out"] == {"reposts": 1, "private_messages": 1, "duplicates": 2}


def test_mastodon_html_becomes_text():
    content = '<p>A &lt; B<br>see <a href="https://a.example/tags/Clay">#<span>Clay</span></a></p>'
    result = analyze({"status": 200, "body": [status(1, content=content, tags=[{"name": "Clay"}])]})
    assert (result["top_posts"]["posts"][0]["text"], tags(result)) == ("A < B\nsee #Clay", {"clay": 1})


def test_an_outbox_has_only_the_counts_that_it_states():
    def created(number, to=PUBLIC, **fields):
        note = {"id": f"n{number}", "published": "2025-03-03T10:00:00Z", "content": "<p>a</p>", "to": [to]}
        return {"type": "Create", "actor": "shop", "object": note | fields}

    marks = [{"type": "Hashtag", "name": "#Clay"}, {"type": "Mention", "name": "@kiln"}]
    items = [created(1, tag=marks), created(2, "kiln"), {"type": "Announce", "actor": "shop", "object": "n9"}]
    result = analyze({"orderedItems": items})
    assert (result["engagement"], tags(result)) == (None, {"clay": 1})
    assert result["left_out"] == {"private_messages": 1, "reposts": 1}
    counted = created(3, likes={"totalItems": 4}, shares={"totalItems": 1}, replies={"totalItems": 7})
    assert sums(analyze({"orderedItems": [counted]})) == {"likes": 4, "reposts": 1}


def test_a_bluesky_feed_keeps_pins_and_loses_reposts_and_parents():
    facets = [{"features": [{"tag": "Clay"}]}, {"features": [{"uri": "https://a.example/#top"}]}]
    feed = [
        {
            "post": skeet(1, 3, facets=facets, tags=["mugs"]),
            "reason": {"$type": "app.bsky.feed.defs#reasonPin"},
        },
        {"post": skeet(9, 999, "did:plc:other"), "reason": {"by": {"did": "did:plc:shop"}}},
        {"post": skeet(2, 4), "reply": {"parent": skeet(8, 999, "did:plc:other")}},
    ]
    result = analyze({"feed": feed, "cursor": "x"})
    assert (sums(result), result["left_out"]) == ({"likes": 7, "comments": 0}, {"reposts": 1})
    assert (tags(result), result["engagement"]["rate_by"]) == ({"clay": 1, "mugs": 1}, None)
    assert analyze({"feed": feed}, columns={"comments": None})["engagement"]["counts"] == ["likes"]


def test_a_bluesky_search_has_several_authors_and_no_times_from_the_future():
    result = analyze({"posts": [skeet(1), skeet(1, did="did:plc:other", createdAt="2099-01-01T00:00:00Z")]})
    assert (result["authors"], result["timing"]["last"]) == (2, "2025-03-03T10:00:01+00:00")


def test_sentiment_passes_over_links_and_other_languages():
    texts = [
        "What a lovely day!",
        "https://a.example/",
        "Heute ist der Ofen leider schon wieder kaputt gegangen.",
    ]
    sentiment = analyze([{"text": text} for text in texts], sentiment=True)["sentiment"]
    assert (list(sentiment["by_label"]), sentiment["not_judged"]) == (["positive"], 2)


def test_the_result_does_not_grow_with_the_export():
    rows = [
        {"text": f"#tag{n} " + "word " * 200, "likes": n, "date": 1741000000 + n * 999} for n in range(2000)
    ]
    result = analyze(rows)
    assert len(json.dumps(result)) < 10_000
    assert result["tags"]["distinct"] == 2000
    assert result["top_posts"]["posts"][0]["text"].endswith("…")


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("[]", "no posts"),
        ("Text,Likes\n", "no posts"),
        (json.dumps([status(1)])[:-9], "not valid JSON"),
        (json.dumps([[status(1)], {"error": "Too many requests"}]), "Item 2 .*Too many requests"),
        (json.dumps([status(1, "many")]), "Item 1 .*favourites_count"),
        (json.dumps([status(1, reblog=status(2, acct="other"))]), "Left out: reposts 1"),
    ],
)
def test_a_file_with_no_usable_posts_says_why(from_file, text, message):
    with pytest.raises(SkillValidationError, match=message):
        from_file(text)


@pytest.mark.parametrize("depth", [20, 100_000])
def test_endless_nesting_is_refused(from_file, depth):
    with pytest.raises(SkillLimitError):
        from_file("[" * depth + "]" * depth)


CELLS = (
    st.none() | st.booleans() | st.integers() | st.sampled_from(["", "Total", "1,2K", "2025-03-01", "9:30"])
)
KEYS = st.sampled_from(["id", "text", "date", "time", "likes", "views", "post", "account", "hashtags"])


@settings(derandomize=True, max_examples=100, deadline=None)
@given(st.lists(st.dictionaries(KEYS, CELLS | st.dictionaries(KEYS, CELLS, max_size=2)), max_size=4))
def test_any_rows_give_a_result_or_an_error_of_ours(rows):
    try:
        result = analyze(rows)
    except SkillError:
        return
    assert result["posts"] + sum(result["left_out"].values()) == len(rows)
