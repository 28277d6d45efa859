"""The two-level softmax."""

import math
from typing import Any

import numpy as np

from nncore_spec.call import CallChecker
from nncore_spec.errors import ArgumentError, ShapeError
from nncore_spec.op import Op
from nncore_spec.records.quantised import (
    DEFAULT_NET,
    FLOAT32,
    byte_layer,
    match_byte_layer,
    window_net_rule,
    window_net_sample,
)
from nncore_spec.samples.choices import EDGES, FEW, LONG, TINY
from nncore_spec.samples.draw import Arguments, Draw, Rows, Values
from nncore_spec.samples.refusals import Refusal, given, out_of_range, too_short, with_index
from nncore_spec.samples.sweeps import Sweep, crossed, large, small
from nncore_spec.samples.workloads import BATCH, WORDS, timed
from nncore_spec.scoring_layers import Boosts, ClassSoftmax

HIDDEN = {"hidden": "float32[batch, width+]"}


def _output_rule(call: CallChecker) -> None:
    """Both layers have `width` inputs, at most 1,024. `class_of` has a class for each word."""
    output = call["output"]
    match_byte_layer(call, "output.classes", output.classes, "classes+", "width")
    match_byte_layer(call, "output.words", output.words, "words+", "width")
    call.match("output.class_of", output.class_of, "int64[words]")


def _output_sample(
    draw: Draw,
    batch: int = 5,
    width: int = 7,
    classes: int = 4,
    more_words: int = 7,
    members: Rows = "skewed",
    values: Values = "normal",
    scale: float = 1.0,
) -> Arguments:
    """Each class has one word, and `more_words` others fall on the classes as `members` says."""
    class_of = draw.random.permutation(
        np.append(np.arange(classes), draw.indices((more_words,), classes, members))
    )
    layers = byte_layer(draw, classes, width, values), byte_layer(draw, len(class_of), width, values)
    return {"output": ClassSoftmax(*layers, class_of), "hidden": draw.array((batch, width), values, scale)}


def _output_sweeps(**options: Any) -> list[Sweep]:
    return [
        crossed(batch=[0, 1], classes=[1, 3], more_words=[0, 5]),
        small(scale=[0, 30]),
        small(values="halves"),
        small(batch=TINY, width=TINY, classes=[1, 2, 5], more_words=TINY, **options),
        large(
            batch=EDGES, width=EDGES, classes=EDGES, more_words=EDGES, members=["skewed", "same"], **options
        ),
        large(batch=FEW, width=[19, 64], classes=[2, 9, 1025], more_words=LONG, **options),
        large(batch=19, width=[513, 1024], more_words=131),
        large(batch=[521, 4099], width=33, classes=67, more_words=1031, scale=3, **options),
    ]


BAD_CLASSES = out_of_range(
    "output", 4, lambda output, index: output._replace(class_of=with_index(output.class_of, index))
)
TYPICAL: dict[str, Any] = {"batch": BATCH, "width": 128, "classes": 256, "more_words": WORDS - 256}


def _log_probs_sample(draw: Draw, targets: Rows = "random", **settings: Any) -> Arguments:
    sample = _output_sample(draw, **settings)
    words = len(sample["output"].class_of)
    return {**sample, "targets": draw.indices(sample["hidden"].shape[:1], words, targets)}


CLASS_LOG_PROBS = Op(
    "class_log_probs",
    takes={**HIDDEN, "targets": "int64[batch]"},
    returns="float32[batch]",
    rule=_output_rule,
    sample=_log_probs_sample,
    variants=FLOAT32,
    sweeps=_output_sweeps(targets=["random", "skewed", "same", "runs"]),
    refusals=[*BAD_CLASSES, *out_of_range("targets", 11), too_short("targets")],
    workload=timed(members="random", **TYPICAL),
)


def _whole_net_rule(call: CallChecker) -> None:
    """What `window_hidden` and `class_log_probs` require, with the same width and words."""
    window_net_rule(call)
    call.bound["width"] = call.bound["context_width"]
    _output_rule(call)


def _whole_net_sample(
    draw: Draw, batch: int = 5, words: int = 11, width: int = 6, classes: int = 4, **net: Any
) -> Arguments:
    sample = window_net_sample(draw, batch, words, width, **net)
    scored = _log_probs_sample(draw, batch=batch, width=width, classes=classes, more_words=words - classes)
    return {**sample, "output": scored["output"], "targets": scored["targets"]}


WINDOW_LOG_PROBS = Op(
    "window_log_probs",
    takes={"windows": "int64[batch, window]", "targets": "int64[batch]"},
    returns="float32[batch]",
    rule=_whole_net_rule,
    sample=_whole_net_sample,
    variants=FLOAT32,
    sweeps=[
        crossed(batch=[0, 1], sums=[0, 1]),
        large(batch=EDGES, width=EDGES, units=[19, 64], words=[67, 301], sums=[0, 2], skips=[0, 1]),
        large(batch=[521, 2049], words=1031, width=[33, 128], classes=67),
    ],
    refusals=[*BAD_CLASSES, *out_of_range("windows", 11), *out_of_range("targets", 11), too_short("targets")],
    workload=timed(batch=BATCH, classes=256, **DEFAULT_NET),
)

CLASS_LOG_SOFTMAX = Op(
    "class_log_softmax",
    takes=HIDDEN,
    returns="float32[batch, words]",
    rule=_output_rule,
    sample=_output_sample,
    variants=FLOAT32,
    sweeps=_output_sweeps(),
    refusals=BAD_CLASSES,
    workload=timed(2 * BATCH * 128 * WORDS, members="random", **TYPICAL),
)


def _boosts_rule(call: CallChecker) -> None:
    """The boosts have a row for each of the batch."""
    if (boosts := call["boosts"]) is not None:
        call.match("boosts.words", boosts.words, "int64[batch, n]")
        call.match("boosts.amounts", boosts.amounts, "float32[batch, n]")


def _boosts(draw: Draw, batch: int, words: int, boosts: int) -> Boosts:
    """A third of the amounts are 0, and so are those of the words that come round again."""
    places = np.arange(boosts)
    boosted = draw.random.permutation(words)[(draw.indices((batch, 1), words) + places) % words]
    amounts = draw.between((batch, boosts), -0.5, 1).clip(0) * (places < words) / max(1, boosts) ** 0.5
    return Boosts(boosted, amounts)


def _boost_sample(draw: Draw, batch: int = 5, words: int = 11, boosts: int = 3, low: float = -9) -> Arguments:
    return {"log_probs": draw.between((batch, words), low, 0), "boosts": _boosts(draw, batch, words, boosts)}


def _with_boosts(draw: Draw, sample: Arguments, boosts: int | None) -> Arguments:
    sizes = len(sample["hidden"]), len(sample["output"].class_of)
    return {**sample, "boosts": None if boosts is None else _boosts(draw, *sizes, boosts)}


BAD_BOOSTS = [
    *out_of_range("boosts", 11, lambda boosts, index: boosts._replace(words=with_index(boosts.words, index))),
    Refusal(ShapeError, "boosts", "too short", lambda boosts: boosts._replace(amounts=boosts.amounts[:-1])),
]
BOOSTS = [None, None, 0, 1, 5, 33]

BOOST = Op(
    "boost",
    takes={"log_probs": "float32[batch, words+]"},
    returns="float32[batch, words]",
    rule=_boosts_rule,
    sample=_boost_sample,
    variants=FLOAT32,
    sweeps=[
        crossed(batch=[0, 1], words=[1, 4], boosts=[0, 5]),
        small(low=-200),
        large(batch=FEW, words=LONG, boosts=[1, 33]),
    ],
    refusals=BAD_BOOSTS,
    workload=timed(batch=BATCH, words=WORDS, boosts=24),
)


def _top_k_rule(call: CallChecker) -> None:
    """As for `class_log_softmax` and `boost`, and 1 ≤ k ≤ words."""
    _output_rule(call)
    _boosts_rule(call)
    call.require(1 <= call["k"] <= call.bound["words"], f"k cannot be {call['k']}", ShapeError)


def _top_k_sample(draw: Draw, k: int = 3, boosts: int | None = 3, **settings: Any) -> Arguments:
    sample = _with_boosts(draw, _output_sample(draw, **settings), boosts)
    return {**sample, "k": min(k, len(sample["output"].class_of))}


CLASS_TOP_K = Op(
    "class_top_k",
    takes=HIDDEN,
    returns="float32[batch, k], int64[batch, k]",
    rule=_top_k_rule,
    sample=_top_k_sample,
    variants=FLOAT32,
    sweeps=[small(k=11), *_output_sweeps(k=[1, 2, 5], boosts=BOOSTS)],
    refusals=[*BAD_CLASSES, *BAD_BOOSTS, given(ShapeError, "k", 0), given(ShapeError, "k", 12)],
    workload=timed(members="random", k=5, **TYPICAL),
)


def _drawing_rule(call: CallChecker) -> None:
    """As for `class_log_softmax` and `boost`. `excluded` is a word, power ≥ 1, and 0 < top_p ≤ 1."""
    _output_rule(call)
    _boosts_rule(call)
    call.require(0 <= call["excluded"] < call.bound["words"], f"there is no word {call['excluded']}")
    call.require(1 <= call["power"] < math.inf, f"power must be at least 1, not {call['power']}")
    call.require(0 < call["top_p"] <= 1, f"top_p must be above 0 and at most 1, not {call['top_p']}")


def _drawing_sample(
    draw: Draw,
    high: float = 0.999,
    power: float = 1.5,
    top_p: float = 0.8,
    boosts: int | None = 3,
    **settings: Any,
) -> Arguments:
    sample = _with_boosts(draw, _output_sample(draw, **settings), boosts)
    fractions, excluded = (
        draw.between((len(sample["hidden"]), 2), 0, high),
        len(sample["output"].class_of) // 2,
    )
    return {**sample, "fractions": fractions, "excluded": excluded, "power": power, "top_p": top_p}


CLASS_SAMPLE = Op(
    "class_sample",
    takes={**HIDDEN, "fractions": "float32[batch, 2]"},
    returns="int64[batch]",
    rule=_drawing_rule,
    sample=_drawing_sample,
    variants=FLOAT32,
    sweeps=[small(high=0), *_output_sweeps(power=[1.0, 1.0, 1.2, 3.0], top_p=[1.0, 0.9, 0.4], boosts=BOOSTS)],
    refusals=[
        *BAD_CLASSES,
        *BAD_BOOSTS,
        too_short("fractions"),
        given(ArgumentError, "excluded", 11),
        given(ArgumentError, "power", 0.5),
        given(ArgumentError, "top_p", 0.0),
    ],
    workload=timed(members="random", power=1.0, top_p=1.0, **TYPICAL),
)
