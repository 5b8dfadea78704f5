"""Show what holds on this machine, and how to close each gap.

A real worker tries to break each rule, against files and sockets made for the purpose.
The exit code is 1 if a rule does not hold or a pack is broken.
"""

import os
import re
from argparse import ArgumentParser, Namespace
from collections.abc import Iterator
from importlib import metadata

from packaging.markers import Marker

from skillyard.cli import output
from skillyard.cli.options import add_json_option
from skillyard.cli.startup import config_from, open_runtime
from skillyard.sandbox.diagnosis import Check, diagnose
from skillyard.skills.extras import how_to_add

_EXTRA_REQUIREMENT = re.compile(r"""([\w.-]+)[^;]*;.*extra == ['"]([\w-]+)['"]""")


def add_arguments(parser: ArgumentParser) -> None:
    add_json_option(parser)


async def execute(args: Namespace) -> int:
    async with open_runtime(config_from(args)) as runtime:
        checks = [*await diagnose(runtime.pool), *_extras()]
        registry = runtime.registry
    places = ", ".join(filter(os.path.isdir, runtime.loader.roots)) or "none"
    checks.append(Check("skills", "ok", f"{len(registry)} loaded; folders: {places}"))
    for name, reason in registry.broken_packs.items():
        checks.append(Check(f"pack {name}", "error", reason, "Mend it, and try it with `skillyard check`."))
    if args.json:
        output.print_json([check._asdict() for check in checks])
    else:
        rows = [(c.status, c.name, f"{c.detail.rstrip('.')}. {c.fix}" if c.fix else c.detail) for c in checks]
        output.print_table(("Status", "Check", "Detail"), rows)
    return int(any(check.status in ("missing", "error") for check in checks))


def _extras() -> Iterator[Check]:
    lacking: dict[str, list[str]] = {}
    for found in map(_EXTRA_REQUIREMENT.fullmatch, metadata.requires("skillyard") or ()):
        if found and found[2] not in ("all", "bench", "dev", "testing"):
            packages = lacking.setdefault(found[2], [])
            marker = Marker(found[0].partition(";")[2])
            if marker.evaluate({"extra": found[2]}) and not any(metadata.distributions(name=found[1])):
                packages.append(found[1])
    for extra, packages in lacking.items():
        if packages:
            yield Check(f"extra {extra}", "absent", f"lacks {', '.join(packages)}", how_to_add(extra))
        else:
            yield Check(f"extra {extra}", "ok", "installed")
