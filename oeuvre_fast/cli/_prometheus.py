"""`--prometheus`: serving a run's numbers while it lasts."""

import contextlib
import threading
from collections.abc import Callable, Iterator

from prometheus_client import CollectorRegistry, start_http_server

from oeuvre_fast.adapters.prometheus import Collector, Scrape
from oeuvre_fast.cli import _terminal as terminal
from oeuvre_fast.cli._errors import CommandError, UsageError
from oeuvre_fast.cli._flags import OutputFlags, ScoreOutputFlags
from oeuvre_fast.metrics._definitions import metric_named
from oeuvre_fast.runs._losses import LossRun
from oeuvre_fast.runs._run import Run
from oeuvre_fast.runs._scoring import COUNTED_SEGMENTS, ScoreRun

_LOOPBACK = "127.0.0.1"

Started = Callable[[], Run | None]  # None until the run has started


class _RunCollector(Collector):
    """It looks everything up at each scrape, since a run replaces its estimators and scorecard as it goes."""

    def __init__(self, run: Started, feeding: threading.Lock, level: float) -> None:
        super().__init__({}, level=level, max_segments=COUNTED_SEGMENTS)
        self._run, self._feeding = run, feeding

    def _read(self, scrape: Scrape) -> None:
        with self._feeding:
            if run := self._run():
                if isinstance(run, LossRun):
                    scrape.read_estimators(run.members)
                scrape.read(run.scorecard)
                scrape.add("skipped_rows_total", run.reader.skipped)
                if isinstance(run, ScoreRun):
                    _count_all_versions(scrape, run)


def _count_all_versions(scrape: Scrape, run: ScoreRun) -> None:
    """The scorecard is the current version's, and a counter must not fall when another takes over."""
    scrape.series["rows_total"] = {(): run.rows}
    if run.watch:
        labels = (("metric", metric_named(run.metric).name),)
        scrape.add("alerts_total", len(run.alerts), labels)
        scrape.add("alerting", run.watch.alerting, labels)
    if segments := list(run.findings.segment_rows.items())[:COUNTED_SEGMENTS]:
        scrape.series["segment_rows_total"] = {(("segment", key),): rows for key, rows in segments}


@contextlib.contextmanager
def serving(output: OutputFlags | ScoreOutputFlags, run: Started, feeding: threading.Lock) -> Iterator[None]:
    """The run holds `feeding` while it takes a batch, so that a scrape sees whole batches."""
    host, port = _address(output.prometheus or "")
    registry = CollectorRegistry()
    registry.register(_RunCollector(run, feeding, output.level))
    try:
        server, _ = start_http_server(port, host, registry)
    except (OSError, UnicodeError) as error:  # the second is for a name that no host can have
        cause = getattr(error, "strerror", None) or error
        raise CommandError(f"--prometheus cannot listen on {_joined(host, port)}: {cause}; choose another") from None
    with server:
        try:
            if not output.quiet:
                terminal.say(f"Serving metrics at http://{_joined(host, server.server_port)}/metrics", style="dim")
            yield
        finally:
            server.shutdown()


def _address(text: str) -> tuple[str, int]:
    host, _, port = text.rpartition(":")
    if not port.isdecimal() or int(port) >= 1 << 16:
        raise UsageError(f"--prometheus takes PORT or HOST:PORT, with a port up to 65535, such as 9464; got {text!r}")
    return host.strip("[]") or _LOOPBACK, int(port)


def _joined(host: str, port: int) -> str:
    return f"[{host}]:{port}" if ":" in host else f"{host}:{port}"
