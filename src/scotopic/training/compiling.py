"""`torch.compile`, timed apart from training, and given up where it does not work."""

import logging
import time
from collections.abc import Callable
from functools import partial

import torch
from torch import Tensor, nn

from scotopic.training.snapshot import traceless

log = logging.getLogger(__name__)


class Compiled(nn.Module):
    """Each new form of input first gets a trial pass, forward and backward, that leaves no trace.

    So whatever the compiler raises, it raises there, and `seconds` holds all of its time.
    """

    def __init__(self, model: nn.Module) -> None:
        super().__init__()
        self.model, self.seconds, self.works = model, 0.0, True
        self._tried: set[tuple[torch.Size, bool]] = set()
        self._run: Callable[[Tensor], Tensor] = model.__call__  # Not a second submodule.

    def forward(self, images: Tensor) -> Tensor:
        form = images.shape, torch.is_grad_enabled()
        if self.works and form not in self._tried:
            started = time.perf_counter()
            self._try(images)
            self._tried.add(form)
            self.seconds += time.perf_counter() - started
        return self._run(images)

    def _try(self, images: Tensor) -> None:
        try:
            if not self._tried:
                # Static shapes: with dynamic ones, the kernel would depend on what came before.
                self._run = partial(torch.compile(self.model, dynamic=False))
            with traceless(self.model, images.device):
                if (outputs := self._run(images)).requires_grad:
                    trained = [one for one in self.model.parameters() if one.requires_grad]
                    torch.autograd.grad(outputs.sum(), trained, allow_unused=True)
        except Exception as error:  # Compilers and their absence show in many ways.
            reason = f"{type(error).__name__}: {error}".splitlines()[0]
            log.info("The model cannot be compiled, so it runs as it is. %s", reason)
            self._run, self.works = self.model.__call__, False
