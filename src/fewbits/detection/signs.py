"""`signs`: each cohort sends the signs of its own block of features.

Acharya, Canonne and Tyagi, "Distributed Signal Detection under Communication Constraints",
COLT 2020, Theorem 13.
"""

from typing import Self

from fewbits.detection.calibration import Problem
from fewbits.detection.codes import Levels
from fewbits.detection.layout import Layout, widest
from fewbits.detection.projected import Projected


class Signs(Projected):
    name = "signs"
    names_features = True

    @classmethod
    def design(cls, problem: Problem) -> Self:
        def one_bit_each(width: int, bits: int, unit: float) -> Levels:
            return Levels.design(width, width, unit)

        return cls.build(problem, _layout(problem), False, one_bit_each)

    @classmethod
    def cost(cls, problem: Problem) -> float:
        return _layout(problem).cost(problem, Levels.efficiency(1))


def _layout(problem: Problem) -> Layout:
    return Layout.covering(problem.size, min(problem.bits, widest(problem)))
