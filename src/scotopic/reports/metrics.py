"""The names, units and number formats of the tasks' metrics."""

from typing import NamedTuple, TypedDict

from scotopic.runs.results import Estimate, Summary


class Metric(NamedTuple):
    """How a score is named and formatted. Values are multiplied by `factor` for display."""

    key: str  # `metric` in the results.
    name: str
    unit: str
    gap_unit: str  # The unit of a difference between two scores.
    factor: int
    digits: int
    widest: float  # The most by which two scores can differ.

    def number(self, value: float) -> str:
        """Format `value` without its unit, such as "91.3"."""
        return f"{self.factor * value:z.{self.digits}f}"

    def with_unit(self, text: str) -> str:
        """Append the unit to the formatted number `text`, as in "91.3%" or "28.40 dB"."""
        return f"{text}%" if self.unit == "%" else f"{text} {self.unit}".rstrip()

    def text(self, value: float) -> str:
        """Format `value` with its unit, such as "91.3%"."""
        return self.with_unit(self.number(value))

    def interval(self, figure: Estimate) -> str:
        """Format the ends of an estimate's interval without the unit, such as "88.0–93.5"."""
        return f"{self.number(figure['low'])}–{self.number(figure['high'])}"

    @property
    def title(self) -> str:
        """Return the name, capitalised to start a sentence."""
        return self.name[:1].upper() + self.name[1:]

    @property
    def axis(self) -> str:
        """Return a label for a plot's axis, such as "accuracy (%)"."""
        return f"{self.name} ({self.unit})"


ACCURACY = Metric("accuracy", "accuracy", "%", "points", 100, 1, 1)
PSNR = Metric("psnr", "PSNR", "dB", "dB", 1, 2, 100)
METRICS = {metric.key: metric for metric in (ACCURACY, PSNR)}


class NamesMetric(TypedDict):
    """Any results that name their metric: those of a run, an evaluation or a comparison."""

    metric: str


def metric_of(results: NamesMetric | Summary) -> Metric:
    """Return the metric of some results, or of one split's summary."""
    return METRICS[results.get("metric", ACCURACY.key)]
