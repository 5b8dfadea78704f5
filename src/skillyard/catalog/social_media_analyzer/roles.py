"""What a column can mean, and what exports call it. This module is light."""

import re
from collections.abc import Mapping, Sequence

from skillyard import SkillValidationError

INTERACTIONS = ("likes", "comments", "reposts", "quotes", "shares", "saves")
DENOMINATORS = ("impressions", "reach", "views", "followers")
COUNTS = (*INTERACTIONS, "clicks", "engagements", *DENOMINATORS)

# A name before a ">" wins over those after it. Two names of one rank are ambiguous.
_NAMES = {
    "id": "post id, tweet id, video id, status id, media id > id",
    "url": "permalink, post link, post url, tweet permalink, tweet url, video link, video url,"
    " post permalink, service link > url > link",
    "author": "account username, username, author, handle > page name, account name > account, profile",
    "text": "post text, tweet text, full text, post message, text, caption, message > post title, video title"
    " > description > title > post, tweet, update, content",
    "tags": "hashtags",
    "published": "publish time, video publish time, post time, post publish date, publish date, published,"
    " published at, post date, posted, posted at, date posted, created date, created at, created time"
    " > timestamp, publishing date, date time, datetime > date > time",
    "time_of_day": "time, post time, publish time, publishing time, time of day",
    "is_repost": "is repost, is retweet > reblog, reblog id",
    "likes": "reactions > likes, like, favorites, favourites, favorite, favourite",
    "comments": "comments, comment, comments added, replies, reply",
    "reposts": "reposts, repost, retweets, retweet, reblogs, boosts",
    "quotes": "quotes, quote, quote tweets",
    "shares": "shares, share",
    "saves": "saves, saved, bookmarks, bookmark, add to favorites",
    "clicks": "clicks, post clicks > link clicks, url clicks, post link clicks",
    "engagements": "engagements > interactions",
    "impressions": "impressions, impression, post impressions",
    "reach": "reach, post reach, people reached, accounts reached, reached audience",
    "views": "views, view > video views, plays",
    "followers": "followers, follower",
}
ROLES = tuple(_NAMES)
_RANKS = {role: [rank.split(", ") for rank in names.split(" > ")] for role, names in _NAMES.items()}

Columns = Mapping[str, str | list[str] | None]


def plain(name: str) -> str:
    """Give `Total likes`, `likesCount` and the reader's `Likes_2` as `likes`."""
    spaced = re.sub(r"(?<=[a-z])(?=[A-Z])", " ", re.sub(r"_\d+$", "", name))
    return re.sub(r"^total | count$| utc$| gmt$", "", " ".join(re.findall(r"[^\W_]+|%", spaced.lower())))


def is_youtube(names: Sequence[str]) -> bool:
    return "video publish time" in map(plain, names)


def recognise(
    names: Sequence[str], clocks: Sequence[str], given: Mapping[str, list[str]]
) -> dict[str, list[str]]:
    """Give each role its columns. `clocks` hold times of day, and `given` is what the caller chose."""
    chosen = dict(given)
    taken = {name for role, columns in given.items() if role != "engagements" for name in columns}
    free = {name: plain(name) for name in names if name not in taken}
    if is_youtube(names) and (ids := [name for name in free if free[name] in ("content", "video")]):
        chosen.setdefault("id", ids[:1])
    unclear = []
    for role in (role for role in ROLES if role not in chosen):
        fitting = {name: key for name, key in free.items() if (name in clocks) == (role == "time_of_day")}
        ranks = ([name for name, key in fitting.items() if key in rank] for rank in _RANKS[role])
        chosen[role] = found = next(filter(None, ranks), [])
        if len(found) > 1:
            unclear.append(role)
        elif role == "text" and found and free[found[0]] == "description":
            # Facebook has a photo's caption under Title, and a video's under Description.
            found[:0] = [name for name, key in free.items() if key == "title"]
    if unclear:
        doubts = "; ".join(f"{role} could be {' or '.join(map(repr, chosen[role][:10]))}" for role in unclear)
        example = ", ".join(f'"{role}": "{chosen[role][0]}"' for role in unclear)
        raise SkillValidationError(
            f"The columns are ambiguous: {doubts}. Choose with columns={{{example}}}. A list adds counts up."
        )
    return {role: chosen[role] for role in ROLES if chosen[role]}


def unrecognised(problem: str, names: Sequence[str]) -> SkillValidationError:
    listed = ", ".join(repr(name[:60]) for name in names[:60]) + ", ..." * (len(names) > 60)
    return SkillValidationError(
        f"{problem} The columns are {listed}. Say what they hold, as in "
        f'columns={{"text": "COLUMN", "likes": "COLUMN"}}. Its keys are {", ".join(ROLES)}.'
    )
