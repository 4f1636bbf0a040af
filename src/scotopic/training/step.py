"""One training step of any method."""

import copy
from dataclasses import replace
from typing import Any, TypedDict

import torch
from torch import Tensor, nn
from torch.nn.parallel import DistributedDataParallel

from scotopic.data.batch import Batch, to_device
from scotopic.devices.precision import LossScale, LossScaleState, in_precision
from scotopic.errors import DivergenceError, InputError
from scotopic.methods.base import Method
from scotopic.methods.gradient import Gradient
from scotopic.methods.losses import Loss, cross_entropy
from scotopic.options.checks import validate_option
from scotopic.options.train import COMMON_OPTIONS, FLOAT32, Precision
from scotopic.runs.files import FORMAT, check_format
from scotopic.training.distributed.ranks import Ranks, broadcast_from_first_rank
from scotopic.training.passes import BatchPasses
from scotopic.training.snapshot import Snapshot

_MOST_SKIPS_IN_A_ROW = 10


class StepState(TypedDict):
    """The state of a `Step`, as `Step.state_dict` returns it."""

    format: int
    method: dict[str, Any]  # The method's own state dict.
    skipped: int
    skipped_in_a_row: int
    scale: LossScaleState


class Step:
    """A training step that replaces `zero_grad`, `backward` and `optimizer.step` in a loop.

        step = scotopic.Step(model, optimizer, scotopic.methods.SharpDRO(groups=6))
        for images, labels, groups in loader:
            step(images, labels, groups)

    A step that meets infinity or NaN changes nothing, and is counted in `skipped`. Ten in a row
    raise `TrainingError`.

    Args:
        model: Any module. With `DistributedDataParallel`, the ranks' batches count as one.
        optimizer: Any optimizer that needs no closure. Its `step` is called once.
        method: One of `scotopic.methods`.
        loss: A function of outputs and targets that returns one loss per example, [N]. Any
            further dimensions are averaged. The default is cross-entropy.
        accumulate: Run each batch in this many parts. Without BatchNorm the update is the same.
        clip: Shorten the method's gradient to this norm if it is longer. It may be set again
            between steps, as `step.clip`.
        precision: Run the model under autocast, in `bfloat16` or `float16`. The latter scales the
            loss, and skips a step whenever that scale has to come down.
    """

    def __init__(
        self,
        model: nn.Module,
        optimizer: torch.optim.Optimizer,
        method: Method,
        *,
        loss: Loss = cross_entropy,
        accumulate: int = 1,
        clip: float | None = None,
        precision: Precision = FLOAT32,
    ) -> None:
        if not isinstance(method, Method):
            raise InputError(
                f"method must be an instance such as scotopic.methods.SAM(), not {method!r}."
            )
        self._process_group: Any = None
        if isinstance(model, DistributedDataParallel):
            # The wrapper would average after every backward; a step sums once for each pass.
            model, self._process_group = model.module, model.process_group
        if any(isinstance(module, DistributedDataParallel) for module in model.modules()):
            raise InputError(
                "DistributedDataParallel must be the outermost wrapper, or the ranks would not "
                "share their groups' losses. Compile the model first, and wrap it then."
            )
        precision = validate_option("precision", COMMON_OPTIONS["precision"], precision)
        self._model, self._scale = in_precision(model, precision), LossScale(precision)
        self._optimizer, self._loss = optimizer, loss
        self._accumulate = validate_option("accumulate", COMMON_OPTIONS["accumulate"], accumulate)
        self.clip = validate_option("clip", COMMON_OPTIONS["clip"], clip)
        first = self._trainable()[0]
        self.method = method.to(first.device, torch.promote_types(first.dtype, torch.float32))
        self.skipped = 0
        self._skipped_in_a_row = 0
        if self._process_group is not None:
            self._share_with(self._process_group)

    def __call__(self, images: Tensor, labels: Tensor, groups: Tensor | None = None) -> Tensor:
        """Train on `images` [N, ...], and return their mean loss before the update, detached.

        `groups` [N] gives each image's group, numbered from 0. Methods that need no groups ignore
        it. If the method's `ascent_share` is under 1, the loss is measured at the perturbed
        weights, where the only pass over the whole batch runs.
        """
        return self._train(Batch((images,), labels, groups))

    def state_dict(self) -> StepState:
        """Return the state that the model and the optimizer lack, such as the group weights."""
        return {
            "format": FORMAT,
            "method": self.method.state_dict(),
            "skipped": self.skipped,
            "skipped_in_a_row": self._skipped_in_a_row,
            "scale": self._scale.state_dict(),
        }

    def load_state_dict(self, state: StepState) -> None:
        """Restore the state that `state_dict` returned."""
        check_format(state.get("format"), "The step's state")
        self.method.load_state_dict(state["method"])
        self.skipped, self._skipped_in_a_row = state["skipped"], state["skipped_in_a_row"]
        self._scale.load_state_dict(state["scale"])

    def _share_with(self, group: Any) -> None:
        """Make later steps synchronise with the processes in `group`.

        The method's parameters and buffers are copied from the first rank, because each rank has
        built its own method, and a critic in it starts from random weights.
        """
        self._process_group = group
        broadcast_from_first_rank([*self.method.parameters(), *self.method.buffers()], group)

    def _train(self, batch: Batch) -> Tensor:
        """Take one training step on `batch`, and return its mean loss.

        The package's own training loop calls this directly.
        """
        parameters = self._trainable()
        batch, device = self._checked(batch), parameters[0].device
        ranks = Ranks(self._process_group, batch, device)
        if batch.ids is None:
            batch = replace(batch, ids=torch.arange(len(batch)) + ranks.start)
        passes = BatchPasses(
            self._model,
            parameters,
            self.method,
            self._loss,
            batch,
            self._accumulate,
            ranks,
            self._scale.value,
        )
        self._require_known_groups(passes)
        gradient = self._gradient_or_roll_back(passes, ranks)
        self._optimizer.zero_grad()
        if gradient is None:
            self._count_skip()
        else:
            self._skipped_in_a_row = 0
            self._scale.after_finite_step()
            if self.clip is not None:
                gradient = gradient * (self.clip / gradient.norm()).clamp(max=1)
            for parameter, tensor, used in zip(
                parameters, gradient.tensors, passes.reached, strict=True
            ):
                # An unused parameter must not decay, just as in an ordinary loop.
                parameter.grad = tensor if used else None
            self._optimizer.step()
        return passes.done[0].values["loss"].mean()

    def _gradient_or_roll_back(self, passes: BatchPasses, ranks: Ranks) -> Gradient | None:
        """Return the method's gradient, or None if it or a loss is infinite or NaN.

        In that case, and on any error, the model's buffers and the method's state are restored.
        """
        buffers = Snapshot(self._model.buffers)
        method_state = copy.deepcopy(self.method.state_dict())
        finite = False
        try:
            with torch.enable_grad():
                gradient = self.method.gradient(passes)
            finite = _is_finite_on_all_ranks(gradient, passes, ranks)
        finally:
            if not finite:
                buffers.restore()
                self.method.load_state_dict(method_state)
        return gradient if finite else None

    def _require_known_groups(self, passes: BatchPasses) -> None:
        """Make the step fail with InputError if a group number is outside the method's range."""
        if not self.method.needs_groups:
            return
        name, count, groups = type(self.method).__name__, self.method.groups, passes.groups
        # An index that is out of range would crash a GPU.
        passes.groups = groups.clamp(0, count - 1)
        passes.require(
            (passes.groups == groups).all(),
            lambda: InputError(
                f"The batch has groups from {groups.min()} to {groups.max()}, but {name} was made "
                f"with groups={count}. Number the groups from 0 to {count - 1}, or pass a "
                "larger groups= to the method."
            ),
        )

    def _count_skip(self) -> None:
        """Count a skipped step and lower the loss scale. Raise DivergenceError after ten in a row.

        A skip that a float16 loss scale above 1 may have caused does not count towards the ten.
        """
        self.skipped += 1
        self._skipped_in_a_row += not self._scale.back_off()
        if self._skipped_in_a_row >= _MOST_SKIPS_IN_A_ROW:
            raise DivergenceError(
                f"The loss or its gradient was infinite or NaN in {self._skipped_in_a_row} steps "
                f"in a row. {self.method.remedy}, and check the inputs for NaN."
            )

    def _trainable(self) -> list[Tensor]:
        """Return the optimizer's parameters that require gradients, or raise if there are none."""
        groups = self._optimizer.param_groups
        parameters = [
            parameter
            for group in groups
            for parameter in group["params"]
            if parameter.requires_grad
        ]
        if not parameters:
            raise InputError(
                "Every parameter of the optimizer is frozen, so there is nothing to train. "
                "Call requires_grad_() on the layers that should learn."
            )
        return parameters

    def _checked(self, batch: Batch) -> Batch:
        """Validate the batch's labels and groups, and drop the groups if the method needs none."""
        if not len(batch) or len(batch.targets) != len(batch):
            raise InputError(
                f"The batch has {len(batch)} images and {len(batch.targets)} labels. "
                "Give at least one image, and one label for each."
            )
        if not self.method.needs_groups:
            return replace(batch, groups=None)
        name = type(self.method).__name__
        if batch.groups is None:
            raise InputError(
                f"{name} needs each example's group. Call step(images, labels, groups), "
                "or use SharpDROAgnostic, which needs none."
            )
        groups = torch.as_tensor(batch.groups)
        if groups.shape != (len(batch),) or groups.is_floating_point():
            raise InputError(
                f"groups must be {len(batch)} integers, one for each image, "
                f"not {groups.dtype} {list(groups.shape)}."
            )
        return replace(batch, groups=to_device(groups.long(), batch.targets.device))


def _is_finite_on_all_ranks(gradient: Gradient, passes: BatchPasses, ranks: Ranks) -> bool:
    """Return whether all losses and gradients of this step are finite, on every rank.

    It also raises the errors that `passes.require` has deferred, and InputError if no parameter
    received a gradient. This is the only point in a step at which the host waits for the device.
    """
    total = gradient.norm()
    for finished_pass in passes.done:
        total = total + finished_pass.values["loss"].sum()
        if finished_pass.gradient is not gradient:
            total = total + finished_pass.gradient.norm()
    flags = torch.stack([~total.isfinite(), *(~holds for holds, _ in passes.required)]).int()
    if ranks.several:
        flags = torch.cat([flags, to_device(torch.tensor(passes.reached).int(), flags.device)])
        ranks.add_up([flags])
    overflowed, *rest = map(bool, flags.tolist())
    for failed, (_, error) in zip(rest, passes.required, strict=False):
        if failed:
            raise error()
    passes.reached = rest[len(passes.required) :] or passes.reached
    if not any(passes.reached):
        raise InputError(
            "The loss depends on none of the optimizer's parameters. Check that the optimizer "
            "was made from this model, and that the loss is not detached."
        )
    return not overflowed
