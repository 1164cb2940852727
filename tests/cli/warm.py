"""Loaded by a fork server, so that each process forked from it starts with its imports and kernels ready."""

import oeuvre_fast as of
import oeuvre_fast.cli._job

estimators = dict(enumerate([of.BlendedOeuvre(), of.Oeuvre(), of.Prequential()]))
of.evaluate(of.Standardised(of.OGD()), [[0.0]], [0.0], estimator=estimators)
