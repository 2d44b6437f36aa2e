"""JAX's threads do not survive a fork, so a child that computed would wait for them for ever."""

import os
import sys

_lost_threads = False


def _after_fork() -> None:
    global _lost_threads
    bridge = sys.modules.get("jax._src.xla_bridge")
    _lost_threads = bool(getattr(bridge, "_backends", None))  # Its lock may be held for ever too.


def refuse_in_child() -> None:
    if _lost_threads:
        raise RuntimeError(
            "This process was forked from one that had started JAX, and would hang. A sweep "
            "already uses every core. If you need processes, start them with "
            'multiprocessing.get_context("spawn").'
        )


if hasattr(os, "register_at_fork"):
    os.register_at_fork(after_in_child=_after_fork)
