"""Leaves a SQLite database as a program does that dies with it open."""

import subprocess
import sys

_PROGRAM = """
import os, sqlite3, sys

sqlite = sqlite3.connect(sys.argv[1])
sqlite.executescript(f'''
    PRAGMA journal_mode={sys.argv[2]}; CREATE TABLE t(a); PRAGMA wal_checkpoint;
    WITH c(n) AS (SELECT 1 UNION ALL SELECT n + 1 FROM c WHERE n < 5000) INSERT INTO t SELECT 1 FROM c;
    PRAGMA cache_size=1; BEGIN; UPDATE t SET a = 500;
''')
os._exit(0)
"""


def crash_while_writing(path, journal_mode):
    """Commit 5,000 rows of 1 to the table `t`, and die while changing them."""
    subprocess.run([sys.executable, "-c", _PROGRAM, path, journal_mode], check=True)
