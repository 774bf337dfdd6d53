"""Are k categories equally likely? One bit a device: whether its two events are the same.

    python examples/collision_test.py

This is footnote 5 of Acharya, Canonne and Tyagi, "Distributed Signal Detection under Communication
Constraints" (COLT 2020), the counterpart of `norm` for categories. Two independent events collide
with chance Σp². That is 1/k if the categories are uniform, and at least (1 + 4ε²)/k if they are ε
away in total variation, so about k/ε⁴ devices tell the two apart, with no shared seed.

It assumes that all devices draw from one distribution. Devices with tastes of their own collide
more often, even when the fleet as a whole is uniform.
"""

import numpy as np
from scipy.special import bdtrc


def collision_pvalue(bits, categories):
    """The exact chance of so many collisions or more, if the categories are uniform."""
    return float(bdtrc(np.count_nonzero(bits) - 1, len(bits), 1 / categories))


def fleet_bits(shares, devices, rng):
    first, second = rng.choice(len(shares), (2, devices), p=shares)
    return first == second


def tilted(categories, distance):
    """Shares at that total variation from uniform, with as few collisions as that allows."""
    return (1 + 2 * distance * (-1) ** np.arange(categories)) / categories


if __name__ == "__main__":
    rng, categories, devices = np.random.default_rng(0), 100, 50_000
    for distance in (0, 0.1, 0.25):
        bits = fleet_bits(tilted(categories, distance), devices, rng)
        pvalue = collision_pvalue(bits, categories)
        print(f"{distance:.2f} from uniform: {bits.sum()} collisions, p = {pvalue:.2g}")
