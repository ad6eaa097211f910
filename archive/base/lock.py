"""A lock between processes that the system lifts when its holder dies.

It is a flock. SQLite's own POSIX locks are dropped whenever their process closes any descriptor of the
file, as shutil.copy does.
"""

import errno
import os
import random
import sys
import time
from collections.abc import Iterator
from contextlib import contextmanager, suppress

_NO_LOCKS_HERE = (errno.ENOLCK, errno.ENOSYS, errno.EOPNOTSUPP)


@contextmanager
def locked(path: str, patience: float) -> Iterator[bool]:
    """Hold the lock, or yield False where the file system has none. The file exists only meanwhile.

    Raises TimeoutError if another holds it for that many seconds.
    """
    give_up = time.monotonic() + patience
    while (held := _acquire(path)) is None:
        if time.monotonic() >= give_up:
            raise TimeoutError(f"another process holds {path}")
        time.sleep(random.uniform(0, 0.004))
    descriptor, is_locked = held
    try:
        yield is_locked
    finally:
        with suppress(OSError):  # Windows keeps a file that is open
            os.unlink(path)
        os.close(descriptor)


def _acquire(path: str) -> tuple[int, bool] | None:
    descriptor = os.open(path, os.O_RDWR | os.O_CREAT, 0o600)
    try:
        _lock(descriptor)
        # The last holder may have removed the file since we opened it.
        if os.path.samestat(os.fstat(descriptor), os.stat(path)):
            return descriptor, True
    except OSError as error:
        if error.errno in _NO_LOCKS_HERE:
            return descriptor, False
    os.close(descriptor)
    return None


if sys.platform == "win32":
    import msvcrt

    def _lock(descriptor: int) -> None:
        msvcrt.locking(descriptor, msvcrt.LK_NBLCK, 1)

else:
    import fcntl

    def _lock(descriptor: int) -> None:
        fcntl.flock(descriptor, fcntl.LOCK_EX | fcntl.LOCK_NB)
