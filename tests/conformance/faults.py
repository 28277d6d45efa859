"""Backends with one realistic fault each. `FAULTS` maps a fault to its op and its backend class."""

import inspect
import threading
import time

import numpy as np

from nncore_backends.numpy.backend import ArrayBackend
from nncore_spec import Backend, RowGradient
from nncore_spec.backend import Definitions

FAULTS = {}
SOUND = ArrayBackend()


def fault(method, caught_in=None, by_name=True):
    """Plant the decorated function as `method`. The suite must fail `caught_in`, or else that op.

    With `by_name` the function is given every argument under its name, however the op was called.
    """
    signature = inspect.signature(getattr(Backend, method))

    def plant(function):
        def quietly(*arguments, **options):
            if by_name:
                bound = signature.bind(*arguments, **options)
                bound.apply_defaults()
                arguments, options = (), bound.arguments
            with np.errstate(all="ignore"):
                return function(*arguments, **options)

        planted = type("Faulty", (ArrayBackend,), {"name": "faulty", method: quietly})
        FAULTS[function.__name__] = (caught_in or method, planted)
        return function

    return plant


def rounded(x, bits):
    """Round float32 numbers to this many significant bits: 8 for bfloat16, and 11 for TF32."""
    fraction, exponent = np.frexp(x)
    return np.ldexp(np.rint(fraction * 2**bits) / 2**bits, exponent) if x.dtype == "float32" else x


def matrices(a, b, transpose_a=False, transpose_b=False, precision="float32"):
    return a.T if transpose_a else a, b.T if transpose_b else b


@fault("softmax")
def softmax_without_the_max_shift(self, x):
    return np.exp(x) / np.exp(x).sum(1, keepdims=True)


@fault("logsumexp")
def a_maximum_that_starts_at_zero(self, x):
    top = x.max(1, initial=0)
    return top + np.log(np.exp(x - top[:, None]).sum(1))


@fault("scatter_add")
def scatter_that_drops_duplicates(self, target, indices, values):
    self._check_range(indices, len(target))
    target[indices] += values


@fault("matmul")
def a_wrong_tile_edge(self, a, b, **options):
    product = SOUND.matmul(a, b, **options)
    if product.shape[1] % 128 == 1 and product.shape[1] > 128:
        product[:, -1] = 0
    return product


@fault("matmul")
def one_term_lost_between_blocks_of_depth(self, a, b, **options):
    a, b = matrices(a, b, **options)
    return np.delete(a, np.s_[1024:1025], 1) @ np.delete(b, np.s_[1024:1025], 0)


@fault("matmul")
def tf32_posing_as_float32(self, a, b, **options):
    a, b = matrices(a, b, **options)
    return rounded(a, 11) @ rounded(b, 11) if min(*a.shape, *b.shape) >= 128 else a @ b


@fault("matmul")
def reduced_precision_applied_to_float64(self, a, b, precision, **options):
    a, b = matrices(a, b, **options)
    return a.astype("float32").astype(a.dtype) @ b if precision == "reduced" else a @ b


@fault("projection_log_probs")
def bfloat16_posing_as_float32(self, hidden, weight, **others):
    return SOUND.projection_log_probs(rounded(hidden, 8), rounded(weight, 8), **others)


@fault("projection_loss")
def reduced_gradient_misses_the_last_rare_class(self, **arguments):
    result = SOUND.projection_loss(**arguments)
    last = len(result.weight) - 1
    if arguments["precision"] == "reduced" and result.weight.dtype == "float32" and last > 500:
        result.weight[np.setdiff1d(np.arange(last - 3, last), arguments["targets"])] = 0
    return result


@fault("projection_loss")
def a_penalty_without_its_gradient(self, **arguments):
    loss = SOUND.projection_loss(**arguments).loss
    return SOUND.projection_loss(**arguments | {"penalty": 0.0})._replace(loss=loss)


@fault("sampled_projection_loss")
def no_correction_for_sampling(self, log_inclusion, **others):
    return SOUND.sampled_projection_loss(log_inclusion=log_inclusion * 0, **others)


@fault("dense_backward")
def a_transposed_gradient(self, **arguments):
    result = SOUND.dense_backward(**arguments)
    return result._replace(weight=result.weight.T.reshape(result.weight.shape))


@fault("activate")
def relu_that_swallows_nan(self, x, activation):
    return np.asarray(np.fmax(x, 0)) if activation == "relu" else SOUND.activate(x, activation)


@fault("max")
def a_maximum_that_skips_nan(self, x, axis=None, keepdims=False):
    return np.asarray(np.fmax.reduce(x, axis, keepdims=keepdims))


@fault("where")
def selection_by_multiplying(self, condition, a, b):
    mask = (condition != 0).astype(np.result_type(a, b))
    return np.asarray(mask * a + (1 - mask) * b)


@fault("log_softmax")
def a_changed_input(self, x):
    x -= x.max(1, keepdims=True)
    return SOUND.log_softmax(x)


@fault("slice")
def a_view_for_a_result(self, x, axis, start, stop):
    return x[(slice(None),) * axis + (slice(start, stop),)]


@fault("project")
def a_scratch_buffer_for_a_result(self, **arguments):
    logits = SOUND.project(**arguments)
    scratch = vars(self).setdefault(f"{logits.shape}{logits.dtype}", logits)
    scratch[...] = logits
    return scratch


@fault("from_numpy")
def a_transfer_that_does_not_copy(self, array, copy=True):
    return np.asarray(array, order="C")


@fault("from_numpy")
def strides_ignored(self, array, copy=True):
    return array.flatten("K").reshape(array.shape)


@fault("adamw_step")
def adam_without_bias_correction(self, steps, rates, **others):
    SOUND.adamw_step(steps=np.array(10**9), rates=SOUND._rate(steps, rates).reshape(1), **others)


@fault("adamw_step")
def sparse_adam_that_moves_every_row(self, sparse, **others):
    SOUND.adamw_step(**others)


@fault("sgd_step")
def a_limit_on_tensors_in_one_launch(self, updates, **others):
    SOUND.sgd_step(updates[:128], **others)


@fault("clip_scale")
def a_norm_taken_before_duplicate_rows_are_summed(self, gradients, max_norm):
    for gradient in gradients:
        SOUND._dense_gradient(gradient)
    return SOUND.clip_scale([g.values if isinstance(g, RowGradient) else g for g in gradients], max_norm)


@fault("layer_norm")
def variance_in_one_pass(self, x, weight, bias):
    mean = x.mean(1, keepdims=True)
    return (x - mean) / np.sqrt((x * x).mean(1, keepdims=True) - mean * mean + 1e-5) * weight + bias


@fault("gather")
def indices_cut_to_32_bits(self, table, indices):
    return SOUND.gather(table, indices.astype("int32").astype("int64"))


@fault("pick")
def negative_indices_that_wrap(self, x, columns):
    return SOUND.pick(x, np.where(columns < 0, columns + x.shape[1], columns))


@fault("argsort")
def ties_in_the_wrong_order(self, x):
    return x.shape[-1] - 1 - SOUND.argsort(np.flip(x, -1).copy())


@fault("dropout")
def one_mask_for_every_rank(self, x, mask):
    return SOUND.dropout(x, mask._replace(first_row=0))


@fault("exp")
def an_exponential_that_saturates(self, x):
    return SOUND.exp(np.asarray(np.minimum(x, 88) if x.dtype == "float32" else x))


@fault("tanh")
def tanh_that_cancels_near_zero(self, x):
    return np.asarray(1 - 2 / (np.exp(2 * x) + 1))


@fault("sum")
def integers_summed_as_floats(self, x, axis=None, keepdims=False):
    return np.asarray(x.sum(axis, "float64", keepdims=keepdims)).astype(x.dtype)


@fault("densify")
def an_order_of_summation_that_varies(self, gradient):
    order = vars(self).setdefault("order", np.random.default_rng(0)).permutation(len(gradient.rows))
    return Definitions.densify(
        self, RowGradient(gradient.rows[order], gradient.values[order], gradient.table_rows)
    )


@fault("record", caught_in="accumulate")
def recording_that_takes_a_step(self, step):
    step()
    return SOUND.record(step)


@fault("record", caught_in="uniform")
def a_clock_frozen_at_recording(self, step):
    seen = []

    def uniform(shape, clock, stream, offset):
        seen.append(clock.copy())
        return SOUND.uniform(shape, seen[0], stream, offset)

    def run(times):
        self.uniform = uniform
        SOUND.record(step)(times)
        del self.uniform

    return run


@fault("matmul", caught_in="threads")
def scratch_space_shared_by_threads(self, a, b, **options):
    self.packed = a
    time.sleep(0.002)
    return SOUND.matmul(self.packed, b, **options)


@fault("layer_norm_backward", caught_in="gradients")
def a_backward_pass_that_forgets_the_weight(self, gradient, x, weight):
    return SOUND.layer_norm_backward(gradient, x, np.ones_like(weight))


@fault("tick", caught_in="training")
def a_clock_that_never_advances(self, clock):
    return clock.copy()


@fault("uniform", caught_in="random-vectors")
def another_generator(self, shape, clock, stream, offset=0):
    return np.random.default_rng(0).random(shape, "float32")


@fault("activate", caught_in="lectures")
def sigmoid_of_the_wrong_sign(self, x, activation):
    return SOUND.activate(-x if activation == "sigmoid" else x, activation)


@fault("sum")
def one_term_lost_from_a_long_float32_sum(self, x, axis, keepdims):
    is_long = x.dtype == "float32" and x.ndim == 1 and x.size > 65_536
    return SOUND.sum(x[:-1] if is_long else x, axis, keepdims)


@fault("scatter_add")
def a_limit_on_repeats_of_one_row(self, target, indices, values):
    self._check_range(indices, len(target))
    SOUND.scatter_add(target, indices[:16_384], values[:16_384])


@fault("slice", by_name=False)
def parameters_in_another_order(self, x, start, stop, axis):
    return SOUND.slice(x, axis % x.ndim, *sorted(min(end, x.shape[axis % x.ndim]) for end in (start, stop)))


@fault("adamw_step", by_name=False)
def another_default(self, updates, steps, rates, betas=(0.9, 0.999), epsilon=1e-8, scale=None, sparse=True):
    SOUND.adamw_step(updates, steps, rates, betas, epsilon, scale, sparse)


@fault("clip_scale")
def an_infinite_norm_taken_for_nan(self, gradients, max_norm):
    scale = SOUND.clip_scale(gradients, max_norm)
    return np.where(scale == 0, np.nan, scale)


@fault("embedding_bag_backward")
def only_the_last_offset_checked(self, gradient, weights, offsets):
    self._check_range(offsets[-1:], len(weights) + 1)
    return SOUND.embedding_bag_backward(gradient, weights, np.asarray(offsets.clip(0)))


@fault("project")
def packed_weights_that_go_stale(self, weight, **others):
    packed = vars(self).setdefault("packed", {}).setdefault(id(weight), (weight, weight.copy()))[1]
    return SOUND.project(weight=packed, **others)


@fault("softmax")
def a_kernel_that_needs_aligned_memory(self, x):
    return SOUND.softmax(x if x.ctypes.data % 16 == 0 else np.roll(x, 1))


@fault("record", caught_in="gather")
def indices_checked_only_while_recording(self, step):
    runs = []

    def run(times):
        if runs:
            self.gather = lambda table, indices: np.asarray(table.take(indices, 0, mode="clip"))
        runs.append(SOUND.record(step)(times))
        vars(self).pop("gather", None)

    return run


@fault("record", caught_in="recording")
def steps_lost_after_whole_batches(self, step):
    return lambda times: SOUND.record(step)(times if times < 32 else times // 32 * 32)


@fault("record", caught_in="recording")
def only_the_latest_recording_is_kept(self, step):
    self.latest = step
    return lambda times: SOUND.record(self.latest)(times)


@fault("record", caught_in="recording")
def a_recording_that_belongs_to_its_thread(self, step):
    own = threading.local()
    own.step = step
    return lambda times: SOUND.record(getattr(own, "step", lambda: None))(times)


@fault("record_function", caught_in="recording", by_name=False)
def results_that_the_next_call_overwrites(self, function, *examples):
    call, kept = SOUND.record_function(function, *examples), {}

    def reusing(*values):
        for i, result in enumerate(call(*values)):
            kept.setdefault(i, result)[...] = result
        return list(kept.values())

    return reusing


@fault("dtype")
def numpys_dtype_in_place_of_its_name(self, x):
    return x.dtype
