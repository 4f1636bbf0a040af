"""The types of what the `results.json` of an adversarial regularization study holds."""

from typing import TypedDict

from scotopic.options.checks import Options


class Curves(TypedDict):
    """A value for each epoch."""

    risk: list[float]  # The mean squared error on the training images.
    first: list[float]  # The spectral norm of the first layer's gradient.
    last: list[float]  # The same for the last layer.


class ArmOutcome(TypedDict):
    """One way of training a network. Each list has an entry for each seed.

    An entry is None if that seed diverged or never reached the target risk, or if the measure does
    not apply.
    """

    rate: float  # The learning rate.
    diverged: list[bool]
    epochs: list[int]  # The number that were run.
    best_risk: list[float | None]
    gap: list[float | None]  # The test error minus the training error.
    risk_gap: list[float | None]  # The test risk minus the training risk.
    test_error: list[float | None]
    capacity: list[float | None]  # This and the next are for two-layer networks.
    rademacher: list[float | None]
    curves: Curves  # Of the first seed.
    epochs_to_converge: list[int | None]  # Until the risk falls to `enough`.
    seconds_to_converge: list[float | None]
    epochs_to_match: list[int | None]  # Until the risk falls to the supervised arm's lowest.
    seconds_to_match: list[float | None]
    first_gradient: list[float | None]  # The mean of the curve over the last tenth of the epochs.
    last_gradient: list[float | None]


class NetworkOutcome(TypedDict):
    """The results of training one network in each of the study's ways (its arms)."""

    network: str
    width: int
    enough: float  # The risk that counts as converged.
    paper_epochs: list[int] | None  # Without the critic and with it; None for two-layer networks.
    arms: dict[str, ArmOutcome]


class StudyRow(NetworkOutcome):
    set: str  # The data set's name.
    images: int  # The number of training images.


class RegularizationResults(TypedDict):
    format: int
    study: str
    scale: str
    seeds: list[int]
    epochs: int  # The most that a trial may run.
    critic: Options
    rows: list[StudyRow]
