"""The length of a shift, from the Gaussian means that would give the scores that were seen."""

from functools import cached_property
from typing import NamedTuple

import numpy as np

from fewbits.core.arrays import Array
from fewbits.core.protocol import Sums
from fewbits.detection import laws
from fewbits.detection.codes import MEANS, Code
from fewbits.detection.layout import Layout
from fewbits.detection.protocol import Evidence
from fewbits.detection.scores import ChiSquare, Moments, times

NO_FLUKE = 30  # so many devices do not all send one sign by chance


class Located(NamedTuple):
    """One group's mean along each direction, in standard deviations."""

    means: Array
    blocks: Array  # of their covariance
    where: Array  # each block's directions
    seen: Array
    saturated: Array


def locate(layout: Layout, code: Code, sums: Sums) -> Located:
    counts, totals = layout.pooled(sums["count"]), layout.pooled(sums["first"])
    # Half a device at zero keeps the inverse finite when all of the others agree.
    scores, load = np.abs(totals) / (counts + 0.5), 0.0
    for _ in range(20):
        curve, squares = code.response(load)
        slopes, reach = code.slopes(curve)
        means = np.interp(scores, curve[:reach], MEANS[:reach])
        noise = squares[0] / slopes[0] ** 2 / np.maximum(counts, 1)
        before, load = load, max(np.mean(means**2 - noise), 0)
        if abs(load - before) < 1e-3 or code.heaviest == np.inf:
            break
    # Near the end of the curve, a slope read at the estimate would make its error seem boundless.
    factors = (counts > 0) / np.maximum((counts + 0.5) * np.interp(means, MEANS, slopes), curve[-1])
    moments = Moments.of(sums)
    blocks, where = layout.joined(times(moments.devices, moments.covariance))
    blocks = blocks + squares[0] * np.eye(blocks.shape[1])  # what the mean took, and never zero
    blocks *= factors[where][:, :, None] * factors[where][:, None, :]
    saturated = (np.abs(totals) + 2 * curve[-1] >= counts * curve[reach - 1]) | (
        load > code.heaviest
    )
    return Located(np.sign(totals) * means, blocks, where, counts > 0, saturated)


def margin(code: Code, furthest: float) -> float:
    """The factor by which a length may be off. A response is less sure the further it is read."""
    return 1 + code.doubt * (1 + 2 * furthest)


class Length(Evidence):
    """The estimated shift's squared length, taken as a moved and scaled noncentral χ².

    That law has the right mean, and higher cumulants that are no smaller than the true ones in
    any direction of shift. It is exact where the errors are alike and independent.
    """

    def __init__(
        self,
        test: ChiSquare,
        size: int,
        layout: Layout,
        code: Code,
        groups: list[Sums],
        names_features: bool,
    ) -> None:
        self.statistic, self.pvalue, self.deviates = test.statistic, test.pvalue, test.deviates
        self.size, self.names_features = size, names_features
        now, *others = (locate(layout, code, sums) for sums in groups)
        self.margin = margin(code, max(np.abs(group.means).max() for group in (now, *others)))
        for other in others:
            same_end = now.saturated & other.saturated & (now.means * other.means > 0)
            self.blind = float(np.mean(same_end & (layout.pooled(groups[1]["count"]) >= NO_FLUKE)))
            now = Located(
                now.means - other.means,
                now.blocks + other.blocks,
                now.where,
                now.seen & other.seen,
                now.saturated | other.saturated,
            )
        seen = now.seen[now.where]
        self.means, self.directions = now.means * now.seen, int(now.seen.sum())
        self.blocks, self.where = now.blocks * seen[:, :, None] * seen[:, None, :], now.where
        self.variances = np.bincount(now.where.ravel(), np.einsum("bii->bi", self.blocks).ravel())
        self.excess = float(self.means @ self.means - self.variances.sum())
        self.shift = (max(self.excess, 0) * size / self.directions) ** 0.5
        self.saturated = float(now.saturated.mean())

    @cached_property
    def _law(self) -> tuple[float, float]:
        """Its scale and its degrees of freedom."""
        variances = np.linalg.eigvalsh(self.blocks)
        return variances.max(), np.sum((variances / variances.max()) ** 2)

    def _tail(self, excess: float, shift: float, side: int) -> float:
        from scipy.special import ndtr

        (scale, freedom), (shares, weights) = self._law, laws.seen_share(self.directions, self.size)
        z = laws.noncentral_z(excess / scale + freedom, freedom, shift**2 * shares / scale)
        return min(float(weights @ ndtr(side * z)), 1.0)

    def as_large(self, shift: float) -> float:
        return self._tail(self.excess, shift * self.margin, -1)

    def as_small(self, shift: float) -> float:
        # A round that is quieter than noise is luck, and must not narrow the interval to nothing.
        return self._tail(max(self.excess, 0), shift / self.margin, 1)

    def by_feature(self, tolerance: float) -> tuple[Array, Array] | None:
        from scipy.special import ndtr

        if not self.names_features:
            return None
        z = self.deviates
        if tolerance:
            z = np.minimum(z, (np.abs(self.means) - tolerance) / np.sqrt(self.variances + 1e-300))
        return self.means, np.minimum(2 * ndtr(-z), 1)
