"""A worker is killed, and never exits as Python would, so it writes out open files itself."""

import gc
import io


def flush_open_files() -> OSError | None:
    """Gives the error, if something could not be written."""
    lost = None
    # The supervisor's objects are frozen, so this finds only the worker's own.
    for stream in gc.get_objects():
        if type(stream) in (io.TextIOWrapper, io.BufferedWriter, io.BufferedRandom):
            try:
                stream.flush()
            except ValueError:
                pass
            except OSError as error:
                lost = error
    return lost


def release_files() -> OSError | None:
    """Also closes what is no longer in use, which is when a compressed file gets its ending."""
    lost = flush_open_files()
    gc.collect()
    return flush_open_files() or lost
