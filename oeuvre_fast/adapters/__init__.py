"""Other libraries' models as a source of loss pairs.

`Tracked` takes any model as two functions. The modules `river`, `sklearn` and `torch` each need their extra, as does
`prometheus`, which exports what is estimated.
"""

from oeuvre_fast.adapters._callables import Tracked

__all__ = ["Tracked"]
