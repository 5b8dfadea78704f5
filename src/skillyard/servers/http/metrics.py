"""`/metrics`, in Prometheus' text format. No label holds a user, or text that a caller chose."""

from bisect import bisect_left
from collections import Counter
from collections.abc import Iterable, Iterator
from itertools import accumulate

from starlette.responses import Response

from skillyard.core.call import Ending
from skillyard.core.permissions import missing_permissions
from skillyard.observe.executor import ObservedExecutor
from skillyard.servers.http.exchange import Request
from skillyard.skills.definition import SkillDefinition

MAX_NAMED_SKILLS = 500
OTHER = "(other)"
BUCKETS_MS = (1, 5, 10, 25, 50, 100, 250, 500, 1000, 2500, 5000, 10_000, 30_000, 120_000)
_BOUNDS = (*(f"{bound / 1000:g}" for bound in BUCKETS_MS), "+Inf")
_HEADERS = {"content-type": "text/plain; version=0.0.4; charset=utf-8", "cache-control": "no-store"}


class _Tally:
    __slots__ = ("buckets", "cached", "definition", "milliseconds", "outcomes")

    def __init__(self, definition: SkillDefinition | None = None) -> None:
        self.definition = definition
        self.outcomes: dict[str, int] = {}
        self.buckets = [0] * len(_BOUNDS)
        self.milliseconds, self.cached = 0.0, 0

    def absorb(self, other: "_Tally") -> None:
        self.outcomes = Counter(self.outcomes) + Counter(other.outcomes)
        self.buckets = list(map(int.__add__, self.buckets, other.buckets))
        self.milliseconds += other.milliseconds
        self.cached += other.cached


class Metrics:
    def __init__(self, executor: ObservedExecutor) -> None:
        self._executor = executor
        self._named: dict[str, _Tally] = {}
        self._other = _Tally()
        self._refused: Counter[int] = Counter()
        executor.observers.on_end.append(self._count)

    async def get(self, request: Request) -> Response:
        return Response("".join(self._lines(request.user_id)), headers=_HEADERS)

    def _count(self, ending: Ending) -> None:
        if ending.status:
            self._refused[ending.status] += 1
            return
        tally = self._other
        if ending.call:
            definition = ending.call.definition
            if named := self._named.get(definition.name):
                tally, named.definition = named, definition
            elif len(self._named) < MAX_NAMED_SKILLS:
                tally = self._named[definition.name] = _Tally(definition)
        tally.outcomes[ending.outcome] = tally.outcomes.get(ending.outcome, 0) + 1
        if not ending.refused:
            tally.buckets[bisect_left(BUCKETS_MS, ending.duration_ms)] += 1
            tally.milliseconds += ending.duration_ms
            if ending.call and ending.call.cached:
                tally.cached += 1

    def _visible(self, user_id: str | None) -> dict[str, _Tally]:
        """By label. A skill that the listing hides from this user is counted, but not named."""
        held, other = self._executor.permissions.held_by(user_id), _Tally()
        other.absorb(self._other)
        visible = {f'skill="{OTHER}"': other}
        for name, tally in self._named.items():
            if tally.definition and missing_permissions(tally.definition, held):
                other.absorb(tally)
            else:
                visible[f'skill="{name}"'] = tally  # A name holds nothing that needs escaping.
        return visible

    def _lines(self, user_id: str | None) -> Iterator[str]:
        executor, tallies = self._executor, self._visible(user_id).items()
        yield from _family(
            "calls_total counter Calls that have ended or were refused, nested ones included.",
            (
                (f'{{{skill},outcome="{outcome}"}}', number)
                for skill, tally in tallies
                for outcome, number in tally.outcomes.items()
            ),
        )
        yield from _family(
            "cached_calls_total counter Calls answered from the cache.",
            ((f"{{{skill}}}", tally.cached) for skill, tally in tallies),
        )
        yield from _family(
            "call_duration_seconds histogram Calls that were not refused, with their wait for a slot.",
            (sample for skill, tally in tallies for sample in _histogram(skill, tally)),
        )
        yield from _family(
            "http_refusals_total counter Requests that the server refused before they became calls.",
            ((f'{{status="{status}"}}', number) for status, number in self._refused.items()),
        )
        yield from _family("running_calls gauge Calls that hold a slot.", [("", executor.slots.running)])
        yield from _family("waiting_calls gauge Calls that wait for a slot.", [("", executor.slots.waiting)])
        yield from _family(
            "audit_lost_records_total counter Audit records that could not be written.",
            [("", executor.audit.lost)] if executor.audit else [],
        )


def _histogram(skill: str, tally: _Tally) -> Iterator[tuple[str, float]]:
    for bound, number in zip(_BOUNDS, accumulate(tally.buckets), strict=True):
        yield f'_bucket{{{skill},le="{bound}"}}', number
    yield f"_sum{{{skill}}}", tally.milliseconds / 1000
    yield f"_count{{{skill}}}", sum(tally.buckets)


def _family(heading: str, samples: Iterable[tuple[str, float]]) -> Iterator[str]:
    name, kind, meaning = f"skillyard_{heading}".split(" ", 2)
    yield f"# HELP {name} {meaning}\n# TYPE {name} {kind}\n"
    yield from (f"{name}{rest} {value}\n" for rest, value in samples)
