"""Numba's disk cache, made safe: a file that is damaged, or cannot be read or written, only costs a compile."""

import contextlib
import hashlib
import io
from collections.abc import Hashable, Iterator
from pathlib import Path
from types import FunctionType

from numba.core.caching import FunctionCache, IndexDataCacheFile
from numba.core.compiler import CompileResult

from oeuvre_fast._jit.llvm import Context, Kind

_CHECKSUM_SIZE = hashlib.sha256().digest_size


class QuickCache(FunctionCache):
    """Numba imports and registers its whole library before it looks in its cache. Only a compile needs that."""

    def __init__(self, function: FunctionType) -> None:
        super().__init__(function)
        stamp = self._impl.locator.get_source_stamp()
        self._cache_file = CheckedFiles(self.cache_path, self._impl.filename_base, stamp)

    def load_overload(self, signature: tuple[Kind, ...], context: Context) -> CompileResult | None:
        with self._guard_against_spurious_io_errors():
            return self._load_overload(signature, context)

    def _guard_against_spurious_io_errors(self) -> contextlib.AbstractContextManager[None]:
        return contextlib.suppress(OSError)  # such as a full disk


class CheckedFiles(IndexDataCacheFile):
    """Each file ends in a checksum, which pickle ignores. Damaged object code would unpickle, and crash when run.

    A file that fails its checksum counts as absent, so the next save replaces it.
    """

    def save(self, key: Hashable, data: object) -> None:
        # A new index hands out old file names again, and an old file may hold code for another processor.
        super().save(key, (str(key), data))

    def load(self, key: Hashable) -> object:
        saved_key, data = super().load(key) or (None, None)
        return data if saved_key == str(key) else None

    def _load_index(self) -> dict[Hashable, str]:
        return super()._load_index() if _is_intact(self._index_path) else {}

    def _load_data(self, name: str) -> object:
        return super()._load_data(name) if _is_intact(self._data_path(name)) else None

    @contextlib.contextmanager
    def _open_for_write(self, path: str) -> Iterator[io.BytesIO]:
        yield (content := io.BytesIO())
        with super()._open_for_write(path) as file:
            file.write(content.getvalue() + _checksum(path, content.getvalue()))


def _checksum(path: str, content: bytes) -> bytes:
    return hashlib.sha256(Path(path).name.encode() + content).digest()


def _is_intact(path: str) -> bool:
    try:
        content = Path(path).read_bytes()
    except OSError:
        return False
    return content[-_CHECKSUM_SIZE:] == _checksum(path, content[:-_CHECKSUM_SIZE])
