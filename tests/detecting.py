"""Helpers for the tests of detection."""

import numpy as np
from scipy.stats import binom

FAILURE = 1e-4  # the chance that one statistical check fails although the code is right


def tally(spec, rows):
    return spec.tally(spec.encode_batch(np.arange(rows.shape[0]), rows))


def most(trials, rate):
    return binom.isf(FAILURE, trials, rate)


def fewest(trials, rate):
    return binom.ppf(FAILURE, trials, rate)


def direction(rng, size):
    vector = rng.normal(size=size)
    return vector / np.linalg.norm(vector)
