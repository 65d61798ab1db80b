"""Runs each peer in its own process, which is suspended between rounds so that no idle thread spins."""

import multiprocessing
import os
import signal
import sys
import time
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from multiprocessing.connection import Connection
from typing import Any

import numpy as np

from . import runtimes
from .workloads import Case


class Session:
    """The worker's side: one workload's models, by precision."""

    def __init__(self, peer: str, threads: int) -> None:
        self._runtime = runtimes.import_peer(peer)
        self._threads = threads
        self._runners: dict[str, runtimes.Runner] = {}

    def load(self, case: Case, precision: str) -> float:
        """Returns the worst head's RMS error against the reference, over that head's standard deviation."""
        runner = self._runtime.load(case, precision, self._threads, np.load(case.input))
        self._runners[precision] = runner
        self.time(precision, 0)
        errors = []
        for name, expected in np.load(case.reference).items():
            # Without each channel's mean, a model that gave only its biases would look right.
            variation = (expected - expected.mean(axis=(2, 3), keepdims=True)).std()
            errors.append(np.sqrt(np.mean(np.square(runner.get_output(name) - expected))) / variation)
        return float(np.max(errors))

    def time(self, precision: str, seconds: float) -> list[float]:
        """Returns the milliseconds of each run, of which there is at least one."""
        runner, times = self._runners[precision], list[float]()
        deadline = time.perf_counter() + seconds
        while not times or time.perf_counter() < deadline:
            runner.reset()
            start = time.perf_counter()
            runner.run()
            times.append(1000 * (time.perf_counter() - start))
        return times

    def unload(self) -> None:
        self._runners.clear()


def _serve(connection: Connection, session_type: type[Session], peer: str, threads: int) -> None:
    os.dup2(os.open(os.devnull, os.O_WRONLY), 1)  # MNN prints to standard output, where the table goes.
    session = session_type(peer, threads)
    while True:
        method, arguments = connection.recv()
        connection.send(getattr(session, method)(*arguments))


class WorkerGroup:
    """Processes of one peer that run the same calls concurrently."""

    def __init__(self, peer: str, connections: dict[int, Connection]) -> None:
        self._peer = peer
        self._connections = connections

    def call(self, method: str, *arguments: Any) -> list[Any]:
        """Calls a method of `Session` in every process."""
        try:
            for pid, connection in self._connections.items():
                os.kill(pid, signal.SIGCONT)
                connection.send((method, arguments))
            results = [connection.recv() for connection in self._connections.values()]
        except (EOFError, ConnectionError) as error:
            raise RuntimeError(f"{self._peer} exited during {method}") from error
        for pid in self._connections:
            os.kill(pid, signal.SIGSTOP)
        return results


def exit_on_termination() -> None:
    """Makes SIGTERM and SIGHUP unwind the stack, which kills the workers. They would stay suspended."""
    for number in (signal.SIGTERM, signal.SIGHUP):
        signal.signal(number, lambda number, _: sys.exit(128 + number))


@contextmanager
def start_workers(
    peer: str, processes: int, threads: int, session_type: type[Session] = Session
) -> Iterator[WorkerGroup]:
    context = multiprocessing.get_context("spawn")
    with ExitStack() as stack:
        connections = {}
        for _ in range(processes):
            parent_end, child_end = context.Pipe()
            process = context.Process(target=_serve, args=(child_end, session_type, peer, threads))
            process.start()
            child_end.close()
            stack.callback(process.join)
            stack.callback(process.kill)
            assert process.pid is not None
            connections[process.pid] = parent_end
        yield WorkerGroup(peer, connections)
