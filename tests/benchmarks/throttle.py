"""Holds child processes to a share of one core, by stopping each while it is over its allowance."""

import os
import signal
import threading
import time
from contextlib import contextmanager

_POLL_S = 0.002
_MOST_SAVED_S = 0.002  # of processor time, so that a rest buys no burst


@contextmanager
def held_to(share, pids):
    done = threading.Event()
    thread = threading.Thread(target=_police, args=(share, pids, done))
    thread.start()
    try:
        yield
    finally:
        done.set()
        thread.join()
        for pid in pids:
            os.kill(pid, signal.SIGCONT)


def _police(share, pids, done):
    def overdraft_s(pid):
        return time.clock_gettime(~pid << 3 | 2) - share * time.monotonic()  # Linux's clock of a process's CPU time

    allowed_s, stopped = {pid: overdraft_s(pid) for pid in pids}, dict.fromkeys(pids, False)
    while not done.wait(_POLL_S):
        for pid in pids:
            used_s = overdraft_s(pid)
            allowed_s[pid] = min(allowed_s[pid], used_s + _MOST_SAVED_S)
            if stopped[pid] != (used_s > allowed_s[pid]):
                stopped[pid] = not stopped[pid]
                os.kill(pid, signal.SIGSTOP if stopped[pid] else signal.SIGCONT)
