"""Run a model with `torch.compile`, timing the compilation and falling back if it fails."""

import logging
import time
from collections.abc import Callable
from functools import partial

import torch
from torch import Tensor, nn

from scotopic.training.snapshot import preserve_buffers_and_random_state

log = logging.getLogger(__name__)


class Compiled(nn.Module):
    """A wrapper that runs a compiled model, or the original model if compilation fails.

    Each new input shape or gradient mode first gets a trial forward and backward pass, which
    changes no state. So any compiler error is caught there, and `seconds` holds all of the
    compilation time.
    """

    def __init__(self, model: nn.Module) -> None:
        super().__init__()
        self.model, self.seconds, self.works = model, 0.0, True
        self._tried: set[tuple[torch.Size, bool]] = set()
        # Storing the bound method avoids registering the model as a second submodule.
        self._run: Callable[[Tensor], Tensor] = model.__call__

    def forward(self, images: Tensor) -> Tensor:
        """Run the model on `images`, compiling it first if their shape or gradient mode is new."""
        signature = images.shape, torch.is_grad_enabled()
        if self.works and signature not in self._tried:
            started = time.perf_counter()
            self._trial_pass(images)
            self._tried.add(signature)
            self.seconds += time.perf_counter() - started
        return self._run(images)

    def _trial_pass(self, images: Tensor) -> None:
        """Compile the model for `images` in a trial pass. On any error, stop using the compiler."""
        try:
            if not self._tried:
                # Static shapes: with dynamic ones, the kernel would depend on what came before.
                self._run = partial(torch.compile(self.model, dynamic=False))
            with preserve_buffers_and_random_state(self.model, images.device):
                if (outputs := self._run(images)).requires_grad:
                    trained = [
                        parameter
                        for parameter in self.model.parameters()
                        if parameter.requires_grad
                    ]
                    torch.autograd.grad(outputs.sum(), trained, allow_unused=True)
        except Exception as error:  # A missing or failing compiler raises many kinds of error.
            reason = f"{type(error).__name__}: {error}".splitlines()[0]
            log.info("The model cannot be compiled, so it runs as it is. %s", reason)
            self._run, self.works = self.model.__call__, False
