import numpy as np
import torch

from scotopic.data import deferred


def test_a_compiler_sees_through_the_deferred_name():
    compiled = torch.compile(lambda x: deferred.torch.neg(x), fullgraph=True, backend="eager")
    assert compiled(torch.ones(2)).tolist() == [-1, -1]


def test_only_a_tensor_is_one():
    assert deferred.is_torch(torch.ones(2), "Tensor")
    assert not deferred.is_torch(np.ones(2), "Tensor")
