"""How well suggested thresholds do on real daily series: `python -m benchmarks.suggestions`.

Each trial learns on 60 days, two of them turned into incidents, and judges the next 30. A real day outside the
thresholds is a false alarm, even a blizzard. A fault is a real day times one of FAULTS.
"""

import random
import statistics
import sys
from dataclasses import dataclass

from benchmarks import daily_series
from ondatra_tui.advice.bounds import suggest_bounds

LEARN, JUDGE = 60, 30
STRIDE = 5  # no multiple of a week, so trials start on every weekday
FAULTS = (0.5, 0.75, 1.33, 2)
INCIDENTS = {"gross": (0.1, 3), "subtle": FAULTS}
MOST_FALSE_ALARMS, LEAST_CAUGHT = 0.01, 0.62


@dataclass(frozen=True)
class Score:
    false_alarms: float
    caught: float

    def __str__(self):
        return f"{self.false_alarms:.2%} / {self.caught:.1%}"


def mean_and_stddev(values):
    mean, spread = statistics.fmean(values), 3 * statistics.stdev(values)
    return mean - spread, mean + spread


def percentiles(values):
    low, *_, high = statistics.quantiles(values, n=10, method="inclusive")
    middle = statistics.median(values)
    return middle - 3.5 * (middle - low), middle + 3.5 * (high - middle)


METHODS = {"Suggested": suggest_bounds, "Mean ± 3 stddev": mean_and_stddev, "Percentile fence": percentiles}


def trials(series, factors):
    rng = random.Random(0)
    for start in range(0, len(series) - LEARN - JUDGE + 1, STRIDE):
        past = series[start : start + LEARN]
        for day, factor in zip(rng.sample(range(LEARN), 2), rng.sample(factors, 2), strict=True):
            past[day] *= factor
        yield past, series[start + LEARN : start + LEARN + JUDGE]


def score(method, series, factors):
    alarms, catches = [], []
    for past, future in trials(series, factors):
        low, high = map(float, method(past))
        alarms += [not low <= value <= high for value in future]
        catches += [not low <= value * fault <= high for value in future for fault in FAULTS]
    return Score(statistics.fmean(alarms), statistics.fmean(catches))


def average(scores):
    """Every series weighs the same, however long it is."""
    return Score(statistics.fmean(s.false_alarms for s in scores), statistics.fmean(s.caught for s in scores))


def score_all(many, factors):
    return [[score(method, series, factors) for series in many] for method in METHODS.values()]


def print_row(name, scores):
    print("|", " | ".join([name, str(len(scores[0])), *(str(average(column)) for column in scores)]), "|")


def report(db, title, groups):
    """Print a Markdown table, and return the suggestions' overall score for each kind of incident."""
    print(f"\n| {title} | Series | {' | '.join(METHODS)} |\n|---|---|{'---|' * len(METHODS)}")
    everything = []
    for group in groups:
        many = daily_series.load(db, group)
        print_row(group.name, score_all(many, INCIDENTS["gross"]))
        everything += many
    totals = {kind: score_all(everything, factors) for kind, factors in INCIDENTS.items()}
    for kind, scores in totals.items():
        print_row(f"**Overall, {kind} incidents**", scores)
    return [average(suggested) for suggested, *_ in totals.values()]


def main():
    db = daily_series.connect()
    print("False alarms / faults caught")
    totals = report(db, "Flights", daily_series.FLIGHTS)
    report(db, "Held out", daily_series.HELD_OUT)
    met = all(total.false_alarms <= MOST_FALSE_ALARMS and total.caught >= LEAST_CAUGHT for total in totals)
    bar = f"at most {MOST_FALSE_ALARMS:.0%} false alarms, at least {LEAST_CAUGHT:.0%} caught"
    print(f"\nThe bar on flights ({bar}) is {'met' if met else 'missed'}.")
    return 0 if met else 1


if __name__ == "__main__":
    sys.exit(main())
