"""The line of variance against mean from which gain and read noise are estimated."""

from collections.abc import Mapping
from typing import Any

import numpy as np
from markupsafe import Markup

from scotopic.reports.figures import as_svg, new_figure

_POINTS, _LINE = "#0b6aa2", "#c8570a"


def noise_line(estimate: Mapping[str, Any]) -> Markup:
    """The figure for `NoiseEstimate.to_dict()`; where there is no estimate, the reason as text."""
    if estimate["problem"] is not None:
        return Markup("<p>{}</p>").format(estimate["problem"])
    gain, black, read_noise = estimate["gain"], estimate["black_level"], estimate["read_noise"]
    means, variances = np.array(estimate["means"]), np.array(estimate["variances"])
    label = f"gain {gain:.3g}"
    if read_noise is not None:
        label += f", read noise {read_noise:.3g} e⁻"

    figure, (plain, logarithmic) = new_figure(2)
    ends = np.array([min(black, means.min()), means.max()])
    plain.plot(means, variances, "o", markersize=4, color=_POINTS, label="measured")
    plain.plot(ends, gain * ends + estimate["intercept"], color=_LINE, label=label)
    plain.set(xlabel="mean (linear, white = 1)", ylabel="variance", ylim=(0, None))
    figure.legend(loc="outside upper center", ncols=2, frameon=False)

    # Read noise is a floor under the darkest points, which only logarithmic axes can show.
    lit = means - black > min(gain, means.max() - black) / 10
    electrons = (means[lit] - black) / gain
    logarithmic.loglog(electrons, variances[lit] / gain**2, "o", markersize=4, color=_POINTS)
    if lit.any():
        curve = np.geomspace(electrons.min(), electrons.max())
        floor = (gain * black + estimate["intercept"]) / gain**2
        logarithmic.plot(curve, curve + floor, color=_LINE)
        logarithmic.plot(curve, curve, ":", color="#888888", label="photon noise alone")
        logarithmic.legend(loc="lower right", frameon=False)
    logarithmic.set(xlabel="mean (electrons)", ylabel="variance (electrons²)")
    return as_svg(figure, "The variance of the noise against the mean, and the fitted line")
