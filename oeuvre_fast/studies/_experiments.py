"""The three experiments of Pardeshi, Wilder and Singh (arXiv:2510.22744), with this project's own settings."""

import oeuvre_fast as of
from oeuvre_fast.learners._base import Learner
from oeuvre_fast.studies._plan import EstimatorChoice, OneOrMore, Tuned
from oeuvre_fast.studies._streams import AnyStream, Classification, Experts, LinearRegression
from oeuvre_fast.studies._study import Study
from oeuvre_fast.studies._table_stream import Table

_BATCH = 16


def experiments(*, table: Table | None = None, seeds: int | None = None) -> dict[str, Study]:
    """The studies "linear-regression", "expert-advice" and "neural-networks", ready to run.

    Args:
        table: Adds the study "network-on-table". Targets that are floats make it a regression.
        seeds: In place of each study's own number.
    """
    estimators: dict[str, EstimatorChoice] = {
        "OEUVRE": of.Oeuvre(),
        "OEUVRE, rate known": lambda learner: of.Oeuvre(stability=learner.stability),
        "OEUVRE, anchored": of.Oeuvre(anchored=True),
        "Blended OEUVRE": of.BlendedOeuvre(),
        "Blended OEUVRE, anchored": of.BlendedOeuvre(anchored=True),
        "Prequential": of.Prequential(),
        "Window": Tuned(of.SlidingWindow),
        "EMA": Tuned(of.EMA),
        "Fading factor": Tuned(of.FadingFactor),
        "Polynomial mean": Tuned(of.PolynomialMean),
        "ADWIN": Tuned(of.ADWIN),
    }

    def study(usual_seeds: int, streams: OneOrMore[AnyStream], learners: OneOrMore[Learner], steps: int) -> Study:
        count = usual_seeds if seeds is None else seeds
        return Study(streams=streams, learners=learners, estimators=estimators, seeds=count, steps=steps)

    studies = {
        "linear-regression": study(
            300,
            streams={
                "Normal noise": LinearRegression(features=20),
                "Heavy tails": LinearRegression(features=20, tails=5),
                "Sudden drift": LinearRegression(features=20, drift="sudden"),
                "Gradual drift": LinearRegression(features=20, drift="gradual"),
            },
            learners={"OGD": of.OGD(), "Averaged OGD": of.Averaged(of.OGD()), "FTL": of.FTL()},
            steps=10_000,
        ),
        "expert-advice": study(
            300,
            streams={
                "10 Beta experts": Experts(),
                "10 Bernoulli experts": Experts(losses="bernoulli"),
                "100 Bernoulli experts": Experts(count=100, losses="bernoulli"),
                "10 Beta experts, sudden drift": Experts(drift="sudden"),
            },
            learners={"Hedge": of.Hedge()},
            steps=10_000,
        ),
        "neural-networks": study(
            50,
            streams={
                "Clusters": Classification(features=20, classes=4, clusters=4, separation=5),
                "Clusters, gradual drift": Classification(
                    features=20, classes=4, clusters=4, separation=5, drift="gradual"
                ),
            },
            learners={
                "MLP, falling step": of.MLP(loss="softmax", batch_size=_BATCH),
                "MLP, constant step": of.MLP(loss="softmax", batch_size=_BATCH, learning_rate=0.05, power=0),
            },
            steps=2000,
        ),
    }
    if table is not None:
        network = _network_for(table)
        studies["network-on-table"] = study(20, streams=table, learners={"MLP": network}, steps=1000)
    return studies


def _network_for(table: Table) -> Learner:
    if table.y is not None and table.y.dtype.kind == "f":
        return of.Standardised(of.MLP(batch_size=_BATCH))
    return of.MLP(loss="softmax", batch_size=_BATCH)
