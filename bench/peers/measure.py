"""Times the runtimes on each workload, in interleaved rounds."""

import statistics
from collections.abc import Iterator
from contextlib import ExitStack
from dataclasses import dataclass, field

from . import runtimes
from .engine import Engine
from .worker import WorkerGroup, start_workers
from .workloads import Case

SNELLEN = "snellen"
# A peer's maximum error (see Session.load). The first bound admits Winograd's large tiles, but not bf16. The
# second only separates a coarsely quantised model from a broken one, whose error is 1 or more.
ERROR_BOUNDS = {"fp32": 1e-3, "int8": 0.9}


@dataclass
class Timing:
    """`round_medians_ms` holds each round's time per image. It is empty if a peer's output is wrong."""

    workload: str
    threads: int
    runtime: str
    precision: str
    round_medians_ms: list[float] = field(default_factory=list)
    error: float | None = None
    isa: str | None = None

    @property
    def median_ms(self) -> float | None:
        return statistics.median(self.round_medians_ms) if self.round_medians_ms else None


@dataclass(frozen=True)
class Benchmark:
    engine: Engine | None
    precisions: list[str]
    peers: list[str]
    rounds: int
    seconds: float

    def run(self, cases: list[Case], threads: int) -> Iterator[list[Timing]]:
        # On a batch of faces, a peer does best with one independent single-thread copy for each core.
        faces = [case for case in cases if case.workload.is_face]
        photos = [case for case in cases if not case.workload.is_face]
        for case_group, shape in ((faces, (threads, 1)), (photos, (1, threads))):
            if case_group:
                with ExitStack() as stack:
                    groups = {peer: stack.enter_context(start_workers(peer, *shape)) for peer in self.peers}
                    yield from (self._time_workload(case, threads, groups) for case in case_group)

    def _time_workload(self, case: Case, threads: int, groups: dict[str, WorkerGroup]) -> list[Timing]:
        name = case.workload.name
        own_timings = [
            Timing(name, threads, SNELLEN, precision) for precision in self.precisions if self.engine
        ]
        peer_timings = [
            Timing(name, threads, peer, precision, error=max(groups[peer].call("load", case, precision)))
            for peer in self.peers
            for precision in runtimes.PRECISIONS[peer]
        ]
        valid_timings = [
            peer
            for peer in peer_timings
            if peer.error is not None and peer.error <= ERROR_BOUNDS[peer.precision]
        ]
        for _ in range(self.rounds):
            for timing in own_timings:
                assert self.engine
                result = self.engine.time_case(case, timing.precision, threads, self.seconds)
                timing.round_medians_ms.append(result["median_ms"])
                timing.isa = result["isa"]
            for timing in valid_timings:
                copies = groups[timing.runtime].call("time", timing.precision, self.seconds)
                timing.round_medians_ms.append(1 / sum(1 / statistics.median(times) for times in copies))
        for group in groups.values():
            group.call("unload")
        return own_timings + peer_timings
