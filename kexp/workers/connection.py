"""Reaching a Dask scheduler, and checking that its workers run what this process does."""

import logging
import os
import platform
from collections.abc import Hashable, Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack, contextmanager, suppress
from functools import partial
from importlib.metadata import version
from typing import Any

from kexp.errors import InputError, described

# Seconds to wait for the scheduler or a worker to answer.
PATIENCE = 4
PACKAGES = ("kexp", "keras")


@contextmanager
def connected(cluster: Any) -> Iterator[Any]:
    """A client of the scheduler at this address. A `distributed.Client` is used as it is, and left open."""
    try:
        from distributed import Client
    except ImportError:
        raise InputError('--cluster needs Dask. Install it with: pip install "kexp[cluster]"') from None
    if isinstance(cluster, Client):
        yield cluster
        return
    if not isinstance(cluster, str) or not cluster.strip():
        raise InputError(f"cluster is {cluster!r}; expected an address like tcp://host:8786, or a distributed.Client.")
    # Made in two steps, since a client that failed to start must be closed too, or it holds up Python's exit.
    client = Client.__new__(Client)
    with _without_dask_logs(), ExitStack() as afterwards:
        afterwards.callback(_close, client)
        try:
            Client.__init__(client, cluster, timeout=PATIENCE, set_as_default=False, direct_to_workers=False)
        except Exception as error:  # each kind of address fails in a way of its own
            raise InputError(
                f"no Dask scheduler answers at {cluster} ({described(error)})\n"
                "Check the address that `dask scheduler` printed, like tcp://host:8786, and any TLS certificates."
            ) from None
        yield client


def _close(client: Any) -> None:
    with suppress(OSError, AttributeError):  # its scheduler is gone, or it failed before it was whole
        client.close(timeout=PATIENCE)


@contextmanager
def _without_dask_logs() -> Iterator[None]:
    """They would surround kexp's one error with tracebacks."""
    loggers = [logging.getLogger(name) for name in ("distributed", "distributed.client", "tornado")]
    levels = [logger.level for logger in loggers]
    for logger in loggers:
        logger.setLevel(logging.CRITICAL)
    try:
        yield
    finally:
        for logger, level in zip(loggers, levels, strict=True):
            logger.setLevel(level)


def interviews(client: Any, addresses: Sequence[str]) -> dict[str, tuple[str | None, Hashable]]:
    """What is wrong with each worker, if anything, and which GPUs of which machine it sees."""
    with ThreadPoolExecutor(16) as threads:
        answers = dict(zip(addresses, threads.map(partial(_interview, client), addresses), strict=True))
    present = client.nthreads() if answers else ()  # one may have left meanwhile
    return {address: answer for address, answer in answers.items() if address in present}


def _interview(client: Any, address: str) -> tuple[str | None, Hashable]:
    """A worker is asked through the standard library alone, which is all that it is sure to have."""

    def ask(*question: Any) -> Any:
        answer = client.run(*question, workers=[address], on_error="return", callback_timeout=2 * PATIENCE)[address]
        if isinstance(answer, OSError):
            raise answer
        return answer

    who = f"the Dask worker {address}"
    try:
        problems = [_mismatch(who, "Python", platform.python_version(), ask(platform.python_version))]
        problems += [_mismatch(who, name, version(name), ask(version, name)) for name in PACKAGES]
        return next(filter(None, problems), None), (ask(platform.node), ask(os.getenv, "CUDA_VISIBLE_DEVICES"))
    except OSError:
        return f"{who} does not answer. Check that the scheduler can reach that address, or stop the worker.", None


def check_scheduler(client: Any) -> None:
    """A scheduler opens the tasks that it passes on, so it needs kexp too."""
    try:
        theirs = client.run_on_scheduler(version, "kexp")
    except ImportError as missing:
        theirs = missing
    if problem := _mismatch("the Dask scheduler", "kexp", version("kexp"), theirs):
        raise InputError(problem)


def _mismatch(who: str, name: str, ours: str, theirs: str | Exception) -> str | None:
    if name == "Python":  # code travels between patch releases
        ours, theirs = (str(each).rpartition(".")[0] for each in (ours, theirs))
    has = f"{name} {theirs}" if isinstance(theirs, str) else f"no {name}"
    return (
        None if theirs == ours else f"{who} has {has}; expected {name} {ours}, as here. Install that, and restart it."
    )
