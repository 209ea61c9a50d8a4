"""Locks that survive a fork."""

import os
import threading


def fork_safe_lock() -> threading.Lock:
    """A fork waits for it, since a child forked while another thread held it would wait for ever.

    A fork takes the latest lock first, so one that is taken inside another must be made before it.
    """
    lock = threading.Lock()
    if hasattr(os, "register_at_fork"):
        os.register_at_fork(before=lock.acquire, after_in_parent=lock.release, after_in_child=lock.release)
    return lock
