"""The `lecture` step and exact scoring, beside the peers and the card's floors."""

from functools import partial

import numpy as np

import nncore
from nncore_backends.cupy.device import Product
from nncore_backends.cupy.sources import BFLOAT16
from tests.benchmarks.contenders import OURS, PEERS, contender, in_bursts, ours
from tests.benchmarks.workloads import Job, Lecture
from tests.gpu.table import Row
from tests.gpu.timing import median_seconds

TRAINING = [Lecture(batch, precision) for precision in ("reduced", "float32") for batch in (128, 512, 4096)]
SCORING = Lecture(tokens=1_000_000)
FROM_TEXT = "nncore from text"
STATE_BYTES = 24
"""AdamW reads and writes three float32 numbers for each weight."""


def contenders(work):
    return [OURS, *[FROM_TEXT] * (work == SCORING), *PEERS]


def home_of(name, work):
    """The process for that job. Those that take long to compile have one each."""
    return (name, work) if name in ("torch-compiled", "jax") else "torch" if name in PEERS else OURS


def make_job(name, work):
    player = contender(name if name in PEERS else OURS)
    if work != SCORING:
        return player.lecture_training(work, "cuda")
    if name != OURS:
        return player.scoring(work, "cuda")
    model, tokens = ours.train_lecture(Lecture(), "cuda", max_steps=1), work.text().ravel()
    return Job(lambda: len(model.token_log_probs(tokens)))  # From word numbers, as the peers do.


def entries():
    pairs = [(name, work) for work in (*TRAINING, SCORING) for name in contenders(work)]
    return {pair: (home_of(*pair), partial(make_job, *pair)) for pair in pairs}


def ceilings():
    """Bytes per second of a large copy, and FLOP per second of a large cuBLAS product at each precision."""
    ops, side = nncore.get_backend("cupy"), 8192
    x = ops.from_numpy(np.random.default_rng(0).standard_normal((side, side), np.float32))
    out, rounded = ops.full((1, side, side), 0), (x.view("uint32") >> 16).astype(BFLOAT16)
    source, target = ops.concatenate([x] * 4, 0), ops.full((4 * side, side), 0)

    def per_second(work, call):
        return work / median_seconds(in_bursts(call, ops.synchronize))

    rates = {
        precision: per_second(2 * side**3, lambda a=a: ops.gpu.multiply(Product(a, a, out, False, True)))
        for precision, a in (("reduced", rounded), ("float32", x))
    }
    return per_second(2 * source.nbytes, lambda: ops.xp.copyto(target, source)), rates


def rows(seconds):
    bandwidth, rates = ceilings()
    peaks = ", ".join(f"{precision} {rate / 1e12:.0f} TFLOP/s" for precision, rate in rates.items())
    yield Row("Ceilings", f"copy {bandwidth / 1e12:.2f} TB/s, {peaks}")
    for work in (*TRAINING, SCORING):
        times = {name: seconds[name, work] for name in contenders(work)}
        over_eager, over_best = times["torch-eager"] / times[OURS], min(map(times.get, PEERS)) / times[OURS]
        arithmetic = work.flops_per_token / rates[work.precision]
        if work == SCORING:
            check, unit, passed = "Exact scoring, ns a token", 1e9, None
            floors = f"arithmetic {arithmetic * unit:.0f}"
        else:
            check, unit = f"Step, {work.precision}, batch {work.batch}, µs", 1e6
            state = (work.vocabulary * work.embedding + work.flops_per_token // 2) * STATE_BYTES
            floors = f"arithmetic {3 * work.batch * arithmetic * unit:.0f}"
            floors += f", bandwidth {state / bandwidth * unit:.0f}"
            passed = over_eager >= 2 and over_best > 1
        figures = ", ".join(f"{name} {time * unit:.0f}" for name, time in times.items())
        ratios = f"{over_eager:.2f}× eager, {over_best:.2f}× the best peer"
        yield Row(check, f"{figures}; {ratios}; floors: {floors}", passed)
