"""Op calls at sizes that cross the kernels' tiles, blocks, chunks and tasks."""

import numpy as np

from nncore_spec import Mask, RowGradient, Update

ACTIVATIONS = ("linear", "sigmoid", "tanh", "hard-tanh", "relu")
CLOCK = np.array([7, 3])
MASK = Mask(0.3, CLOCK, 5, 11)


class Draw:
    """Seeded arrays. The floats are float32 values in either dtype."""

    def __init__(self, dtype):
        self.random, self.dtype = np.random.default_rng(0), dtype

    def __call__(self, *shape, scale=1.0):
        return np.array(self.random.standard_normal(shape) * scale, np.float32).astype(self.dtype)

    def ids(self, limit, *shape):
        return self.random.integers(0, limit, shape)

    def layer(self, batch, width, classes):
        return self(batch, width), self(classes, width, scale=0.2), self(classes), self.ids(classes, batch)

    def rows(self, entries, table_rows, *row):
        return RowGradient(self.ids(table_rows, entries), self(entries, *row), table_rows)


def products(b, draw, precision="float32"):
    shapes = [(1, 333, 97), (3, 1001, 333), (4, 1, 1), (5, 7, 3), (47, 771, 33), (130, 98, 701), (9, 0, 4)]
    shapes += [(1, 515, 2500), (333, 515, 1), (50, 771, 333)]
    for rows, depth, columns in shapes:
        for flip_a in (False, True):
            for flip_b in (False, True):
                left = draw(depth, rows) if flip_a else draw(rows, depth)
                right = draw(columns, depth) if flip_b else draw(depth, columns)
                yield b.matmul(left, right, flip_a, flip_b, precision)


def sparse_products(b, draw):
    for rows, depth, columns in [(5, 3, 128), (47, 771, 333), (130, 64, 701)]:
        left = draw(rows, depth) * (draw.ids(rows, rows, depth) < np.arange(rows)[:, None] // 2)
        yield b.matmul(left, draw(depth, columns)), b.matmul(left.T.copy(), draw(columns, depth), True, True)
    x, y = draw(259, 133), np.maximum(draw(259, 70) - 1, 0)
    yield b.dense_backward(draw(259, 70), x, draw(133, 70), y, "relu")


def dense_layers(b, draw):
    for activation in ACTIVATIONS:
        for mask in (None, MASK):
            x, weight, y = draw(131, 97), draw(97, 333, scale=0.1), draw(131, 333)
            yield b.dense(x, weight, draw(333), activation, mask)
            yield b.dense_backward(draw(131, 333), x, weight, y, activation, mask)
            yield b.activate(y, activation), b.activate_backward(draw(131, 333), y, activation)


def norms(b, draw):
    for batch, width in [(1, 3), (201, 333)]:
        yield b.layer_norm(draw(batch, width), draw(width), draw(width))
        yield b.layer_norm_backward(draw(batch, width), draw(batch, width), draw(width))


def projections(b, draw, precision="float32"):
    for shape in [
        (1, 33, 1500),
        (4, 1, 1024),
        (37, 97, 100),
        (33, 401, 1153),
        (531, 35, 2500),
        (600, 8, 999),
    ]:
        layer = draw.layer(*shape)
        yield b.project(*layer[:3], precision), b.projection_log_probs(*layer, precision)
        yield b.projection_loss(*layer, 0.0, precision), b.projection_loss(*layer, 0.1, precision)


def sampled_projections(b, draw, precision="float32"):
    for batch, width, classes, count in [(1, 5, 9, 1), (2, 33, 50, 20), (131, 97, 400, 259)]:
        layer, samples = draw.layer(batch, width, classes), draw.ids(classes, count)
        yield b.sampled_projection_loss(*layer, samples, -abs(draw(classes)), 0.1, precision)


def losses(b, draw):
    for batch, classes in [(3, 1), (32, 10), (67, 2051)]:
        logits, targets = draw(batch, classes, scale=5), draw.ids(classes, batch)
        yield b.softmax(logits), b.log_softmax(logits), b.logsumexp(logits)
        yield b.cross_entropy(logits, targets), b.cross_entropy_backward(draw(batch), logits, targets)
        labels = draw.ids(2, batch, classes).astype(logits.dtype)
        yield b.binary_cross_entropy(logits, labels)
        yield b.binary_cross_entropy_backward(draw(batch, classes), logits, labels)
        yield b.top_k(logits.round(), min(classes, 7)), b.top_k(logits.round(), classes)


def embeddings(b, draw):
    table, ids, mixing = draw(50, 97), draw.ids(50, 131, 9), np.maximum(draw(4, 9), 0)
    for mask in (None, MASK):
        yield b.embed(table, ids, None, mask), b.embed_backward(draw(131, 9 * 97), 97, None, mask)
        yield b.embed(table, ids, mixing, mask), b.embed_backward(draw(131, 4 * 97), 97, mixing, mask)


def bags(b, draw):
    for width in (1, 32, 150):
        table, ids, weights = draw(50, width), draw.ids(50, 9000), draw(9000)
        offsets = np.sort(draw.ids(9000, 41))
        yield b.embedding_bag(table, ids, weights, offsets)
        yield b.embedding_bag_backward(draw(40, width), weights, offsets)
        b.scatter_bags(table, ids, weights, offsets, draw(40, width))
        yield table
    for capacity in (0, 2000, 40000):
        yield b.gather_bags(ids, weights, offsets, draw.ids(40, 99), draw(99), capacity)


def optimisers(b, draw):
    steps, rates = np.array(3), np.array([0.1, 0.2])
    for shape in [(5,), (700, 97), (9, 2100), (20000,), (3000, 40)]:
        gradients = [draw(*shape), draw.rows(300, *shape)]
        scale = b.clip_scale(gradients, 2.0)
        yield scale.astype(draw.dtype)
        for gradient in gradients:
            for sparse in (False, True):
                update = Update(draw(*shape), gradient, (draw(*shape), abs(draw(*shape))), 0.1)
                b.adamw_step([update], steps, rates, (0.9, 0.99), 1e-8, scale if sparse else None, sparse)
                yield update.parameter, update.state
            update = Update(draw(*shape), gradient, (draw(*shape),), 0.1)
            b.sgd_step([update], steps, rates, 0.9, scale)
            yield update.parameter, update.state
    for table_rows in (0, 50):
        nothing = RowGradient(draw.ids(1, 0), draw(0, 70), table_rows)
        update = Update(draw(table_rows, 70), nothing, tuple(abs(draw(2, table_rows, 70))), 0.1)
        b.adamw_step([update], steps, rates)
        yield update.parameter, update.state
    padded = draw.ids(700, 131, 9) * (np.arange(9) >= draw.ids(10, 131, 1))
    for width, sparse in [(97, False), (97, True), (1100, True)]:
        update = Update(draw(700, width), draw.rows(99, 700, width), tuple(abs(draw(2, 700, width))), 0.1)
        mixed = padded, np.maximum(draw(4, 9), 0), draw(131, 4 * width)
        b.adamw_mixed_step(update, *mixed, steps, rates, sparse=sparse)
        yield update.parameter, update.state


def arrays(b, draw):
    x, cube = draw(131, 333), draw(5, 7, 9)
    for op in (b.add, b.subtract, b.multiply, b.divide):
        yield op(x, x[::-1].copy()), op(x, 3), op(2.5, x), op(x, draw(333)), op(draw(131, 1), x)
        yield op(cube, draw(7, 1)), op(draw(), draw(1, 1))
    for axis in (None, 0, 1):
        yield b.sum(x, axis), b.sum(cube, axis, keepdims=True)
    yield b.concatenate([x, x[:, :5].copy()], 1), b.concatenate([cube, cube], 0), b.slice(cube, 1, 2, 6)
    yield (
        b.gather(x, draw.ids(131, 20, 9)),
        b.full((3, 70), 1.5, draw.dtype),
        b.densify(draw.rows(500, 20, 333)),
    )


def elementwise(b, draw):
    x, cube = draw(131, 333).round(), draw(5, 7, 9).round()
    pairs = [
        (x, x[::-1].copy()),
        (x, 0),
        (1, x),
        (x, x[0]),
        (x[:, :1].copy(), x[0]),
        (cube, cube[0]),
        (cube, cube[:, :1].copy()),
    ]
    for left, right in pairs:
        is_less = b.less(left, right)
        yield is_less, b.equal(left, right), b.where(is_less, left, right), b.where(is_less, 2, is_less)
    yield b.where(draw.ids(2, 131, 1), x, 0.5), b.where(np.array(0), 1, x), b.cast(b.less(x, 0), draw.dtype)
    yield b.exp(draw(131, 333)), b.log(abs(draw(131, 333))), b.sqrt(abs(x)), b.cast(x * 2**40, "int64")
    yield b.uniform((131, 333), CLOCK, 5, 2**32 - 7).astype(draw.dtype)
    b.accumulate(x, 2)
    b.accumulate(x, x)
    b.accumulate_slice(x, draw(131, 270), 1, 33)
    yield x, b.sum_of_squares(x)


def layouts(b, draw):
    for rows, columns in [(1, 1), (3, 40_001), (40_001, 3), (33, 4), (257, 515), (5000, 17)]:
        x = draw(rows, columns)
        yield b.transpose(x), b.transpose(draw.ids(9, rows, columns)), b.pick(x, draw.ids(columns, rows))
        yield b.slice(x, 1, columns - 1, columns), b.concatenate([x, x], 1), b.sum(x, 0)
    for axis, shapes in enumerate(
        [[(i % 5, 4001) for i in range(19)], [(901, i % 5 * 9) for i in range(19)]]
    ):
        yield b.concatenate([draw(*shape) for shape in shapes], axis)


def batches(b, draw):
    clock, tokens = CLOCK.copy(), draw.ids(6, 999)
    yield b.tick(clock), clock, b.multiply(b.add(tokens, 2**40), 3)
    yield b.shuffled_batch(999, 2100, clock, 4), b.windows(tokens, draw.ids(999, 2100), 7, 0, 9)
    for items, size in [(1, 1), (40, 40), (1000, 77)]:
        shares = np.cumsum(draw.ids(5, items) + (items == 1))
        yield b.systematic_sample(shares * (size << 24) // shares[-1], size, clock, 2)


GROUPS = (
    *(products, sparse_products, dense_layers, norms, projections, sampled_projections, losses),
    *(embeddings, bags, optimisers, arrays, elementwise, layouts, batches),
)


def leaves(value):
    """Copies of all the arrays in nested results."""
    if isinstance(value, np.ndarray | int):
        return [np.array(value)]
    return [leaf for part in value for leaf in leaves(part)]


def assert_close(found, expected, tolerance):
    assert [x.shape for x in found] == [x.shape for x in expected]
    for ours, exact in zip(found, expected, strict=True):
        if exact.dtype == np.int64:
            np.testing.assert_array_equal(ours, exact)
        else:
            size = np.abs(exact).max(initial=0)
            np.testing.assert_allclose(ours, exact, rtol=0, atol=tolerance * size, equal_nan=False)
