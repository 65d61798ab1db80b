"""Prepares the models, times every runtime, and writes the results."""

import multiprocessing
import os
import sys
from argparse import Namespace
from concurrent.futures import ProcessPoolExecutor

from snellen_convert.errors import ConversionError

from . import chart, options, report
from .engine import Engine
from .measure import Benchmark, Timing
from .prepare import prepare
from .worker import exit_on_termination
from .workloads import Case


def _prepare(args: Namespace) -> list[Case]:
    """Converts in another process, so that the peers' tools and their threads are gone before timing."""
    args.cache.mkdir(parents=True, exist_ok=True)
    cases = []
    # The tools log to standard error, so that standard output has only the table.
    with ProcessPoolExecutor(1, multiprocessing.get_context("spawn"), os.dup2, (2, 1)) as pool:
        for workload in args.workloads:
            print(f"preparing {workload.name}", file=sys.stderr)
            source, images = (
                getattr(args, workload.network),
                args.faces if workload.is_face else args.photos,
            )
            cases.append(pool.submit(prepare, workload, source, images, args.cache, args.peers).result())
    return cases


def _measure(args: Namespace, cases: list[Case]) -> list[Timing]:
    engine = Engine(args.snellen) if args.precisions else None
    benchmark = Benchmark(engine, args.precisions, args.peers, args.rounds, args.seconds)
    timings = []
    for threads in args.threads:
        for workload_timings in benchmark.run(cases, threads):
            print(f"timed {workload_timings[0].workload}, threads: {threads}", file=sys.stderr)
            timings += workload_timings
    return timings


def main() -> None:
    args = options.parse_options()
    exit_on_termination()
    try:
        args.out.mkdir(parents=True, exist_ok=True)
        timings = _measure(args, _prepare(args))
    except (ConversionError, OSError, RuntimeError) as error:
        sys.exit(f"error: {error}")
    table = report.to_markdown(timings)
    print(table, end="")
    (args.out / "peers.md").write_text(table, encoding="utf-8")
    (args.out / "peers.json").write_text(report.to_json(timings))
    if args.peers and args.precisions:
        chart.draw_chart(
            report.group_rows(timings), report.describe_setup(timings)["CPU"], args.out / "peers.svg"
        )


if __name__ == "__main__":
    main()
