"""Forward and backward passes over one batch: accumulated, summed over ranks, perhaps perturbed.

Every pass descends Σ cᵢ·vᵢ, with vᵢ the per-example values and cᵢ = ∂risk/∂vᵢ taken on the global
batch. By the chain rule that is the risk's own gradient, and being a sum, it can be gathered
part by part and rank by rank however nonlinear the risk is.
"""

import math
from collections.abc import Callable, Iterator, Sequence
from contextlib import ExitStack, contextmanager
from dataclasses import replace
from itertools import pairwise
from operator import itemgetter

import torch
from torch import Tensor, nn

from scotopic.data.batch import Batch, moved
from scotopic.errors import InputError
from scotopic.methods.base import Method, Pass, Values
from scotopic.methods.gradient import Gradient
from scotopic.methods.losses import Loss
from scotopic.training.distributed.ranks import Ranks
from scotopic.training.snapshot import preserved, traceless

Risk = Callable[[Values], Tensor]


class BatchPasses:
    """What a method is handed for one step. `scotopic.methods.base.Passes` describes it."""

    def __init__(
        self,
        model: nn.Module,
        parameters: Sequence[Tensor],
        method: Method,
        loss: Loss,
        batch: Batch,
        accumulate: int,
        ranks: Ranks,
        scale: float = 1,
    ) -> None:
        """Losses are multiplied by `scale` for the backward passes alone."""
        self._model, self._parameters, self._scale = model, list(parameters), scale
        self._method, self._loss, self._batch, self._ranks = method, loss, batch, ranks
        count = min(accumulate, len(batch))
        edges = [len(batch) * part // count for part in range(count + 1)]
        self._parts = [slice(start, end) for start, end in pairwise(edges)]
        self.groups = torch.zeros(ranks.total, dtype=torch.long, device=batch.targets.device)
        if batch.groups is not None:
            self.groups = ranks.join(batch.groups)
        self.done: list[Pass] = []
        self._outputs: list[Tensor] = []  # Of each part, from the first pass at θ.
        self._shifted = False
        self.reached = [False] * len(parameters)  # By any backward pass of this rank.
        self.required: list[tuple[Tensor, Callable[[], Exception]]] = []

    @property
    def parameters(self) -> Gradient:
        return Gradient([parameter.detach() for parameter in self._parameters])

    def mean_loss(self, shift: Gradient | None = None) -> Pass:
        precise = torch.promote_types(self._parameters[0].dtype, torch.float32)
        ones = torch.ones_like(self.groups, dtype=precise)
        return self.weighted_loss(ones / len(ones), shift)

    def weighted_loss(self, weights: Tensor, shift: Gradient | None = None) -> Pass:
        with self._at(shift):
            return self._finish(self._join(self._accumulate({"loss": weights.detach()})))

    def risk(self, risk: Risk, shift: Gradient | None = None) -> Pass:
        with self._at(shift):
            if len(self._parts) == 1:
                values = self._values(self._parts[0])
                joined = self._join([values])
                self._backward(values, _coefficients(risk, joined), self._parts[0])
            else:
                with self._rehearsal():
                    joined = self._join([self._values(rows) for rows in self._parts])
                self._accumulate(_coefficients(risk, joined))
            # Both branches exchange the same, as ranks with unequal batches may part ways here.
            return self._finish(joined)

    def sampled_gradient(self, share: float) -> Gradient:
        if share == 1:
            return self.mean_loss().gradient
        # Places in the global batch, so that the choice does not depend on ranks or accumulation.
        total, device = self._ranks.total, self._batch.targets.device
        count = min(total, max(2, round(share * total)))
        places = torch.arange(count) * total // count - self._ranks.start
        own = places[(places >= 0) & (places < len(self._batch))]
        most = max(part.stop - part.start for part in self._parts)
        with self._at(None), preserved(self._model.buffers):
            for rows in own.tensor_split(math.ceil(len(own) / most)) if len(own) else ():
                part = replace(self._batch, ids=None).map(itemgetter(moved(rows, device)))
                losses = self._losses(self._forward(part)[0], part)
                self._descend([losses.sum() / count] if losses.requires_grad else [])
            return self._summed()

    def mean_of(self, loss: Loss) -> Pass:
        usual, self._loss = self._loss, loss
        try:
            return self.mean_loss()
        finally:
            self._loss = usual

    def outputs(self) -> tuple[Tensor, Batch]:
        if self._outputs:
            return torch.cat(self._outputs), self._batch
        with self._rehearsal():
            parts = [self._forward(self._batch.map(itemgetter(rows)))[0] for rows in self._parts]
        return torch.cat(parts), self._batch

    def add_up(self, tensors: Sequence[Tensor]) -> None:
        self._ranks.add_up(tensors)

    def require(self, holds: Tensor, error: Callable[[], Exception]) -> None:
        if not holds.is_cpu:
            self.required.append((holds, error))
        elif not holds:
            raise error()

    @contextmanager
    def _at(self, shift: Gradient | None) -> Iterator[None]:
        """Begin a pass, at θ + shift. Only a step's first pass may move BatchNorm's buffers."""
        for parameter in self._parameters:
            parameter.grad = None
        self._shifted = shift is not None
        with ExitStack() as stack:
            if self.done:
                stack.enter_context(preserved(self._model.buffers))
            if shift is not None:
                stack.enter_context(preserved(lambda: self._parameters))
                with torch.no_grad():
                    torch._foreach_add_(self._parameters, list(shift.tensors))
            yield

    @contextmanager
    def _rehearsal(self) -> Iterator[None]:
        with torch.no_grad(), traceless(self._model, self._parameters[0].device):
            yield

    def _forward(self, part: Batch) -> Sequence[Tensor]:
        # Inside the caller's autocast, cached casts would be those of other parameter values.
        torch.clear_autocast_cache()
        try:
            outputs = self._model(torch.cat(part.views) if len(part.views) > 1 else part.views[0])
        finally:
            torch.clear_autocast_cache()
        return outputs.chunk(len(part.views)) if len(part.views) > 1 else [outputs]

    def _values(self, rows: slice) -> Values:
        part = self._batch.map(itemgetter(rows))
        outputs = self._forward(part)
        if (
            not self._shifted
            and len(self._outputs) < len(self._parts)
            and torch.is_tensor(outputs[0])
        ):
            self._outputs.append(outputs[0].detach())
        return {"loss": self._losses(outputs[0], part), **self._method.measure(outputs, part)}

    def _losses(self, outputs: Tensor, part: Batch) -> Tensor:
        losses = self._loss(outputs, part.targets)
        if losses.shape[:1] != (len(part),):
            raise InputError(
                f"The loss must return one value for each example, [{len(part)}], not "
                f"{list(losses.shape)}. Give it reduction='none'."
            )
        losses = losses.to(torch.promote_types(losses.dtype, torch.float32))
        losses = losses.reshape(len(part), -1).mean(1)
        return losses if part.weights is None else losses * part.weights

    def _join(self, parts: Sequence[Values]) -> Values:
        return {
            name: self._ranks.join(torch.cat([part[name].detach() for part in parts]))
            for name in parts[0]
        }

    def _accumulate(self, coefficients: Values) -> list[Values]:
        parts = []
        for rows in self._parts:
            parts.append(self._values(rows))
            self._backward(parts[-1], coefficients, rows)
        return parts

    def _backward(self, values: Values, coefficients: Values, rows: slice) -> None:
        terms = [
            (coefficient[self._ranks.start :][rows] * values[name]).sum()
            for name, coefficient in coefficients.items()
            if values[name].requires_grad
        ]
        self._descend(terms)

    def _descend(self, terms: Sequence[Tensor]) -> None:
        torch.autograd.backward(terms if self._scale == 1 else [t * self._scale for t in terms])

    def _finish(self, values: Values) -> Pass:
        self.done.append(Pass(self._summed(), values))
        return self.done[-1]

    def _summed(self) -> Gradient:
        tensors = [torch.zeros_like(p) if p.grad is None else p.grad for p in self._parameters]
        for index, parameter in enumerate(self._parameters):
            self.reached[index] |= parameter.grad is not None
        self._ranks.add_up(tensors)
        if self._scale != 1:
            torch._foreach_div_(tensors, self._scale)
        return Gradient(tensors)


def _coefficients(risk: Risk, values: Values) -> Values:
    """∂risk/∂value for each of the values on which the risk depends."""
    leaves = {name: value.clone().requires_grad_() for name, value in values.items()}
    slopes = torch.autograd.grad(risk(leaves), list(leaves.values()), allow_unused=True)
    return {name: slope for name, slope in zip(leaves, slopes, strict=True) if slope is not None}
