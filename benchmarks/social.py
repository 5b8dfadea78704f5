"""Times social-media-analyzer on generated posts, and reads the real exports of a folder if one is given.

python benchmarks/social.py [FOLDER]
"""

import asyncio
import csv
import json
import random
import sys
import tempfile
import time
from datetime import UTC, datetime, timedelta
from pathlib import Path

from timing import figure

from skillyard import Runtime, SkillsConfig

SKILL = "social-media-analyzer.analyze"
WORDS = ["our", "new", "mugs", "are", "in", "the", "shop", "and", "we", "love", "them", "but", "it", "broke"]


def write_posts(folder, count):
    """Writes the same posts as an export and as Mastodon's statuses, which take about 2 KB each."""
    draw, start = random.Random(0), datetime(2020, 1, 1, tzinfo=UTC)
    with (folder / "posts.csv").open("w", newline="") as table, (folder / "posts.json").open("w") as feed:
        rows = csv.writer(table)
        rows.writerow(["Post id", "Date", "Post text", "Impressions", "Likes", "Replies"])
        for number in range(count):
            text, tag = " ".join(draw.choices(WORDS, k=20)), f"tag{draw.randrange(500)}"
            when, likes = (start + timedelta(minutes=number * 17)).isoformat(), draw.randrange(500)
            rows.writerow([number, when, f"{text} #{tag}", f"{likes * 40:,}", likes, likes // 9])
            status = {
                "id": str(number),
                "created_at": when,
                "account": {"acct": "shop", "followers_count": 900, "note": "About us. " * 160},
                "content": f'<p>{text} <a href="https://example.com/{tag}">#<span>{tag}</span></a></p>',
                "tags": [{"name": tag}],
                "favourites_count": likes,
                "replies_count": likes // 9,
            }
            print(json.dumps(status), file=feed)


async def time_generated():
    with tempfile.TemporaryDirectory() as name:
        config = SkillsConfig(enable_builtin=True, workspace=name, language_models={"sentiment": "none"})
        async with Runtime(config) as runtime:
            write_posts(Path(name), 10)
            for file in ("posts.csv", "posts.json"):
                (await runtime.executor.execute(SKILL, {"file_path": file})).unwrap()
            for count in (1000, 100_000):
                write_posts(Path(name), count)
                for file, sentiment in [("posts.csv", False), ("posts.csv", True), ("posts.json", False)]:
                    started = time.perf_counter()
                    result = await runtime.executor.execute(
                        SKILL, {"file_path": file, "sentiment": sentiment}
                    )
                    took = time.perf_counter() - started
                    assert result.unwrap().output["posts"] == count
                    figure(f"{count:,} posts in {file}{', with sentiment' * sentiment}", took, "s")


async def read_real(folder):
    async with Runtime(SkillsConfig(enable_builtin=True, workspace=folder)) as runtime:
        for path in sorted(folder.iterdir()):
            result = await runtime.executor.execute(SKILL, {"file_path": path.name})
            if result.is_err():
                print(f"{path.name}: {result.unwrap_err().message[:100]}")
            else:
                output = result.unwrap().output
                print(f"{path.name}: {output['posts']:,} posts, left out {output['left_out']}")


asyncio.run(read_real(Path(sys.argv[1]).resolve()) if sys.argv[1:] else time_generated())
