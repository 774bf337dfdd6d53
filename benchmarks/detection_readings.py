"""False alarms and power on real readings, beside Hotelling's test on the readings in full.

    python benchmarks/detection_readings.py FOLDER [TRIALS]

FOLDER holds .csv.gz files of numeric columns and a column `group`. Each trial resamples a baseline
of 2,000 rows, a reference round of 3,000, and three more rounds of 3,000: one as it is, one moved
by 0.05 of the features' standard deviations in a random direction, and one in which 5% of the
devices are replaced by rows of a single group.
"""

import sys
from pathlib import Path

import numpy as np
import polars as pl
from scipy import stats

import fewbits as fb

DEVICES, SHIFT, REPLACED = 3000, 0.05, 150
BUDGETS = (1, 8, 16, 88)


def hotelling(now, before):
    covariance = (np.cov(now.T) + np.cov(before.T)) / 2
    scale = np.sqrt(np.diag(covariance)).clip(1e-12)
    gap, correlation = (
        (now.mean(axis=0) - before.mean(axis=0)) / scale,
        covariance / np.outer(scale, scale),
    )
    rank, freedom = np.linalg.matrix_rank(correlation), 2 * len(now) - 2
    squared = len(now) / 2 * gap @ np.linalg.pinv(correlation) @ gap
    return stats.f.sf(squared * (freedom - rank + 1) / (freedom * rank), rank, freedom - rank + 1)


def trial(rows, groups, seed):
    """P-values: a row for each budget and then Hotelling's, and a column for each round."""
    rng = np.random.default_rng(seed)
    baseline, before, same = (rng.choice(rows, n) for n in (2000, DEVICES, DEVICES))
    along = rng.standard_normal(rows.shape[1])
    moved = same + SHIFT * rows.std(axis=0) * along / np.linalg.norm(along)
    mixed = np.r_[rng.choice(groups[seed % len(groups)], REPLACED), same[REPLACED:]]
    for bits in BUDGETS:
        spec = fb.detector(rows.shape[1], bits=bits, baseline=baseline, seed=seed)
        reference, *rounds = (
            spec.tally(spec.encode_batch(range(DEVICES), r)) for r in (before, same, moved, mixed)
        )
        yield [now.test(reference).pvalue for now in rounds]
    yield [hotelling(now, before) for now in (same, moved, mixed)]


if __name__ == "__main__":
    trials = int(sys.argv[2]) if sys.argv[2:] else 400
    budgets = " | ".join(f"{bits} bit{'s' * (bits > 1)}" for bits in BUDGETS)
    print(f"| Set | Round | {budgets} | Hotelling |\n|---|---" + "|---:" * 5 + "|")
    for path in sorted(Path(sys.argv[1]).glob("*.csv.gz")):
        table = pl.read_csv(path, infer_schema_length=None)
        groups = [
            part.to_numpy().astype(float) for part in table.partition_by("group", include_key=False)
        ]
        rows = np.concatenate(groups)
        rates = np.mean(
            [np.less(list(trial(rows, groups, seed)), 0.05) for seed in range(trials)], 0
        )
        name = f"{path.name.split('.')[0]}, d = {rows.shape[1]}"
        for label, column in zip(("no shift", "moved", "mixed"), rates.T, strict=True):
            print(
                f"| {name} | {label} |",
                " | ".join(f"{rate:.3f}" for rate in column),
                "|",
                flush=True,
            )
            name = ""
