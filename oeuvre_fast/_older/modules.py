"""The modules that older pickles name.

Up to the release ca9e348, a pickle named the module that defined each class. Later ones name a public module, so this
table is complete: it does not change when a file moves.
"""

import importlib
import sys
from collections.abc import Sequence
from importlib.abc import Loader, MetaPathFinder
from importlib.machinery import ModuleSpec, PathFinder
from types import ModuleType

_PACKAGE = __name__.partition(".")[0]

# Each public module, and the modules whose classes and functions it has now. "" is the package itself.
_FORMERLY = {
    "": """
        _core.errors errors stability trace
        applications.alerts applications.keyed applications.monitoring applications.selection applications.stopping
        checkpoint checkpoint._errors checkpoint._file checkpoint._registry
        estimators.adwin estimators.blended estimators.ema estimators.fading estimators.oeuvre estimators.window
        estimators._adwin estimators._blended estimators._ema estimators._fading estimators._guaranteed
        estimators._oeuvre estimators._polynomial estimators._stability estimators._trace estimators._window
        evaluation evaluation._evaluate
        learners.averaged learners.base learners.ftl learners.ftrl learners.hedge learners.mlp learners.ogd
        learners.omd learners.rda learners.standardised
        learners._averaged learners._base learners._ftl learners._ftrl learners._hedge learners._mlp learners._ogd
        learners._omd learners._rda learners.standardised._learner
        losses losses._objective
        metrics._comparison metrics._readings metrics._scorecard metrics._watching
        model._online model._waiting
        monitoring._alerts monitoring._keyed monitoring._monitor
        selection._selection
        stopping._early_stopping
    """,
    "adapters": "_core.locking adapters._callables adapters._snapshots",
    "adapters.sklearn": "adapters.sklearn._online adapters.sklearn._tracked",
    "adapters.torch": "adapters._repeats adapters._torch_held_out adapters._torch_twin",
    "extend": """
        extend.checking extend.estimator extend.learner
        extend._checking extend._estimator extend._learner extend._rules
        kernels.loop kernels.rows kernels._contracts kernels._rows kernels._scoring
        learners.layers
    """,
    "io": "encoding._errors encoding._fields io._columns io._errors io._losses io._options io._reader",
    "reference": """
        reference.baselines reference.linear reference.losses reference.model reference.monitoring reference.network
        reference.selection reference.stopping
        reference._baselines reference._blended reference._linear reference._losses reference._metrics
        reference._model reference._monitoring reference._network reference._oeuvre reference._scales
        reference._selection reference._stopping reference._verdict
    """,
    "studies": """
        studies.catalogue studies.own_stream studies.plan studies.results studies.study studies.tuned
        studies._experiments studies._file studies._names studies._own_stream studies._plan studies._results
        studies._study studies._sweep studies._tuned
        studies.streams.classification studies.streams.experts studies.streams.regression studies.streams.table
        studies.streams._classification studies.streams._experts studies.streams._regression studies.streams._table
    """,
}
_NOW_IN = {f"{_PACKAGE}.{old}": public for public, listed in _FORMERLY.items() for old in listed.split()}


class _OldModules(MetaPathFinder, Loader):
    """Python asks this first. An upgrade leaves old folders of cached kernels, which it would take for packages."""

    def find_spec(self, name: str, path: Sequence[str] | None, target: ModuleType | None = None) -> ModuleSpec | None:
        if not name.startswith(f"{_PACKAGE}.") or not any(f"{old}.".startswith(f"{name}.") for old in _NOW_IN):
            return None
        found = PathFinder.find_spec(name, path)
        return found if found and found.loader else ModuleSpec(name, self, is_package=True)

    def exec_module(self, module: ModuleType) -> None:
        public = _NOW_IN.get(module.__name__)
        if public is not None:  # otherwise it is only the folder of an old module
            names = vars(importlib.import_module(f".{public}", _PACKAGE))
            vars(module).update({name: value for name, value in names.items() if not name.startswith("__")})


def serve_old_modules() -> None:
    sys.meta_path.insert(0, _OldModules())
