"""What anchors cost: at most 1.8 times as long as the same pass without them."""

from functools import partial

import oeuvre_fast as of
from benchmarks.common import sized, sparse_data
from benchmarks.races import Race
from benchmarks.races.defaults import WIDTHS, whole
from benchmarks.races.training import data

MODELS = {
    "`OGD` with `Oeuvre`": (lambda: of.OGD(loss="logistic"), of.Oeuvre),
    "the default model": (lambda: of.Standardised(of.OGD(loss="logistic")), of.BlendedOeuvre),
}
SPARSE = lambda: of.FTRL(loss="logistic"), of.BlendedOeuvre


def _jobs(parts, X, y):
    learner, estimator = parts
    return tuple(whole(lambda a=anchored: (learner(), estimator(anchored=a)), X, y) for anchored in (True, False))


def dense(model, width, folder):
    return _jobs(MODELS[model], *data(width, "logistic"))


def sparse(bits, folder):
    return _jobs(SPARSE, *sparse_data(sized(500_000, 200), sized(2**bits, 100), 20))


RACES = [
    Race("`anchored=True`", "the same without", case, 1 / 1.8, prepare)
    for case, prepare in [
        *((f"{model}, d = {width}", partial(dense, model, width)) for model in MODELS for width in WIDTHS),
        *((f"sparse `FTRL`, 2^{bits} features", partial(sparse, bits)) for bits in (14, 20)),
    ]
]
