"""The training methods, for `scotopic.Step`. Each file holds one method's mathematics.

`Method`, `Passes`, `Gradient` and `group_means` are for writing one of your own.
They are imported on first use, so that `specs.py` can be read without torch.
"""

from typing import TYPE_CHECKING

if TYPE_CHECKING:
    from scotopic.methods.asam import ASAM
    from scotopic.methods.base import Method, Passes
    from scotopic.methods.critic import Critic
    from scotopic.methods.erm import ERM
    from scotopic.methods.gradient import Gradient
    from scotopic.methods.groupdro import GroupDRO
    from scotopic.methods.groups import group_means
    from scotopic.methods.irm import IRM
    from scotopic.methods.mm_rex import MMREx
    from scotopic.methods.rex import REx
    from scotopic.methods.sam import SAM
    from scotopic.methods.sharpdro import SharpDRO
    from scotopic.methods.sharpdro_agnostic import SharpDROAgnostic
else:
    import lazy_loader

    __getattr__, __dir__, _ = lazy_loader.attach(
        __name__,
        submod_attrs={
            "asam": ["ASAM"],
            "base": ["Method", "Passes"],
            "critic": ["Critic"],
            "erm": ["ERM"],
            "gradient": ["Gradient"],
            "groupdro": ["GroupDRO"],
            "groups": ["group_means"],
            "irm": ["IRM"],
            "mm_rex": ["MMREx"],
            "rex": ["REx"],
            "sam": ["SAM"],
            "sharpdro": ["SharpDRO"],
            "sharpdro_agnostic": ["SharpDROAgnostic"],
        },
    )

__all__ = [
    "ASAM",
    "ERM",
    "IRM",
    "SAM",
    "Critic",
    "Gradient",
    "GroupDRO",
    "MMREx",
    "Method",
    "Passes",
    "REx",
    "SharpDRO",
    "SharpDROAgnostic",
    "group_means",
]
