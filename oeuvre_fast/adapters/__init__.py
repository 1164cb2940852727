"""Other libraries' models as a source of loss pairs.

`Tracked` takes any model as two functions. The modules `river`, `sklearn` and `torch` each need their extra, as does
`prometheus`, which exports what is estimated.
"""

from oeuvre_fast._core.locking import Lock
from oeuvre_fast._naming import publish
from oeuvre_fast.adapters._pairing import Snapshots, Tracked

__all__ = ["Tracked"]


publish(__name__, Lock, Snapshots)
