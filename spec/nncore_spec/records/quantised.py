"""Hidden layers in 8 and 16 bits."""

from typing import Any

import numpy as np

from nncore_spec.call import CallChecker
from nncore_spec.composites.quantised import MAX_INPUTS
from nncore_spec.errors import ShapeError
from nncore_spec.op import Op
from nncore_spec.samples.choices import EDGES, FEW, LONG, TINY
from nncore_spec.samples.draw import Arguments, Draw, Values, Variant
from nncore_spec.samples.refusals import Refusal, out_of_range, too_short
from nncore_spec.samples.sweeps import crossed, large, small
from nncore_spec.samples.workloads import BATCH, CONTEXT, WORDS, timed
from nncore_spec.scoring_layers import ByteLayer, DecayedSums, KnownPairs, PairLayer, TableLayer, WindowNet
from nncore_spec.tolerances import EXACT

FLOAT32: tuple[Variant, ...] = ("float32",)


def match_byte_layer(call: CallChecker, name: str, layer: ByteLayer, outputs: object, inputs: object) -> None:
    """`outputs` and `inputs` are sizes as in a pattern."""
    call.match(f"{name}.weight", layer.weight, f"float32[{outputs}, {inputs}]")
    call.match(f"{name}.bias", layer.bias, f"float32[{outputs}]")
    call.require(layer.weight.shape[1] <= MAX_INPUTS, f"{name} has over {MAX_INPUTS} inputs", ShapeError)


def _match_table_layer(call: CallChecker, name: str, layer: TableLayer, rows: object = "words+") -> int:
    """Return the number of slots."""
    call.match(f"{name}.embeddings", layer.embeddings, f"float32[{rows}, {name}_width+]")
    call.match(f"{name}.weight", layer.weight, f"float32[{name}_inputs+, units+]")
    call.match(f"{name}.bias", layer.bias, "float32[units]")
    slots, rest = divmod(layer.weight.shape[0], layer.embeddings.shape[1])
    call.require(rest == 0, f"{name}.weight does not have a whole number of slots", ShapeError)
    sizes = slots, layer.embeddings.shape[1], layer.bias.shape[0]
    call.require(max(sizes) <= MAX_INPUTS, f"{name} has a size over {MAX_INPUTS}", ShapeError)
    return int(slots)


def _match_pairs(call: CallChecker, known: KnownPairs) -> None:
    call.match("the known pairs", known.words, "float32[pairs+, 2]")
    call.require(call.bound["window"] >= 2, "pairs need a window of two words or more", ShapeError)


def _match_pair_layer(call: CallChecker, pairs: PairLayer | None) -> None:
    if pairs is not None:
        _match_pairs(call, pairs.known)
        slots = _match_table_layer(call, "pairs", pairs.table, call.bound["pairs"] + 1)
        call.require(slots == 1, "pairs needs one slot", ShapeError)


def byte_layer(draw: Draw, outputs: int, inputs: int, values: Values = "normal") -> ByteLayer:
    return ByteLayer(draw.array((outputs, inputs), values, inputs**-0.5), draw.array((outputs,)))


def _table_layer(draw: Draw, words: int, width: int, slots: int, units: int, values: Values) -> TableLayer:
    weight = draw.array((slots * width, units), values, (slots * width) ** -0.5)
    return TableLayer(draw.array((words, width), values), weight, draw.array((units,)))


def _known_pairs(draw: Draw, words: int, pairs: int) -> KnownPairs:
    keys = draw.random.choice(words**2, pairs, replace=False)
    return KnownPairs(np.stack(np.divmod(keys, words), 1).astype(np.float32))


def _pair_layer(draw: Draw, words: int, pairs: int, window: int, units: int) -> PairLayer | None:
    if not pairs or window < 2:
        return None
    return PairLayer(_known_pairs(draw, words, pairs), _table_layer(draw, pairs + 1, 3, 1, units, "normal"))


def _find_pairs_rule(call: CallChecker) -> None:
    """There is a pair, and the window has two words or more. They are from 0 up to 2²⁴."""
    _match_pairs(call, call["known"])


def _find_pairs_sample(
    draw: Draw, batch: int = 9, words: int = 5, pairs: int = 13, window: int = 3
) -> Arguments:
    """Half of the windows end in a known pair, and others may by chance."""
    known, windows = _known_pairs(draw, words, pairs), draw.indices((batch, window), words)
    windows[::2, -2:] = known.words[draw.indices((len(windows[::2]),), pairs)]
    return {"known": known, "windows": windows}


FIND_PAIRS = Op(
    "find_pairs",
    takes={"windows": "int64[batch, window]"},
    returns="int64[batch]",
    rule=_find_pairs_rule,
    sample=_find_pairs_sample,
    variants=FLOAT32,
    sweeps=[
        crossed(batch=[0, 1, 17], pairs=[1, 2, 25], window=[2, 5]),
        large(batch=LONG, words=[131, 2**24], pairs=LONG),
    ],
    refusals=[Refusal(ShapeError, "windows", "too narrow", lambda windows: windows[:, :1])],
    tolerance=EXACT,
    workload=timed(batch=BATCH, words=WORDS, pairs=WORDS),
)


def window_net_rule(call: CallChecker) -> None:
    """The layers fit each other, and the window holds the slots and any pair.
    The slots, the width, the units and
    sums·width are each at most 1,024."""
    net, window = call["net"], call.bound["window"]
    slots = _match_table_layer(call, "context", net.context)
    call.require(slots <= window, f"a window of {window} cannot fill {slots} slots", ShapeError)
    width, units = net.context.embeddings.shape[1], call.bound["units"]
    _match_pair_layer(call, net.pairs)
    if net.sums is not None:
        call.match("sums.mixing", net.sums.mixing, "float32[sums+, window]")
        match_byte_layer(call, "sums.layer", net.sums.layer, units, call.bound["sums"] * width)
        call.match("sums.direct", net.sums.direct, f"float32[{width}]")
    for layer in net.skips:
        match_byte_layer(call, "a skip layer", layer, 2 * units, units)
    match_byte_layer(call, "projection", net.projection, width, units)


def window_net_sample(
    draw: Draw,
    batch: int = 5,
    words: int = 11,
    width: int = 6,
    slots: int = 2,
    units: int = 7,
    sums: int = 2,
    earlier: int = 3,
    skips: int = 1,
    pairs: int = 60,
    values: Values = "normal",
) -> Arguments:
    """The window has `earlier` words before those of the slots."""
    window, decayed = slots + earlier, None
    if sums:
        layer = byte_layer(draw, units, sums * width, values)
        decayed = DecayedSums(draw.array((sums, window), scale=window**-0.5), layer, draw.array((width,)))
    net = WindowNet(
        _table_layer(draw, words, width, slots, units, values),
        _pair_layer(draw, words, pairs, window, units),
        decayed,
        tuple(byte_layer(draw, 2 * units, units, values) for _ in range(skips)),
        byte_layer(draw, width, units, values),
    )
    return {"net": net, "windows": draw.indices((batch, window), words)}


DEFAULT_NET: dict[str, Any] = {
    "words": WORDS,
    "width": 128,
    "slots": 3,
    "units": 256,
    "earlier": 21,
    "pairs": 0,
}

WINDOW_HIDDEN = Op(
    "window_hidden",
    takes={"windows": "int64[batch, window]"},
    returns="float32[batch, width]",
    rule=window_net_rule,
    sample=window_net_sample,
    variants=FLOAT32,
    sweeps=[
        crossed(batch=[0, 1], sums=[0, 1], skips=[0, 2], pairs=[0, 60]),
        small(values=["halves", "wide"]),
        small(width=[1, 2, 3, 5], units=[1, 2, 4, 9], slots=[1, 3], earlier=[0, 1]),
        large(batch=EDGES, width=EDGES, units=EDGES, slots=[1, 3, 5], sums=[0, 1, 3], skips=[0, 1, 2]),
        large(batch=FEW, width=[341, 1024], units=[513, 1024], sums=1),
        large(batch=[521, 2049], words=[301, 70_001], width=33, units=65, earlier=[0, 21]),
    ],
    refusals=[
        *out_of_range("windows", 11),
        Refusal(ShapeError, "windows", "too narrow", lambda windows: windows[:, :1]),
        Refusal(
            ShapeError, "net", "of layers that do not fit", lambda net: net._replace(projection=net.skips[0])
        ),
    ],
    tolerance=EXACT,
    workload=timed(2 * BATCH * 256 * (256 + 512 + 128), batch=BATCH, **DEFAULT_NET),
)


def _table_logits_rule(call: CallChecker) -> None:
    """`context` has a slot for each word of the window, and `output` has one. Both have `words` embeddings
    and the same units. The slots, the widths and the units are each at most 1,024."""
    for name, slots in ("context", call.bound["window"]), ("output", 1):
        call.require(
            _match_table_layer(call, name, call[name]) == slots, f"{name} needs {slots} slots", ShapeError
        )
    _match_pair_layer(call, call["pairs"])


def _table_logits_sample(
    draw: Draw,
    batch: int = 5,
    words: int = 11,
    width: int = 6,
    slots: int = 3,
    units: int = 7,
    pairs: int = 60,
    values: Values = "normal",
) -> Arguments:
    return {
        "context": _table_layer(draw, words, width, slots, units, values),
        "pairs": _pair_layer(draw, words, pairs, slots, units),
        "output": _table_layer(draw, words, width + 1, 1, units, values),
        "bias": draw.array((words,)),
        "windows": draw.indices((batch, slots), words),
        "targets": draw.indices((batch,), words),
    }


TABLE_LOGITS = Op(
    "table_logits",
    takes={"bias": "float32[words]", "windows": "int64[batch, window]", "targets": "int64[batch]"},
    returns="float32[batch]",
    rule=_table_logits_rule,
    sample=_table_logits_sample,
    variants=FLOAT32,
    sweeps=[
        small(batch=[0, 1], values=["halves", "wide"]),
        small(batch=TINY, width=[1, 2, 3], units=TINY, slots=[1, 2, 5]),
        large(batch=EDGES, width=[19, 64], units=EDGES, slots=[1, 5, 17], pairs=[0, 60]),
        large(batch=[521, 2049], words=[301, 70_001], units=[65, 1024]),
    ],
    refusals=[
        *out_of_range("windows", 11),
        *out_of_range("targets", 11),
        too_short("targets"),
        too_short("bias"),
    ],
    workload=timed(batch=BATCH, words=WORDS, width=128, slots=CONTEXT, units=256, pairs=0),
)
