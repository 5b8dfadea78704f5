"""Search quality, speed and memory beside FastMCP's, in one run.

    python benchmarks/search.py DATA [--skills 100000] [--bodies FOLDER] [--model NAME]

DATA holds tools.jsonl (name, description, and optionally keywords and body) and queries.jsonl (query, and
relevant: a list of names). Quality is measured on those tools. Speed is measured on a large catalogue made
from them or, with --bodies, from the SKILL.md files under a folder. FastMCP has no place for a body, so it
indexes less text. Copies of a skill share one body, so the memory shown leaves out the text of bodies. Each
measurement has a process of its own, and times are CPU time.
"""

import argparse
import asyncio
import json
import math
import random
import resource
import statistics
import tempfile
import time
from concurrent.futures import ProcessPoolExecutor
from itertools import cycle, islice
from pathlib import Path

from timing import figure, report

LIMIT = 5
OUR_QUERIES = 200
PEER_QUERIES = 5


def nothing():
    pass


def schema_of(tool):
    properties = {"input": {"description": tool["keywords"]}} if "keywords" in tool else {}
    return {"type": "object", "properties": properties}


class Skillyard:
    def __init__(self, model, state_dir):
        from skillyard import Runtime, SkillsConfig

        self.registry = Runtime(SkillsConfig(search_model=model, state_dir=state_dir)).registry

    def add(self, name, tool):
        from skillyard import FunctionSkill, SkillDefinition

        skill = FunctionSkill(nothing, SkillDefinition(name, tool["description"], schema_of(tool)))
        skill.instructions = tool.get("body", "")
        self.registry.register(skill)

    def search(self, query):
        return [definition.name for definition in self.registry.search(query, limit=LIMIT)]


class FastMCP:
    """What its search tool runs, without the cost of listing the tools or rendering the answer."""

    def __init__(self, model, state_dir):
        from fastmcp.server.transforms.search import BM25SearchTransform

        self.transform = BM25SearchTransform(max_results=LIMIT)
        self.tools = []
        self.runner = asyncio.Runner()

    def add(self, name, tool):
        from fastmcp.tools import Tool

        self.tools.append(Tool(name=name, description=tool["description"], parameters=schema_of(tool)))

    def search(self, query):
        return [tool.name for tool in self.runner.run(self.transform._search(self.tools, query))]


def read_lines(path):
    return [json.loads(line) for line in path.read_bytes().splitlines()]


def legal(name):
    return "".join(character if character.isalnum() or character in ".-" else "_" for character in name)


def quality(engine, options):
    for tool in read_lines(options.data / "tools.jsonl"):
        engine.add(legal(tool["name"]), tool)
    discounts = [1 / math.log2(rank + 2) for rank in range(LIMIT)]
    scores = []
    for case in read_lines(options.data / "queries.jsonl"):
        relevant = set(map(legal, case["relevant"]))
        found = zip(engine.search(case["query"]), discounts, strict=False)
        scores.append(sum(gain for name, gain in found if name in relevant) / sum(discounts[: len(relevant)]))
    return 100 * statistics.mean(scores)


def real_skills(folder):
    import yaml

    for path in sorted(folder.rglob("SKILL.md")):
        try:
            _, head, body = path.read_text(encoding="utf-8").split("---", 2)
            description = str(yaml.safe_load(head)["description"])
        except (ValueError, TypeError, KeyError, yaml.YAMLError):
            continue
        yield {"name": path.parent.name, "description": description, "body": body}


def catalogue(options):
    """Copies of the source, each with its own name and with words of another, so that few of them tie."""
    tools = list(real_skills(options.bodies)) if options.bodies else read_lines(options.data / "tools.jsonl")
    chance = random.Random(0)
    for number, tool in enumerate(islice(cycle(tools), options.skills)):
        extra = " ".join(chance.choices(chance.choice(tools)["description"].split(), k=8))
        yield f"{legal(tool['name'])}-{number}", tool | {"description": f"{tool['description']} {extra}"}


def seconds(work, *arguments):
    start = time.process_time()
    work(*arguments)
    return time.process_time() - start


def speed(engine, options):
    queries = [case["query"] for case in read_lines(options.data / "queries.jsonl")]
    queries = queries[: PEER_QUERIES if isinstance(engine, FastMCP) else OUR_QUERIES]
    for name, tool in catalogue(options):
        engine.add(name, tool)

    def add_and_search(number):
        engine.add(f"late-{number}", tool)
        engine.search(queries[number])

    build = seconds(engine.search, queries[0])
    times = [seconds(engine.search, query) for query in queries]
    changes = [seconds(add_and_search, number) for number in range(len(queries) // PEER_QUERIES)]
    return {
        "index": build,
        "shared queries": statistics.median(times[:PEER_QUERIES]),
        "all queries": statistics.median(times),
        "change": statistics.median(changes),
        "megabytes": resource.getrusage(resource.RUSAGE_SELF).ru_maxrss / 1024,
    }


def measure(work, kind, model, options):
    with tempfile.TemporaryDirectory() as state_dir:
        return work(kind(model, state_dir), options)


def main():
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("data", type=Path)
    parser.add_argument("--skills", type=int, default=100_000, help="size of the large catalogue; 0 for none")
    parser.add_argument("--bodies", type=Path, help="a folder of real skills for the large catalogue")
    parser.add_argument("--model", help="also measure quality with this downloaded model")
    parser.add_argument("--speed-only", action="store_true", help="leave out the quality")
    options = parser.parse_args()

    with ProcessPoolExecutor(1, max_tasks_per_child=1) as pool:

        def run(work, kind, model="none"):
            return pool.submit(measure, work, kind, model, options).result()

        if not options.speed_only:
            figure(f"FastMCP's nDCG@{LIMIT}", run(quality, FastMCP), "%")
            figure(f"nDCG@{LIMIT}", run(quality, Skillyard), "%")
        if options.model:
            figure(f"nDCG@{LIMIT} with the model", run(quality, Skillyard, options.model), "%")
        if options.skills:
            ours, theirs = run(speed, Skillyard), run(speed, FastMCP)
            among = f"{options.skills:,} skills"
            for key, title, target in (
                ("shared queries", f"A search among {among}", 100),
                ("index", f"Indexing {among}", None),
                ("change", "Adding one more, then a search", None),
            ):
                report(title, {"Skillyard": ours[key], "FastMCP": theirs[key]}, target)
            figure(f"The median of {OUR_QUERIES} searches", ours["all queries"], "s")
            figure(f"Peak memory with {among}", ours["megabytes"], "MB")
            figure(f"FastMCP's peak memory with {among}", theirs["megabytes"], "MB")


if __name__ == "__main__":
    main()
