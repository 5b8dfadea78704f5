"""The jobs on disk: one SQLite file, which processes may share. docs/reference/http.md has its format."""

import os
import sqlite3
import time
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import Any, Literal, TypeAlias

import msgspec
from filelock import FileLock, Timeout

from skillyard.skills.disk import make_private_folder
from skillyard.skills.errors import SkillError, SkillUnavailableError
from skillyard.skills.result import Err, envelope

VERSION = 1
MAX_KEPT_JOBS = 100_000
Status: TypeAlias = Literal["running", "succeeded", "failed", "cancelled", "interrupted"]

_TABLE = """CREATE TABLE jobs (
    id TEXT PRIMARY KEY, server TEXT NOT NULL, user TEXT, process TEXT NOT NULL, status TEXT NOT NULL,
    is_cancelled INTEGER NOT NULL DEFAULT 0, updated_at REAL NOT NULL, size INTEGER NOT NULL DEFAULT 0,
    job BLOB NOT NULL, ending BLOB
)"""
_INDEXES = [
    "CREATE INDEX by_user ON jobs (server, user)",
    "CREATE INDEX by_status ON jobs (status, updated_at)",
]
_WAIT_SECONDS = 30


class Job(msgspec.Struct):
    id: str
    skill: str
    status: Status
    created_at: float
    """In seconds since the epoch."""
    updated_at: float
    progress: dict[str, Any] | None = None


class JobEnding(msgspec.Struct):
    """The large parts of a job, which a listing leaves out. Its arguments are never kept."""

    result: msgspec.Raw = msgspec.Raw(b"null")
    """What the plain call would have answered, as JSON."""
    logs: str = ""
    mcp_result: Any = None
    """For a job that began as an MCP call, that call's result."""


def failure(error: SkillError) -> msgspec.Raw:
    return msgspec.Raw(_encode(envelope(Err(error))))


def cut_short(skill: str, cause: str) -> msgspec.Raw:
    error = SkillUnavailableError(
        f"{cause} while the job was open, so {skill} may have done all, some or none of its work. It will "
        "not run again by itself. Check `skillyard changes`, and start a new job if you need one."
    )
    return failure(error)


class JobRecords:
    """One process's connection. Its methods block, and must all run in one thread.

    A process holds a lock file for as long as it lives. So a job that is still marked as running, although
    its process's lock is free, was cut short by a crash.
    """

    def __init__(self, folder: Path, server: str, lifetime: float, most_bytes: float) -> None:
        """`server` tells this server's jobs from those of others that have the same state folder."""
        self._folder, self._server = folder, server
        self._lifetime, self._most_bytes = lifetime, most_bytes
        self._process = os.urandom(8).hex()
        self._lock = FileLock(folder / f"{self._process}.lock")
        self._connection: sqlite3.Connection | None = None

    def add(self, job: Job, user_id: str | None) -> None:
        with self._transaction() as jobs:
            if not self._lock.is_locked:
                self._lock.acquire()
            jobs.execute(
                "INSERT INTO jobs (id, server, user, process, status, updated_at, job) "
                "VALUES (?, ?, ?, ?, ?, ?, ?)",
                [job.id, self._server, user_id, self._process, job.status, job.updated_at, _encode(job)],
            )

    def finish(self, job: Job, ending: JobEnding) -> None:
        with self._transaction() as jobs:
            _update(jobs, job, ending)
            self._trim(jobs, keeping=job.id)

    def exchange(self, changed: list[Job]) -> list[str]:
        """Store the progress of running jobs. Gives those that another process has been asked to cancel."""
        with self._transaction() as jobs:
            for job in changed:
                jobs.execute(
                    "UPDATE jobs SET job = ? WHERE id = ? AND ending IS NULL", [_encode(job), job.id]
                )
            query = "SELECT id FROM jobs WHERE status = 'running' AND is_cancelled AND process = ?"
            return [job_id for (job_id,) in jobs.execute(query, [self._process])]

    def get(self, job_id: str, user_id: str | None) -> tuple[Job, JobEnding] | None:
        with self._transaction() as jobs:
            self._note_crashes(jobs)
            query = f"SELECT job, ending FROM jobs WHERE id = ? AND {_OWN}"
            row = jobs.execute(query, [job_id, *self._own(user_id)]).fetchone()
        return (_decode_job(row[0]), _decode_ending(row[1] or b"{}")) if row else None

    def newest(self, user_id: str | None, limit: int) -> list[Job]:
        with self._transaction() as jobs:
            self._note_crashes(jobs)
            query = f"SELECT job FROM jobs WHERE {_OWN} ORDER BY rowid DESC LIMIT ?"
            return [_decode_job(job) for (job,) in jobs.execute(query, [*self._own(user_id), limit])]

    def ask_to_cancel(self, job_id: str) -> None:
        with self._transaction() as jobs:
            jobs.execute("UPDATE jobs SET is_cancelled = 1 WHERE id = ?", [job_id])

    def forget(self, job_id: str) -> None:
        with self._transaction() as jobs:
            jobs.execute("DELETE FROM jobs WHERE id = ?", [job_id])

    def close(self) -> None:
        if self._connection:
            self._connection.close()
        if self._lock.is_locked:
            self._lock.release()
            with suppress(OSError):
                os.unlink(self._lock.lock_file)

    def _own(self, user_id: str | None) -> list[object]:
        return [self._server, user_id, time.time() - self._lifetime]

    def _note_crashes(self, jobs: sqlite3.Connection) -> None:
        query = "SELECT DISTINCT process FROM jobs WHERE status = 'running' AND process != ?"
        for (process,) in jobs.execute(query, [self._process]).fetchall():
            with suppress(Timeout), FileLock(lock_file := self._folder / f"{process}.lock", blocking=False):
                query = "SELECT job FROM jobs WHERE status = 'running' AND process = ?"
                for job in [_decode_job(row[0]) for row in jobs.execute(query, [process])]:
                    job.status, job.updated_at = "interrupted", time.time()
                    _update(jobs, job, JobEnding(cut_short(job.skill, "The server crashed")))
                with suppress(OSError):
                    lock_file.unlink()

    def _trim(self, jobs: sqlite3.Connection, keeping: str) -> None:
        """Old jobs go. Past the limits, so do the oldest of whoever holds most."""
        ended = "server = ? AND status != 'running'"
        jobs.execute(f"DELETE FROM jobs WHERE {ended} AND updated_at < ?", self._own(None)[::2])
        while True:
            query = f"SELECT user, sum(size), count(*) FROM jobs WHERE {ended} AND id != ? GROUP BY user"
            users = jobs.execute(query, [self._server, keeping]).fetchall()
            is_too_large = sum(size for _, size, _ in users) > self._most_bytes
            if not is_too_large and sum(count for _, _, count in users) < MAX_KEPT_JOBS:
                return
            user_id, _, count = max(users, key=lambda row: row[1 if is_too_large else 2])
            oldest = (
                f"SELECT id FROM jobs WHERE {ended} AND id != ? AND user IS ? ORDER BY updated_at LIMIT ?"
            )
            values = [self._server, keeping, user_id, count // 10 + 1]
            jobs.execute(f"DELETE FROM jobs WHERE id IN ({oldest})", values)

    @contextmanager
    def _transaction(self) -> Iterator[sqlite3.Connection]:
        try:
            self._connection = self._connection or self._connect()
            with self._connection as jobs:
                jobs.execute("BEGIN IMMEDIATE")
                yield jobs
        except (OSError, sqlite3.Error) as error:
            raise SkillUnavailableError(
                f"Jobs cannot be kept in {self._folder}: {error}. Make room there, or set state_dir."
            ) from error

    def _connect(self) -> sqlite3.Connection:
        make_private_folder(self._folder)
        jobs = sqlite3.connect(self._folder / "jobs.sqlite", _WAIT_SECONDS, isolation_level=None)
        try:
            jobs.execute("PRAGMA auto_vacuum = FULL")
            with jobs:
                jobs.execute("BEGIN IMMEDIATE")
                [version] = jobs.execute("PRAGMA user_version").fetchone()
                if version > VERSION:
                    raise SkillUnavailableError(
                        f"The jobs in {self._folder} are from a newer Skillyard. Upgrade, or set state_dir."
                    )
                for statement in () if version else (_TABLE, *_INDEXES, f"PRAGMA user_version = {VERSION}"):
                    jobs.execute(statement)
        except BaseException:
            jobs.close()
            raise
        return jobs


_OWN = "server = ? AND user IS ? AND (status = 'running' OR updated_at >= ?)"
_encode = msgspec.json.encode
_decode_job, _decode_ending = msgspec.json.Decoder(Job).decode, msgspec.json.Decoder(JobEnding).decode


def _update(jobs: sqlite3.Connection, job: Job, ending: JobEnding) -> None:
    encoded = _encode(ending)
    jobs.execute(
        "UPDATE jobs SET status = ?, updated_at = ?, size = ?, job = ?, ending = ? WHERE id = ?",
        [job.status, job.updated_at, len(encoded), _encode(job), encoded, job.id],
    )
