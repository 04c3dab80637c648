"""Finds how each quantity grows with the batch B and the length S.

A quantity is taken to be linear in B and quadratic in S, which six probes determine. A seventh, at
a length that is no round number, shows whether the model pads S to a multiple, and how well the
formulas hold.
"""

from __future__ import annotations

from collections import Counter, defaultdict
from dataclasses import dataclass
from fractions import Fraction
from functools import cache
from math import log

from shardsim.tracing.recorder import Recorder
from shardsim.tracing.rows import Quantity, Site

Point = tuple[int, int]  # The batch and the length, which is 0 if the model has none.
MULTIPLES = (1, 16, 32, 64, 128, 256, 512)
WORST_FIT = 0.1  # Beyond this error at the seventh probe, a plain power of B and S stands in.


@dataclass(frozen=True)
class Formula:
    terms: tuple[Fraction, ...]  # The factors of 1, B, S, BS, SS and BSS.
    multiple: int = 1  # S is first rounded up to it.

    def at(self, point: Point) -> Fraction:
        batch, length = point[0], -(-point[1] // self.multiple) * self.multiple
        products = (c * batch ** (i % 2) * length ** (i // 2) for i, c in enumerate(self.terms))
        return sum(products, Fraction())

    def through(self, point: Point, value: int) -> Formula:
        """The same growth, scaled to give `value` at `point`."""
        factor = value / self.at(point)
        return Formula(tuple(c * factor for c in self.terms), self.multiple)

    def __str__(self) -> str:
        words = [str(c) if c.denominator == 1 else repr(float(c)) for c in self.terms]
        while len(words) > 1 and words[-1] == "0":
            words.pop()
        return " ".join([str(self.multiple), *words])


def power(of_batch: int, of_length: int) -> Formula:
    return Formula(tuple(Fraction(i == of_batch + 2 * of_length) for i in range(6)))


def interpolate(xs: list[int], ys: list[Fraction]) -> list[Fraction]:
    """The polynomial through one or three points, lowest power first."""
    if len(xs) == 1:
        return [ys[0], Fraction(), Fraction()]
    first, second = ((ys[i + 1] - ys[i]) / (xs[i + 1] - xs[i]) for i in (0, 1))
    square = (second - first) / (xs[2] - xs[0])
    slope = first - square * (xs[0] + xs[1])
    return [ys[0] - slope * xs[0] - square * xs[0] ** 2, slope, square]


@cache
def fit(points: tuple[Point, ...], values: tuple[Fraction, ...]) -> Formula:
    """The last point checks the others, which are batches of 2 and 3 at each length."""
    known = dict(zip(points, values, strict=True))
    lengths = sorted({length for _, length in points[:-1]})
    two, three = (interpolate(lengths, [known[b, s] for s in lengths]) for b in (2, 3))
    terms = tuple(c for a, b in zip(two, three, strict=True) for c in (3 * a - 2 * b, b - a))
    formula = min(
        (Formula(terms, multiple) for multiple in MULTIPLES if lengths[0] % multiple == 0),
        key=lambda candidate: abs(candidate.at(points[-1]) - values[-1]),
    )
    keeps_growing = next((c > 0 for c in reversed(terms) if c), True)
    if keeps_growing and abs(formula.at(points[-1]) - values[-1]) <= WORST_FIT * values[-1]:
        return formula

    def exponent(low: Point, high: Point, axis: int, most: int) -> int:
        if not (known[low] and known[high] and high[axis]):
            return 0
        return min(max(round(log(known[high] / known[low], high[axis] / low[axis])), 0), most)

    top = (2, lengths[-1])
    return power(exponent(top, (3, lengths[-1]), 0, 1), exponent((2, lengths[0]), top, 1, 2))


class Measurements:
    """One probe's quantities, by block and site."""

    def __init__(self, recorder: Recorder) -> None:
        self.values: defaultdict[tuple[int, Site], list[int]] = defaultdict(list)
        self.passes: dict[int, int] = {}  # How often each quantity's site was passed before it.
        self.quantities = recorder.quantities
        for quantity in self.quantities:
            earlier = self.values[quantity.block, quantity.site]
            self.passes[id(quantity)] = len(earlier)
            earlier.append(quantity.value)
        self.most_held = self._most_held(recorder)

    @staticmethod
    def _most_held(recorder: Recorder) -> Counter[tuple[int, Site]]:
        """The most bytes that were alive at once, of all that each site allocated."""
        sizes: dict[int, Quantity] = {}
        saved: dict[int, int] = {}
        holders: Counter[int] = Counter()
        held: Counter[tuple[int, Site]] = Counter()
        most: Counter[tuple[int, Site]] = Counter()
        for event in recorder.events:
            for storage, size in event.made:
                sizes[storage], holders[storage] = size, 1
                key = size.block, size.site
                held[key] += size.value
                most[key] = max(most[key], held[key])
            if event.kind == "save":
                saved[event.number] = event.reads[0]
                holders[event.reads[0]] += 1
            elif event.kind in ("free", "release"):
                storage = event.number if event.kind == "free" else saved[event.number]
                holders[storage] -= 1
                if not holders[storage] and storage in sizes:
                    held[sizes[storage].block, sizes[storage].site] -= sizes[storage].value
        return most

    def over_loop(self, key: tuple[int, Site], how: str) -> Fraction:
        values = self.values[key]
        if how == "held":
            return Fraction(self.most_held[key])
        return Fraction(sum(values), len(values) if how == "mean" else 1)


class Scaling:
    def __init__(self, probes: dict[Point, Measurements], twins: dict[int, int]) -> None:
        self.probes, self.twins = probes, twins
        self.points = tuple(probes)
        self.approximate = False

    def formula(self, quantity: Quantity, found: Measurements, point: Point) -> Formula:
        """For a quantity that the probe at `point` has `found`."""
        if not quantity.value:
            return Formula((Fraction(),))
        growth = self._growth(quantity, found, point)
        return (growth if growth.at(point) > 0 else power(0, 0)).through(point, quantity.value)

    def _growth(self, quantity: Quantity, found: Measurements, point: Point) -> Formula:
        key = self.twins.get(quantity.block, quantity.block), quantity.site
        counts = {len(probe.values.get(key, ())) for probe in self.probes.values()}
        if 0 in counts:  # Only some sizes take this code.
            self.approximate |= point[0] > 1 and quantity.over_loop == "held"
            length = point[1]
            of_length = sum(length and quantity.value % length**n == 0 for n in (1, 2))
            return power(int(quantity.value % point[0] == 0), of_length)
        if counts == {len(found.values[quantity.block, quantity.site])}:
            index = found.passes[id(quantity)]
            values = tuple(Fraction(probe.values[key][index]) for probe in self.probes.values())
        else:
            values = tuple(p.over_loop(key, quantity.over_loop) for p in self.probes.values())
        growth = fit(self.points, values)
        if quantity.over_loop == "held":
            self.approximate |= len(counts) > 1 or growth.at(self.points[-1]) != values[-1]
        return growth
