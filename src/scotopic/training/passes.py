"""The forward and backward passes over one batch, with accumulation and distributed training.

Every pass differentiates Σ cᵢ·vᵢ, where vᵢ are the per-example values and cᵢ = ∂risk/∂vᵢ is
computed on the global batch. By the chain rule that is the gradient of the risk. Since it is a sum,
it can be accumulated over micro-batches and ranks, however nonlinear the risk is.
"""

import math
from collections.abc import Callable, Iterator, Sequence
from contextlib import ExitStack, contextmanager
from dataclasses import replace
from itertools import pairwise
from operator import itemgetter

import torch
from torch import Tensor, nn

from scotopic.data.batch import Batch, to_device
from scotopic.errors import InputError
from scotopic.methods.base import Method, Pass, Values
from scotopic.methods.gradient import Gradient
from scotopic.methods.losses import Loss
from scotopic.training.distributed.ranks import Ranks
from scotopic.training.snapshot import preserve_buffers_and_random_state, preserved

Risk = Callable[[Values], Tensor]


class BatchPasses:
    """The forward and backward passes that a training method can run on one step's batch.

    It implements the protocol `scotopic.methods.base.Passes`. With a `shift` ε, a pass runs at the
    parameters θ + ε, and then restores θ.
    """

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
        """Split `batch` into at most `accumulate` micro-batches.

        `scale` is the float16 loss scale. It multiplies the losses only for the backward passes,
        and is divided out of the gradients.
        """
        self._model, self._parameters, self._scale = model, list(parameters), scale
        self._method, self._loss, self._batch, self._ranks = method, loss, batch, ranks
        count = min(accumulate, len(batch))
        edges = [len(batch) * part // count for part in range(count + 1)]
        self._parts = [slice(start, end) for start, end in pairwise(edges)]
        self.groups = torch.zeros(ranks.total, dtype=torch.long, device=batch.targets.device)
        if batch.groups is not None:
            self.groups = ranks.join(batch.groups)
        self.done: list[Pass] = []
        # The outputs of each micro-batch, from the first pass without a shift.
        self._outputs: list[Tensor] = []
        self._shifted = False
        # Whether each parameter has received a gradient in any backward pass on this rank.
        self.reached = [False] * len(parameters)
        self.required: list[tuple[Tensor, Callable[[], Exception]]] = []

    @property
    def parameters(self) -> Gradient:
        """Return the trainable parameters θ, detached."""
        return Gradient([parameter.detach() for parameter in self._parameters])

    def mean_loss(self, shift: Gradient | None = None) -> Pass:
        """Compute the gradient of the batch's mean loss, at the parameters plus `shift`."""
        precise = torch.promote_types(self._parameters[0].dtype, torch.float32)
        ones = torch.ones_like(self.groups, dtype=precise)
        return self.weighted_loss(ones / len(ones), shift)

    def weighted_loss(self, weights: Tensor, shift: Gradient | None = None) -> Pass:
        """Compute the gradient of Σ wᵢ·lossᵢ for constant `weights`, at θ plus `shift`."""
        with self._begin_pass(shift):
            return self._finish(self._join(self._accumulate({"loss": weights.detach()})))

    def risk(self, risk: Risk, shift: Gradient | None = None) -> Pass:
        """Compute the gradient of `risk`, a scalar function of the per-example values.

        With several micro-batches this needs an extra forward pass, to get all values first.
        """
        with self._begin_pass(shift):
            if len(self._parts) == 1:
                values = self._values(self._parts[0])
                joined = self._join([values])
                self._backward(values, _coefficients(risk, joined), self._parts[0])
            else:
                with self._dry_run():
                    joined = self._join([self._values(rows) for rows in self._parts])
                self._accumulate(_coefficients(risk, joined))
            # Both branches make the same collective calls, because ranks with batches of unequal
            # size may take different branches.
            return self._finish(joined)

    def sampled_gradient(self, share: float) -> Gradient:
        """Compute the mean loss's gradient on an evenly spaced fraction `share` of the batch."""
        if share == 1:
            return self.mean_loss().gradient
        # The positions refer to the global batch, so that the sample does not depend on the number
        # of ranks or on accumulation.
        total, device = self._ranks.total, self._batch.targets.device
        count = min(total, max(2, round(share * total)))
        positions = torch.arange(count) * total // count - self._ranks.start
        local_rows = positions[(positions >= 0) & (positions < len(self._batch))]
        max_rows = max(part.stop - part.start for part in self._parts)
        with self._begin_pass(None), preserved(self._model.buffers):
            for rows in (
                local_rows.tensor_split(math.ceil(len(local_rows) / max_rows))
                if len(local_rows)
                else ()
            ):
                part = replace(self._batch, ids=None).map(itemgetter(to_device(rows, device)))
                losses = self._losses(self._forward(part)[0], part)
                self._backpropagate([losses.sum() / count] if losses.requires_grad else [])
            return self._summed_gradient()

    def mean_of(self, loss: Loss) -> Pass:
        """Compute the gradient of the batch's mean of `loss`, in place of the usual loss."""
        usual, self._loss = self._loss, loss
        try:
            return self.mean_loss()
        finally:
            self._loss = usual

    def outputs(self) -> tuple[Tensor, Batch]:
        """Return this rank's model outputs, without gradients, and its batch."""
        if self._outputs:
            return torch.cat(self._outputs), self._batch
        with self._dry_run():
            parts = [self._forward(self._batch.map(itemgetter(rows)))[0] for rows in self._parts]
        return torch.cat(parts), self._batch

    def add_up(self, tensors: Sequence[Tensor]) -> None:
        """Replace each tensor with its sum over the ranks, in place."""
        self._ranks.add_up(tensors)

    def require(self, holds: Tensor, error: Callable[[], Exception]) -> None:
        """Raise `error()` unless the boolean tensor `holds` is true.

        On a GPU the check is deferred to the end of the step, to avoid waiting for the device.
        """
        if not holds.is_cpu:
            self.required.append((holds, error))
        elif not holds:
            raise error()

    @contextmanager
    def _begin_pass(self, shift: Gradient | None) -> Iterator[None]:
        """Clear the gradients, and run the block with the parameters moved by `shift`.

        Only the first pass of a step may update buffers such as BatchNorm's statistics.
        """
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
    def _dry_run(self) -> Iterator[None]:
        """Run the block without gradients, and restore the buffers and random state afterwards."""
        with (
            torch.no_grad(),
            preserve_buffers_and_random_state(self._model, self._parameters[0].device),
        ):
            yield

    def _forward(self, part: Batch) -> Sequence[Tensor]:
        """Run the model on the micro-batch `part`, and return a list of its outputs.

        The list has a tensor for each version of the images in `part.views`, which is usually one.
        """
        # Inside the caller's autocast, cached casts would be those of other parameter values.
        torch.clear_autocast_cache()
        try:
            outputs = self._model(torch.cat(part.views) if len(part.views) > 1 else part.views[0])
        finally:
            torch.clear_autocast_cache()
        return outputs.chunk(len(part.views)) if len(part.views) > 1 else [outputs]

    def _values(self, rows: slice) -> Values:
        """Run the examples `rows` forward, and return their losses and the method's own values."""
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
        """Return each example's loss [N] in the micro-batch `part`, times any weight it has."""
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
        """Concatenate the per-example values of all micro-batches and all ranks, detached."""
        return {
            name: self._ranks.join(torch.cat([part[name].detach() for part in parts]))
            for name in parts[0]
        }

    def _accumulate(self, coefficients: Values) -> list[Values]:
        """Run each micro-batch forward and backward, and return its per-example values.

        `coefficients` holds the weight of each value of the global batch in the gradient.
        """
        parts = []
        for rows in self._parts:
            parts.append(self._values(rows))
            self._backward(parts[-1], coefficients, rows)
        return parts

    def _backward(self, values: Values, coefficients: Values, rows: slice) -> None:
        """Backpropagate the sum of coefficient·value over the examples `rows` of this rank."""
        terms = [
            (coefficient[self._ranks.start :][rows] * values[name]).sum()
            for name, coefficient in coefficients.items()
            if values[name].requires_grad
        ]
        self._backpropagate(terms)

    def _backpropagate(self, terms: Sequence[Tensor]) -> None:
        """Backpropagate the scalar `terms`, multiplied by the loss scale."""
        torch.autograd.backward(terms if self._scale == 1 else [t * self._scale for t in terms])

    def _finish(self, values: Values) -> Pass:
        """Record the finished pass with its gradient and per-example `values`, and return it."""
        self.done.append(Pass(self._summed_gradient(), values))
        return self.done[-1]

    def _summed_gradient(self) -> Gradient:
        """Return the parameters' gradients, summed over the ranks and divided by the loss scale."""
        tensors = [torch.zeros_like(p) if p.grad is None else p.grad for p in self._parameters]
        for index, parameter in enumerate(self._parameters):
            self.reached[index] |= parameter.grad is not None
        self._ranks.add_up(tensors)
        if self._scale != 1:
            torch._foreach_div_(tensors, self._scale)
        return Gradient(tensors)


def _coefficients(risk: Risk, values: Values) -> Values:
    """Return the derivative of `risk` with respect to each of the `values` that it depends on."""
    leaves = {name: value.clone().requires_grad_() for name, value in values.items()}
    slopes = torch.autograd.grad(risk(leaves), list(leaves.values()), allow_unused=True)
    return {name: slope for name, slope in zip(leaves, slopes, strict=True) if slope is not None}
