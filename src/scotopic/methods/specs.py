"""The built-in methods' locations and default options, which can be read without torch."""

from typing import NamedTuple


class Spec(NamedTuple):
    """The location of a method's class, and a copy of its constructor's defaults."""

    place: str  # As file:Class, in this package.
    defaults: dict[str, bool | float | str]  # A test compares these with the constructor.


_CRITIC: dict[str, bool | float | str] = {
    "critic_weight": 0.1,
    "balance": True,
    "critic_steps": 1,
    "critic_width": 16,
    "critic_optimizer": "adam",
    "critic_lr": 1e-3,
    "gradient_penalty": 1.0,
}
_ASCENT = {"ascent_share": 1.0, "ascent_start": 0.0}

SPECS = {
    "erm": Spec("erm:ERM", {}),
    "group-balanced": Spec("group_balanced:GroupBalanced", {}),
    "sam": Spec("sam:SAM", {"rho": 0.05, **_ASCENT}),
    "asam": Spec("asam:ASAM", {"rho": 0.5, **_ASCENT}),
    "groupdro": Spec(
        "groupdro:GroupDRO", {"eta": 0.01, "adjustment": 0.0, "adversary": "published"}
    ),
    "irm": Spec("irm:IRM", {"penalty": 100.0, "warm_up": 0.1}),
    "rex": Spec("rex:REx", {"penalty": 10.0, "warm_up": 0.1}),
    "mm-rex": Spec("mm_rex:MMREx", {"reach": 1.2, "warm_up": 0.1}),
    "jtt": Spec("jtt:JTT", {"upweight": 20.0, "first_epochs": 2}),
    "eiil": Spec("eiil:EIIL", {"eta": 0.01, "first_epochs": 2}),
    "sharpdro": Spec(
        "sharpdro:SharpDRO",
        {"rho": 0.05, "eta": 0.01, "adversary": "published", **_ASCENT},
    ),
    "sharpdro-agnostic": Spec(
        "sharpdro_agnostic:SharpDROAgnostic", {"rho": 0.05, "ascent_start": 0.0}
    ),
    "critic": Spec("critic:Critic", _CRITIC),
}
