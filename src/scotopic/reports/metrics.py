"""How each task's score is written."""

from typing import NamedTuple, TypedDict

from scotopic.runs.results import Estimate, Summary


class Metric(NamedTuple):
    key: str  # `metric` in the results.
    name: str
    unit: str
    gap_unit: str  # Of a difference.
    factor: int
    digits: int
    widest: float  # The most by which two scores can differ.

    def number(self, value: float) -> str:
        return f"{self.factor * value:z.{self.digits}f}"

    def with_unit(self, text: str) -> str:
        return f"{text}%" if self.unit == "%" else f"{text} {self.unit}".rstrip()

    def text(self, value: float) -> str:
        return self.with_unit(self.number(value))

    def interval(self, figure: Estimate) -> str:
        return f"{self.number(figure['low'])}–{self.number(figure['high'])}"

    @property
    def title(self) -> str:
        """The name at the start of a sentence."""
        return self.name[:1].upper() + self.name[1:]

    @property
    def axis(self) -> str:
        return f"{self.name} ({self.unit})"


ACCURACY = Metric("accuracy", "accuracy", "%", "points", 100, 1, 1)
PSNR = Metric("psnr", "PSNR", "dB", "dB", 1, 2, 100)
METRICS = {metric.key: metric for metric in (ACCURACY, PSNR)}


class NamesMetric(TypedDict):
    """The results of a run, of an evaluation or of a comparison."""

    metric: str


def metric_of(results: NamesMetric | Summary) -> Metric:
    """Return the metric of some results, or of one split's summary."""
    return METRICS[results.get("metric", ACCURACY.key)]
