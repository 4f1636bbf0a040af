"""The options of the built-in training methods. `methods/specs.py` lists those of each method."""

from typing import Annotated, Literal

from pydantic import Field

from scotopic.options.checks import OptionTypes

Radius = Annotated[float, Field(ge=0, description="The radius ρ of the parameters' perturbation.")]
AscentShare = Annotated[
    float,
    Field(
        gt=0,
        le=1,
        description="Compute the perturbation from this share of the batch. 0.2 saves most of "
        "a pass.",
    ),
]
AscentStart = Annotated[
    float,
    Field(
        ge=0,
        lt=1,
        description="Begin to perturb the parameters after this share of the steps. Earlier steps "
        "take one pass instead of two.",
    ),
]
Rate = Annotated[float, Field(ge=0, description="The rate η at which the group weights move.")]
Adversary = Annotated[
    Literal["published", "probe"],
    Field(description="probe judges the groups on fresh noise, or on images that are set aside."),
]
Adjustment = Annotated[
    float,
    Field(
        ge=0,
        description="Favour small groups: treat the loss of a group of n images as higher by "
        "this value divided by √n.",
    ),
]
Penalty = Annotated[float, Field(ge=0, description="The penalty's weight λ after the warm-up.")]
WarmUp = Annotated[
    float,
    Field(ge=0, le=1, description="The share of the steps before the penalty has its weight."),
]
Reach = Annotated[
    float,
    Field(ge=0, description="How far to go from the mean group (0) to the worst (1), or beyond."),
]
Upweight = Annotated[
    float, Field(gt=0, description="How many times each of the first stage's errors counts.")
]
FirstEpochs = Annotated[
    int, Field(ge=1, description="The first stage's epochs, which come on top of --epochs.")
]

CriticWeight = Annotated[float, Field(ge=0, description="The critic's weight w. The paper's is 1.")]
Balance = Annotated[
    bool, Field(description="Hold the critic's gradient at w times the supervised one's norm.")
]
CriticSteps = Annotated[int, Field(ge=1, description="The critic's steps for each of the model's.")]
CriticWidth = Annotated[
    int, Field(ge=1, description="The number of channels in the critic's first layer.")
]
CriticOptimizer = Annotated[
    Literal["adam", "rmsprop", "sgd"], Field(description="The critic's optimizer.")
]
CriticRate = Annotated[float, Field(gt=0, le=1e30, description="The critic's learning rate.")]
GradientPenalty = Annotated[float, Field(ge=0, description="The weight λ of the gradient penalty.")]

METHOD_OPTIONS: OptionTypes = {
    "rho": Radius,
    "ascent_share": AscentShare,
    "ascent_start": AscentStart,
    "eta": Rate,
    "adjustment": Adjustment,
    "adversary": Adversary,
    "penalty": Penalty,
    "warm_up": WarmUp,
    "reach": Reach,
    "upweight": Upweight,
    "first_epochs": FirstEpochs,
    "critic_weight": CriticWeight,
    "balance": Balance,
    "critic_steps": CriticSteps,
    "critic_width": CriticWidth,
    "critic_optimizer": CriticOptimizer,
    "critic_lr": CriticRate,
    "gradient_penalty": GradientPenalty,
}
