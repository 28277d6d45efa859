"""Composites that torch has its own code for. Conformance holds that code and the definitions together."""

from collections.abc import Callable, Sequence

import torch
from torch import Tensor
from torch.nn import functional
from torch.optim.adamw import adamw
from torch.optim.sgd import sgd

from nncore_spec import Activation, LayerGradients, Precision, ProjectionLoss, RowGradient, Update
from nncore_spec.composites.layers import LAYER_NORM_EPSILON
from nncore_torch.primitives import TorchPrimitives, in_range

ACTIVATIONS: dict[Activation, Callable[[Tensor], Tensor]] = {
    "linear": torch.clone,
    "sigmoid": torch.sigmoid,
    "tanh": torch.tanh,
    "hard-tanh": functional.hardtanh,
    "relu": torch.relu,
}


def _differentiate(
    function: Callable[..., Tensor], inputs: Sequence[Tensor], gradient: Tensor | None = None
) -> tuple[Tensor, ...]:
    """The function's value, and then the gradient of each input by torch's autograd."""
    with torch.enable_grad():
        leaves = [x.detach().requires_grad_() for x in inputs]
        value = function(*leaves)
        return value.detach(), *(part.contiguous() for part in torch.autograd.grad(value, leaves, gradient))


class TorchBackend(TorchPrimitives):
    name = "torch"

    def activate(self, x: Tensor, activation: Activation) -> Tensor:
        return ACTIVATIONS[activation](x)

    def softmax(self, x: Tensor) -> Tensor:
        return x.softmax(1)

    def log_softmax(self, x: Tensor) -> Tensor:
        return x.log_softmax(1)

    def cross_entropy(self, logits: Tensor, targets: Tensor) -> Tensor:
        return functional.cross_entropy(logits, in_range(targets, logits.shape[1]), reduction="none")

    def cross_entropy_backward(self, gradient: Tensor, logits: Tensor, targets: Tensor) -> Tensor:
        return _differentiate(lambda z: self.cross_entropy(z, targets), [logits], gradient)[1]

    def projection_loss(
        self,
        hidden: Tensor,
        weight: Tensor,
        bias: Tensor,
        targets: Tensor,
        penalty: float = 0.0,
        precision: Precision = "float32",
    ) -> ProjectionLoss:
        def loss(*layer: Tensor) -> Tensor:
            logits = functional.linear(*layer)
            losses = self.cross_entropy(logits, targets)
            return (losses + penalty * logits.logsumexp(1) ** 2 if penalty else losses).mean()

        return ProjectionLoss(*_differentiate(loss, [hidden, weight, bias]))

    def layer_norm(self, x: Tensor, weight: Tensor, bias: Tensor) -> Tensor:
        return functional.layer_norm(x, weight.shape, weight, bias, LAYER_NORM_EPSILON)

    def layer_norm_backward(self, gradient: Tensor, x: Tensor, weight: Tensor) -> LayerGradients:
        return LayerGradients(
            *_differentiate(self.layer_norm, [x, weight, torch.zeros_like(weight)], gradient)[1:]
        )

    def sgd_step(
        self,
        updates: Sequence[Update],
        steps: Tensor,
        rates: Tensor,
        momentum: float = 0.0,
        scale: Tensor | None = None,
    ) -> None:
        if momentum == 0:  # torch then leaves the velocity alone, but the definition still sets it.
            return super().sgd_step(updates, steps, rates, momentum, scale)
        rate = self._rate(steps, rates).item()
        for update in updates:
            sgd(
                [update.parameter],
                [self._scaled_gradient(update, scale)],
                list(update.state),
                weight_decay=update.weight_decay,
                momentum=momentum,
                lr=rate,
                dampening=0,
                nesterov=False,
                maximize=False,
            )
        return None

    def adamw_step(
        self,
        updates: Sequence[Update],
        steps: Tensor,
        rates: Tensor,
        betas: tuple[float, float] = (0.9, 0.999),
        epsilon: float = 1e-8,
        scale: Tensor | None = None,
        sparse: bool = False,
    ) -> None:
        rate, taken = self._rate(steps, rates).item(), steps.item()
        for update in updates:
            tables = [update.parameter, *update.state, self._scaled_gradient(update, scale)]
            rows = (
                update.gradient.rows.unique() if sparse and isinstance(update.gradient, RowGradient) else None
            )
            weights, mean, variance, gradient = tables if rows is None else [table[rows] for table in tables]
            adamw(
                [weights],
                [gradient],
                [mean],
                [variance],
                [],
                [torch.tensor(taken, dtype=torch.float64)],
                amsgrad=False,
                beta1=betas[0],
                beta2=betas[1],
                lr=rate,
                weight_decay=update.weight_decay,
                eps=epsilon,
                maximize=False,
            )
            if rows is not None:
                for table, changed in zip(tables, (weights, mean, variance), strict=False):
                    table[rows] = changed
