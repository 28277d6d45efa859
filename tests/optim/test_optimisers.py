import numpy as np
import pytest

from nncore import SettingError, Tensor, nn, optim

pytestmark = pytest.mark.usefixtures("on_numpy")


def descend(optimiser, loss, steps):
    for _ in range(steps):
        loss().backward()
        optimiser.step()


def test_momentum_adds_up_earlier_gradients():
    w = Tensor([0.0], requires_grad=True)
    descend(optim.SGD([w], 1.0, momentum=0.5), w.sum, 3)
    assert w.item() == -(1 + 1.5 + 1.75)


def test_the_last_rate_of_a_schedule_holds():
    w = Tensor([0.0], requires_grad=True)
    descend(optim.SGD([w], [4.0, 2.0, 1.0]), w.sum, 5)
    assert w.item() == -9


def test_clipping_uses_the_joint_norm():
    a, b = (Tensor([0.0], requires_grad=True) for _ in range(2))
    descend(optim.SGD([a, b], 1.0, clip=1.0), lambda: 3 * a + 4 * b, 1)
    assert (a.item(), b.item()) == pytest.approx((-0.6, -0.8))


def test_weight_decay_spares_vectors():
    matrix, vector = Tensor([[1.0]], requires_grad=True), Tensor([1.0], requires_grad=True)
    descend(optim.AdamW([matrix, vector], 0.5, weight_decay=1.0), lambda: (matrix + vector) * 0, 1)
    assert (matrix.item(), vector.item()) == (0.5, 1.0)


@pytest.mark.parametrize(("sparse", "untouched"), [(True, 1.0), (False, 0.9)])
def test_sparse_adamw_skips_unused_rows(sparse, untouched):
    table = Tensor(np.ones((2, 1)), requires_grad=True)
    descend(optim.AdamW([table], 0.1, weight_decay=1.0, sparse=sparse), lambda: table.rows([0, 0]).sum(), 1)
    assert table.numpy().ravel() == pytest.approx([0.8, untouched])


def test_a_cosine_schedule_is_half_way_down_at_its_middle():
    rates = optim.schedule(2.0, 110, "cosine", warmup=10)
    assert (len(rates), rates[0], rates[10], rates[60]) == pytest.approx((110, 0.2, 2, 1))


def test_a_step_before_backward_is_an_error():
    with pytest.raises(SettingError, match="backward"):
        optim.AdamW([Tensor([1.0], requires_grad=True)]).step()


@pytest.mark.parametrize("uses", [1, 2], ids=["bag gradient", "row gradient"])
def test_a_plain_table_follows_its_own_rate_on_the_shared_schedule(uses, on_numpy):
    bag, bias = nn.EmbeddingBag(4, 2, deviation=0), Tensor([0.0], requires_grad=True)
    plain = optim.Group([bag.table], optim.PlainSGD(), rate_factor=20, clipped=False)
    optimiser = optim.Optimiser(
        [optim.Group([bias], optim.Adam(), weight_decay=0.5), plain], [0.2, 0.1], 0.01
    )
    for _ in range(3):
        sum(
            bag([1, 3, 1, 2], [0.5, 1, 0.25, 9], [0, 2, 3]).sum() + bias.sum() for _ in range(uses)
        ).backward()
        optimiser.step()
    expected = -(4 + 2 + 2) * uses * np.array([0, 0.75, 0, 1])
    np.testing.assert_allclose(bag.table.numpy(), np.column_stack([expected, expected]))


@pytest.mark.parametrize(
    ("kind", "option"),
    [
        (optim.SGD, {"clip": 0}),
        (optim.SGD, {"momentum": 1}),
        (optim.AdamW, {"weight_decay": -1}),
        (optim.AdamW, {"betas": (0.9, -0.1)}),
    ],
)
def test_options_out_of_range_are_refused(kind, option):
    with pytest.raises(SettingError, match=next(iter(option)).removesuffix("s")):
        kind([Tensor([1.0], requires_grad=True)], 0.1, **option)


def test_the_learning_rate_can_be_read_and_set():
    w = Tensor([0.0], requires_grad=True)
    optimiser = optim.SGD([w], [4.0, 2.0])
    descend(optimiser, w.sum, 1)
    optimiser.learning_rate /= 4
    descend(optimiser, w.sum, 2)
    assert w.item() == -5


@pytest.mark.parametrize(
    "parameters", [lambda w: [w * 0.1], lambda w: w, lambda _: nn.FeedForward([1, 1], "relu")]
)
def test_what_could_never_get_a_gradient_is_refused(parameters):
    with pytest.raises(SettingError, match="source tensors"):
        optim.SGD(parameters(Tensor([1, 2], requires_grad=True)), 0.1)


def test_only_a_constant_schedule_may_be_endless():
    assert optim.schedule(1.0, 10**12, "constant").tolist() == [1]
    with pytest.raises(SettingError, match="too many"):
        optim.schedule(1.0, 10**12)


@pytest.mark.parametrize(("decay", "clip"), [(0, None), (0.5, None), (0.5, 1.0)])
@pytest.mark.parametrize("rule", [optim.PlainSGD(), optim.Nesterov(0.8)], ids=["plain", "nesterov"])
def test_a_rule_follows_its_formula(rule, decay, clip):
    rates, momentum = [0.1, 0.3, 0.2], getattr(rule, "momentum", 0)
    expected, velocity = np.array([[1.0, 2], [3, 4], [5, 6]]), 0
    table = Tensor(expected, requires_grad=True)
    optimiser = optim.Optimiser(
        [optim.Group([table], rule, rate_factor=0.5, weight_decay=decay)], rates, clip
    )
    descend(optimiser, lambda: (table.rows([0, 2, 0]) ** 2).sum(), 4)
    for rate in (*rates, rates[-1]):
        gradient = expected * [[4], [0], [2]]
        gradient = gradient * min(1, (clip or np.inf) / np.linalg.norm(gradient)) + decay * expected
        velocity = momentum * velocity + gradient
        expected = expected - 0.5 * rate * (momentum * velocity + gradient)
    np.testing.assert_allclose(table.numpy(), expected, rtol=1e-5)


def test_a_group_may_mix_dtypes_and_hold_a_scalar():
    single, double = Tensor(1.0, requires_grad=True), Tensor([1.0], requires_grad=True, dtype="float64")
    optimiser = optim.Optimiser([optim.Group([single, double], optim.PlainSGD())], 0.25)
    (single * 1).backward()
    descend(optimiser, double.sum, 1)
    assert (single.item(), double.item()) == (0.75, 0.75)


def test_an_unclipped_group_is_left_out_of_the_joint_norm():
    a, b = (Tensor([0.0], requires_grad=True) for _ in range(2))
    groups = [optim.Group([a], optim.Momentum()), optim.Group([b], optim.Momentum(), clipped=False)]
    descend(optim.Optimiser(groups, 1.0, clip=1.0), lambda: 3 * a + 4 * b, 1)
    assert (a.item(), b.item()) == pytest.approx((-1, -4))


@pytest.mark.parametrize(
    ("groups", "message"),
    [
        (
            lambda w: [optim.Group([w], optim.Adam()), optim.Group([w], optim.PlainSGD())],
            "more than one group",
        ),
        (lambda w: [w], "list of optim.Group"),
        (lambda w: [optim.Group([w], optim.Adam)], "an update rule"),
        (lambda w: [optim.Group([w], optim.Adam(), rate_factor=-1)], "rate_factor"),
        (lambda _: [optim.Group([], optim.Adam())], "no parameters"),
    ],
)
def test_bad_groups_are_refused(groups, message):
    with pytest.raises(SettingError, match=message):
        optim.Optimiser(groups(Tensor([1.0], requires_grad=True)), 0.1)


@pytest.mark.parametrize("is_tied", [False, True])
@pytest.mark.parametrize("rule", [optim.Adam(), optim.Adam(sparse=True), optim.PlainSGD(), optim.Muon()])
def test_a_table_read_with_mixing_moves_as_if_its_rows_were_mixed_by_hand(rule, is_tied, on_numpy):
    mixing, ids, tables = np.array([[0, 1, 0], [0.25, 0.5, 1]], np.float32), np.array([[3, 1, 3]]), []
    for is_fused in False, True:
        layer = nn.Embedding(6, 2, seed=0)
        optimiser = optim.Optimiser([optim.Group([layer.table], rule, weight_decay=0.5)], 0.1)
        for _ in range(3):
            slots = layer(ids, mixing) if is_fused else Tensor(mixing) @ layer.table.rows(ids[0])
            loss = ((slots - 1) ** 2).sum()
            (loss + layer.table.rows([1, 5]).sum() if is_tied else loss).backward()
            optimiser.step()
        tables.append(layer.table.numpy())
    np.testing.assert_allclose(*tables, atol=1e-5)


@pytest.mark.parametrize("rows", [4, 9], ids=["fewer rows than entries", "more"])
def test_adam_sums_the_entries_of_bags_whatever_the_size_of_the_table(rows):
    """Adam's first step is the rate times the gradient's sign. The last entry is in no bag."""
    bag = nn.EmbeddingBag(rows, 2, deviation=0)
    optimiser = optim.AdamW([bag.table], 0.5, weight_decay=0)
    bag([1, 3, 1, 3, 0, 2], [1, -2, -3, 5, 1, 9], [0, 2, 5]).sum().backward()
    optimiser.step()
    np.testing.assert_allclose(bag.table.numpy()[:, 0], [-0.5, 0.5, 0, -0.5, *[0] * (rows - 4)], rtol=1e-6)
