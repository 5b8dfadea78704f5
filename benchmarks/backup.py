"""Backs up a folder with backup-manager and with `tar czf`: python benchmarks/backup.py FOLDER [SCRATCH]

Both are whole commands, start-up included, that read a warm page cache and end with their archive on the
disk. Try about 1 GB of a few large files, and of many small ones, such as a copy of site-packages.
Memory is the peak of all of a command's processes together (proportional set size), sampled every 0.2 s.
"""

import os
import subprocess
import sys
import tempfile
import time
from contextlib import suppress
from pathlib import Path

import psutil
from timing import report

CONFIG = "backup_keys: {words: {passphrase: only a benchmark}}"


def processor_seconds():
    return os.times().children_user + os.times().children_system


def measure(title, command, folder):
    os.sync()
    started, peak, used = time.perf_counter(), 0, processor_seconds()
    with subprocess.Popen(command, cwd=folder, stdout=subprocess.DEVNULL) as process:
        while process.poll() is None:
            with suppress(psutil.Error, subprocess.TimeoutExpired):
                family = psutil.Process().children(recursive=True)
                peak = max(peak, sum(member.memory_full_info().pss for member in family))
                process.wait(0.2)
    seconds = time.perf_counter() - started
    if process.returncode:
        sys.exit(f"{title} failed.")
    used = processor_seconds() - used
    print(f"{title}: {seconds:.1f} s, {used:.1f} s of CPU, {peak / 2**20:.0f} MB of memory", flush=True)
    return seconds


def ours(skill, *arguments):
    command = [sys.executable, "-m", "skillyard", "run", "--config", "config.yaml"]
    return [*command, f"backup-manager.{skill}", *arguments]


def main(source, scratch):
    sizes = [len(path.read_bytes()) for path in source.rglob("*") if path.is_file() and not path.is_symlink()]
    print(f"{len(sizes):,} files, {sum(sizes) / 2**20:,.0f} MB")
    (scratch / "config.yaml").write_text(CONFIG)
    subprocess.run(ours("list_backups", "directory=."), cwd=scratch, check=True, capture_output=True)
    recipient = subprocess.getoutput("age-keygen 2>/dev/null | age-keygen -y")
    create = ours("create_backup", f"source={source}")
    commands = {
        "Skillyard": [*create, "destination=plain.tar.zst"],
        "tar czf": ["sh", "-c", 'tar czf stock.tar.gz -C "$0" . && sync stock.tar.gz', source],
        "To a recipient": [*create, "destination=key.age", f"recipient={recipient}"],
        "With a passphrase": [*create, "destination=words.age", "key=words"],
        "Verify": ours("verify_backup", "backup=plain.tar.zst"),
        "Restore": ours("restore_backup", "backup=plain.tar.zst", "destination=ours"),
        "tar xzf": ["sh", "-c", "mkdir stock && tar xzf stock.tar.gz -C stock && sync -f stock"],
    }
    times = {title: measure(title, command, scratch) for title, command in commands.items()}
    report("Backup", {name: times[name] for name in ("Skillyard", "tar czf")}, 2)
    for name in ("plain.tar.zst", "stock.tar.gz"):
        print(f"{name}: {(scratch / name).stat().st_size / 2**20:.0f} MB")
    differences = subprocess.run(["diff", "-rq", "--no-dereference", source, scratch / "ours"]).returncode
    print("The restored folder differs as above." if differences else "The restored folder is the same.")


if __name__ == "__main__":
    with tempfile.TemporaryDirectory(dir=sys.argv[2] if len(sys.argv) > 2 else None) as folder:
        main(Path(sys.argv[1]).resolve(), Path(folder))
