"""JAX, with the whole step under jit and its buffers donated."""

from functools import partial

import jax
import jax.numpy as jnp
import numpy as np

from tests.benchmarks.contenders import in_bursts
from tests.benchmarks.contenders.tuning import fastest_scoring, fastest_training
from tests.benchmarks.workloads import BETAS, DROPOUT, LEARNING_RATE, WEIGHT_DECAY

LOOP_STEPS = 16


def initial(*shapes):
    generator = np.random.default_rng(0)
    return [jnp.asarray(0.05 * generator.standard_normal(shape, np.float32)) for shape in shapes]


def lecture_weights(work):
    words, width, hidden = work.vocabulary, work.embedding, work.hidden
    return initial((words, width), (work.context * width, hidden), (hidden,), (hidden, words), (words,))


def product(a, b, precision="float32"):
    if precision == "reduced":
        return (a.astype(jnp.bfloat16) @ b.astype(jnp.bfloat16)).astype(jnp.float32)
    return jnp.matmul(a, b, precision="highest")


def dropout(x, key, stream):
    if key is None:
        return x
    return jnp.where(
        jax.random.bernoulli(jax.random.fold_in(key, stream), DROPOUT, x.shape), 0, x / (1 - DROPOUT)
    )


def lecture_logits(weights, contexts, key=None, precision="float32"):
    table, w1, b1, w2, b2 = weights
    x = dropout(table[contexts].reshape(len(contexts), -1), key, 1)
    return product(dropout(jnp.tanh(product(x, w1, precision) + b1), key, 2), w2, precision) + b2


def cross_entropy(logits, targets):
    return jax.nn.logsumexp(logits, 1) - jnp.take_along_axis(logits, targets[:, None], 1)[:, 0]


def adamw(weight, gradient, mean, variance, step):
    mean = BETAS[0] * mean + (1 - BETAS[0]) * gradient
    variance = BETAS[1] * variance + (1 - BETAS[1]) * gradient**2
    direction = mean / (1 - BETAS[0] ** step) / (jnp.sqrt(variance / (1 - BETAS[1] ** step)) + 1e-8)
    return (
        weight - LEARNING_RATE * (direction + (WEIGHT_DECAY if weight.ndim > 1 else 0) * weight),
        mean,
        variance,
    )


def training(logits, weights, examples, batch):
    examples = [jnp.asarray(array) for array in examples]

    def step(state, x, y):
        weights, means, variances, count = state
        key = jax.random.fold_in(jax.random.key(0), count)
        rows = jax.random.randint(key, (batch,), 0, len(y))
        gradients = jax.grad(lambda weights: cross_entropy(logits(weights, x[rows], key), y[rows]).mean())(
            weights
        )
        updated = map(partial(adamw, step=count), weights, gradients, means, variances)
        return (*map(list, zip(*updated, strict=True)), count + 1)

    state = (weights, *([jnp.zeros_like(w) for w in weights] for _ in range(2)), jnp.int32(1))

    def loop(state, x, y):
        return jax.lax.fori_loop(0, LOOP_STEPS, lambda _, state: step(state, x, y), state)

    def call(compiled):
        nonlocal state
        state = compiled(state, *examples)

    # On a GPU, a loop inside the compiled function can save more dispatch than it costs.
    forms = {step: 1, loop: LOOP_STEPS} if jax.default_backend() == "gpu" else {step: 1}
    calls = {partial(call, jax.jit(form, donate_argnums=0)): steps for form, steps in forms.items()}
    return fastest_training(calls, lambda: jax.block_until_ready(state))


def on_device(build):
    def checked(work, device):
        assert jax.default_backend() == {"cpu": "cpu", "cuda": "gpu"}[device]
        return build(work, device)

    return checked


@on_device
def lecture_training(work, device):
    logits = partial(lecture_logits, precision=work.precision)
    return training(logits, lecture_weights(work), work.examples(), work.batch)


@on_device
def small_net_training(work, device):
    def logits(weights, x, key):
        w1, b1, w2, b2 = weights
        return product(jax.nn.relu(product(x, w1) + b1), w2) + b2

    weights = initial(
        (work.inputs, work.hidden), (work.hidden,), (work.hidden, work.classes), (work.classes,)
    )
    return training(logits, weights, work.examples(), work.batch)


@on_device
def scoring(work, device):
    weights = lecture_weights(work)
    loss = jax.jit(lambda weights, x, y: cross_entropy(lecture_logits(weights, x), y).sum())

    def score(contexts, targets):
        return sum(jax.device_get([loss(weights, x, y) for x, y in zip(contexts, targets, strict=True)]))

    return fastest_scoring(score, work, device)


@on_device
def next_words(work, device):
    weights, words, text = lecture_weights(work), work.words(), work.lines()[0]
    numbers = {word: number for number, word in enumerate(words)}
    best = jax.jit(lambda weights, x: jax.lax.top_k(jax.nn.softmax(lecture_logits(weights, x)[0]), 5))

    def call():
        context = np.array([[numbers[word] for word in text.split()[-work.context :]]], np.int32)
        probabilities, found = map(np.asarray, best(weights, context))
        return list(zip([words[i] for i in found], probabilities.tolist(), strict=True))

    return in_bursts(call)
