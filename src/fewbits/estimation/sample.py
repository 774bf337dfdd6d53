"""`sample`: each device sends a systematic sample of its events, or all of them if they fit."""

from typing import Self

import numpy as np

from fewbits.core.arrays import Array
from fewbits.core.errors import InputError
from fewbits.core.protocol import Stage
from fewbits.device.multiset import encode_multiset
from fewbits.estimation import multisets
from fewbits.estimation.fleet import Fleet, Problem
from fewbits.estimation.moments import ModelFree


class Sample(ModelFree):
    name = "sample"

    draws: int
    exact: int  # a device with up to so many events sends them all

    @classmethod
    def design(cls, problem: Problem) -> Self:
        size, bits = problem.size, problem.bits
        draws, exact = multisets.capacity(size, bits, problem.events)
        if not draws:
            raise InputError(
                f"`sample` needs {(size - 1).bit_length()} bits for one event among {size:,} "
                f"categories, not {bits}: use `window`"
            )
        return cls(size=size, bits=bits, seed=problem.seed, draws=draws, exact=exact)

    @property
    def codes(self) -> int:
        return multisets.code_count(self.size, self.draws, self.exact)

    def stages(self) -> tuple[Stage, ...]:
        return self._with_table(np.empty(0, np.int64), 0)

    def batch_stages(self) -> tuple[Stage, ...]:
        table = multisets.tables(self.size, self.draws, self.exact).multisets
        return self._with_table(table.ravel(), table.shape[1])

    def _with_table(self, table: Array, span: int) -> tuple[Stage, ...]:
        constants = (self.size, self.bits, self.draws, self.exact, table, span)
        return (Stage(encode_multiset, constants, 1, multisets.limbs_for(self.codes)),)

    def valid(self, tags: Array, payloads: Array) -> Array:
        return multisets.below(payloads, self.codes)

    def decode(self, tags: Array, payloads: Array, weights: Array, tables: Array) -> None:
        multisets.decode(self.bits, self.draws, self.exact, payloads, weights, tables[0])

    def noise(self, fleet: Fleet) -> Array:
        taken = np.where(fleet.events <= self.exact, fleet.events, self.draws)[fleet.device]
        rest = fleet.count * taken % fleet.events[fleet.device] / fleet.events[fleet.device]
        return fleet.by_category(rest * (1 - rest) / taken**2)
