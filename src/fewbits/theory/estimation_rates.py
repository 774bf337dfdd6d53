"""Paper B's rates: expected total variation when every device draws i.i.d. events. Logs base 2."""

import math

from fewbits.core.limits import MOST_BITS, whole_number
from fewbits.theory.answers import LARGEST_COUNT, Answer, Status, count


def estimation_rate(categories: int, *, events: int, bits: int, devices: int) -> Answer:
    """The error that the paper's protocols reach. It is never below full data's, nor above 1.

    The regime is "few events" (m < k/2^ℓ), "some events" (up to k) or "many events" (m ≥ k).
    """
    k, m, ell, n = _checked(categories, events, bits, devices)
    if m << ell < k:
        regime, rate = "few events", k / math.sqrt(m * n << ell)
    elif m < k:
        regime, rate = "some events", math.sqrt(k * math.log2(k / m + 1) / (n * ell))
    else:
        regime, rate = "many events", k / math.sqrt(m * n * ell)
    return _error("error reached", "B, Theorems 1.1 and 1.2", rate, k / (m * n), regime, {})


def estimation_lower_bounds(
    categories: int, *, events: int, bits: int, devices: int
) -> dict[str, Answer]:
    """The error that no protocol beats, by theorem: "C.6", "C.7" and "C.10".

    Only those whose `applies` is true are proved for these arguments. C.6 always is.
    """
    k, m, ell, n = _checked(categories, events, bits, devices)
    many = m >= k * math.log2(k)
    crowd = {"devices > (categories / bits)²": n * ell**2 > k**2}
    middle = {
        "categories / 2^bits ≤ events < categories · log categories": k <= m << ell and not many
    }
    bounds = {
        "C.6": (k / math.sqrt(m * n) * 2 ** (-ell / 2), {}),
        "C.7": (k / math.sqrt(m * n * ell), {"events ≥ categories · log categories": many} | crowd),
        "C.10": (math.sqrt(k / (n * ell * math.log2(k))), middle | crowd),
    }
    return {
        name: _error("least error", f"B, Theorem {name}", rate, k / (m * n), None, conditions)
        for name, (rate, conditions) in bounds.items()
    }


def _error(
    quantity: str,
    source: str,
    rate: float,
    full_variance: float,
    regime: str | None,
    conditions: dict[str, bool],
) -> Answer:
    parts = {"few bits": rate, "full data": math.sqrt(full_variance)}
    value = min(1.0, max(parts.values()))
    return Answer(quantity, value, Status.UP_TO_CONSTANTS, source, regime, conditions, parts)


def _checked(categories: int, events: int, bits: int, devices: int) -> tuple[int, int, int, int]:
    return (
        whole_number("categories", categories, 2, LARGEST_COUNT),
        count("events", events),
        whole_number("bits", bits, 1, MOST_BITS),
        count("devices", devices),
    )
