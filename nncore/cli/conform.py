"""`nncore conform` and `nncore bench`."""

import json
from dataclasses import asdict
from typing import TYPE_CHECKING, Annotated

import typer

from nncore.cli.options import BackendOption, JsonOption, ThreadsOption, chosen_backend
from nncore.cli.output import printable
from nncore_spec import Precision

if TYPE_CHECKING:
    from nncore.conformance import Report

OpsOption = Annotated[
    list[str] | None, typer.Option("--op", metavar="NAME", help="Only this op. May be given several times.")
]
FAILURES_SHOWN = 5


def conform(
    backend: BackendOption = None,
    ops: OpsOption = None,
    case: Annotated[
        str | None, typer.Option(metavar="ID", help="Only this case, as a failure names it.")
    ] = None,
    quick: Annotated[
        bool, typer.Option("--quick", help="Leave out the large cases that reach tiles and threads.")
    ] = False,
    threads: ThreadsOption = None,
    as_json: JsonOption = False,
) -> None:
    """Check a backend against the op specification. The status is 0 only when nothing failed.

    Besides an op, --op takes gradients, random-vectors, threads, recording, lectures or training.
    """
    from rich.console import Console

    from nncore import conformance

    chosen = chosen_backend(backend, threads)
    with Console(stderr=True).status("") as status:
        report = conformance.conform(
            chosen, ops or (), case, quick, lambda check: status.update(f"{check.subject} {check.case}")
        )
    if as_json:
        print(json.dumps(report.as_json()))
    else:
        _print_report(report)
    if report.failures:
        raise typer.Exit(1)


def bench(
    backend: BackendOption = None,
    ops: OpsOption = None,
    precision: Annotated[Precision, typer.Option(help="The precision of matrix products.")] = "float32",
    seconds: Annotated[float, typer.Option(min=0.001, max=60, help="About how long to time each op.")] = 0.2,
    threads: ThreadsOption = None,
    as_json: JsonOption = False,
) -> None:
    """Time a backend's ops beside the numpy backend's, at the sizes of the lecture's language model."""
    from nncore.conformance.benchmark import benchmark

    chosen = chosen_backend(backend, threads)
    timings = benchmark(chosen, ops or (), precision, seconds)
    if as_json:
        print(
            json.dumps({"backend": chosen.name, "device": chosen.device, "ops": list(map(asdict, timings))})
        )
        return
    print(f"{'op':30} {'code':8} {'ms':>10} {'rate':>9} {'':7} {'numpy ms':>10} {'speed-up':>9}")
    for timing in timings:
        print(
            f"{timing.op:30} {'native' if timing.native else 'composed':8} {timing.seconds * 1e3:10.3f} "
            f"{timing.rate:9.1f} {timing.unit:7} {timing.numpy_seconds * 1e3:10.3f} "
            f"{timing.numpy_seconds / timing.seconds:9.2f}",
            flush=True,
        )


def _print_report(report: "Report") -> None:
    tallies = report.tallies()
    print(f"{'op':30} {'code':8} {'passed':>7} {'failed':>7} {'skipped':>7}")
    for tally in tallies:
        print(f"{tally.op:30} {tally.implementation:8} {tally.passed:7} {tally.failed:7} {tally.skipped:7}")
    print()
    for tally in tallies:
        failures = [result for result in report.failures if result.op == tally.op]
        for result in failures[:FAILURES_SHOWN]:
            print(*map(printable, str(result).splitlines()), sep="\n")
        if len(failures) > FAILURES_SHOWN:
            print(f"{tally.op} failed {len(failures) - FAILURES_SHOWN} more cases; --json lists them all")
    for reason, count in report.skip_reasons().items():
        print(f"{count} skipped: {reason}")
    passed, failed, skipped = (len(report.having(outcome)) for outcome in ("passed", "failed", "skipped"))
    print(
        f"{report.backend} on {report.device}: "
        f"{passed} passed, {failed} failed, {skipped} skipped in {report.seconds:.1f} s"
    )
