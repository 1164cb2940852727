"""One pass over a stream, for `run` and `estimate`: batches in; progress, trace, checkpoints and a result out."""

import contextlib
import logging
import math
import os
import time
import warnings
from collections.abc import Callable
from typing import Any

import oeuvre_fast as of
from oeuvre_fast import io
from oeuvre_fast._core.errors import DataError
from oeuvre_fast.cli import _picture as picture
from oeuvre_fast.cli import _records as records
from oeuvre_fast.cli import _report as report
from oeuvre_fast.cli import _terminal as terminal
from oeuvre_fast.cli import _wording as wording
from oeuvre_fast.cli._errors import ALERTED, CommandError, UsageError
from oeuvre_fast.cli._flags import CheckpointFlags, DecisionFlags, OutputFlags
from oeuvre_fast.cli._outputs import check_outputs
from oeuvre_fast.cli._panel import Panel
from oeuvre_fast.cli._progress import progress
from oeuvre_fast.cli._resuming import RunCheckpoint
from oeuvre_fast.cli._signals import held_signals
from oeuvre_fast.cli._subjects import Subject, Traces

_NEWS_SECONDS = 0.25
_DEPENDENCE = "DependenceWarning"

logging.getLogger("oeuvre_fast").addHandler(logging.NullHandler())  # the job itself tells of alerts and lost candidates


class Job:
    def __init__(
        self, command: str, files: list[str], output: OutputFlags, decisions: DecisionFlags, saving: CheckpointFlags
    ) -> None:
        if output.json and output.jsonl:
            raise UsageError("give --json or --jsonl, not both")
        if not 1 <= output.every < 1 << 62:
            raise UsageError(f"--every must be a whole number, at least 1; got {output.every}")
        if output.every > 1 and not output.trace:
            raise UsageError("--every thins the trace: give --trace too")
        check_outputs(files, plot=output.plot, trace=output.trace, checkpoint=saving.checkpoint)
        self._files, self._output, self._decisions, self._append = files, output, decisions, saving.append
        self._panel = Panel(output.estimator or [], decisions, output.level)
        self._checkpoint = RunCheckpoint(command, saving)

        self._subject: Subject
        self._trace: records.TraceFile | None = None
        self._rows = 0
        self._history: records.Table = {}
        self._last: records.Table = {}  # the latest step
        self._warnings: list[str] = []  # beyond the reader's

        self._signals: list[int] = []
        self._started = self._closed = False
        self._told: set[str] = set()
        self._old_alerts = self._told_alerts = self._told_rows = self._saved_rows = 0
        self._next_news, self._news = 0.0, "Reading"

    def run(self, read: Callable[..., Any], make_subject: Callable[[Any], Subject]) -> int:
        """Do the job, and return the exit code."""
        with held_signals() as self._signals:
            with contextlib.ExitStack() as stack:
                endless = not all(map(os.path.isfile, self._files))
                hidden = self._output.quiet or self._output.jsonl
                self._show = stack.enter_context(progress(self._news, log_seconds=1 if endless else 10, hidden=hidden))
                saved = self._checkpoint.load()
                if endless and all(name == "-" or os.path.exists(name) for name in self._files):
                    self._panel.warm_up()
                resume = {"resume": saved["reader"], "append": self._append} if saved else {}
                try:
                    reader = stack.enter_context(read(**resume, stop=self._should_end, progress=self._tick))
                except io.StoppedError:
                    terminal.say("Interrupted before the first row.")
                    return self._exit_code()
                except io.ReadError as error:
                    raise CommandError(wording.for_shell(str(error))) from None
                self._start(make_subject(reader), saved, stack)
                self._consume(reader)
            self._deliver(self._result())
            return self._exit_code()

    def _settings(self) -> dict[str, Any]:
        panel, output = self._panel, self._output
        return self._subject.settings() | {
            "the set of estimators": dict(sorted(panel.estimators.items())),
            "the alert": panel.monitor,
            "the stopping rule": panel.stop,
            "--trace": output.trace and "given",
            "--every": output.every,
            "--level": output.level,
        }

    def _start(self, subject: Subject, saved: dict[str, Any] | None, stack: contextlib.ExitStack) -> None:
        self._subject = subject
        self._panel.complete(subject.has_previous)
        plan = subject.plan()
        if saved:
            self._checkpoint.compare(saved["settings"], self._settings())
            self._panel.restore(saved["estimators"])
            subject.parts = {name: saved[name] for name in subject.parts}
            self._rows = self._saved_rows = saved["rows"]
            self._history, self._last, self._warnings = saved["history"], saved["last"], saved["warnings"]
            self._old_alerts = self._told_alerts = len(self._panel.alerts)
            plan.append(("Resuming", f"after {wording.count(self._rows, 'row')}, from {self._checkpoint.path}"))
        if self._output.trace:
            self._trace = records.TraceFile(self._output.trace, saved and saved["trace"])
            stack.callback(self._trace.close)
        if not self._output.quiet:
            terminal.tell(report.plan(plan), "")
        self._started, self._news = True, "Starting"
        self._show(0, None, self._news)
        self._tell_warnings()

    def _should_end(self) -> bool:
        alerted = self._decisions.exit_on_alert and len(self._panel.alerts) > self._old_alerts
        return bool(self._signals) or self._closed or self._panel.halted or alerted

    def _consume(self, reader: Any) -> None:
        try:
            for batch in () if self._panel.halted else reader:
                self._take(batch)
                self._tick(reader.bytes_done, reader.bytes_total)
        except io.ReadError as error:  # every row before it has been taken, so the run can resume from here
            self._finish(save=True)
            raise self._failure(wording.for_shell(str(error))) from None
        self._finish(save=True)

    def _take(self, batch: Any) -> None:
        panel, size = self._panel, self._subject.rows_per_step
        every = int(records.stride(panel.steps + 1))
        every = math.gcd(every, self._output.every) if self._trace else every
        with warnings.catch_warnings(record=True) as caught:
            warnings.simplefilter("always", UserWarning)
            try:
                traces, failure = self._subject.take(batch, panel, every), None
            except (DataError, of.DivergenceError) as error:
                traces, failure = error.trace, error
        for warning in caught:
            self._note(warning.message)
        self._rows = panel.steps * size if panel.halted else self._rows + (failure.row if failure else len(batch))
        self._record(traces)
        if failure:
            self._finish(save=False)  # the reader is now ahead of the rest
            cause = failure.cause.replace(", or scale the data with Standardised", " in --learner")
            raise self._failure(f"{batch.where(failure.row)}: {cause}")

    def _note(self, warning: Any) -> None:
        text = str(warning)
        if isinstance(warning, of.DependenceWarning):
            if any(known.startswith(_DEPENDENCE) for known in self._warnings):
                return
            text = (
                f"{_DEPENDENCE}: the rows look ordered or drifting, not independent. The blended estimate then "
                "follows the recent loss, its interval may be too narrow, and OEUVRE can be far off. If the order "
                "means nothing, shuffle the rows (oeuvre run --shuffle)"
            )
        if text not in self._warnings:
            self._warnings.append(text)

    def _record(self, traces: Traces) -> None:
        table = self._panel.table(traces)
        if not len(table["step"]):
            return
        self._history = records.joined(self._history, records.multiples(table, records.stride(table["step"])))
        self._last = {name: column[-1:].copy() for name, column in table.items()}
        if self._trace:
            self._write_trace(records.multiples(table, self._output.every))

    def _write_trace(self, table: records.Table) -> None:
        assert self._trace
        self._trace.write(table | self._subject.columns(table["step"]))

    def _tick(self, done: int, total: int | None) -> None:
        """Called after each batch, and by the reader while it waits or reads ahead."""
        if self._started:
            self._tell_warnings()
            if self._rows > self._told_rows and time.monotonic() >= self._next_news:
                self._tell_news()
            if self._rows > self._saved_rows and self._checkpoint.due:
                self._save()
        self._show(done, total, self._news)

    def _all_warnings(self) -> list[str]:
        return [*map(wording.for_shell, self._subject.reader.warnings), *self._subject.warnings(), *self._warnings]

    def _tell_warnings(self) -> None:
        for text in self._all_warnings():
            if text not in self._told:
                self._told.add(text)
                terminal.say(text, label="warning")
        alerts = self._panel.alerts
        for alert in alerts[self._told_alerts :]:
            terminal.say(str(alert), label="alert")
        self._told_alerts = len(alerts)

    def _tell_news(self) -> None:
        result = self._result_so_far("running")
        self._told_rows, self._next_news = self._rows, time.monotonic() + _NEWS_SECONDS
        self._news = report.brief(result)
        if self._output.jsonl and not terminal.write(report.as_json(result)):
            self._closed = True

    def _save(self) -> None:
        self._checkpoint.save(
            {
                **self._subject.parts,
                "settings": self._settings(),
                "estimators": self._panel.fed,
                "reader": self._subject.reader.state(),
                "rows": self._rows,
                "warnings": self._warnings,
                "history": self._history,
                "last": self._last,
                "trace": self._trace and self._trace.state(),
            }
        )
        self._saved_rows = self._rows

    def _finish(self, save: bool) -> None:
        self._tell_warnings()
        if save and self._checkpoint.path and self._rows > self._saved_rows:
            self._save()
        # After the checkpoint's place in the trace, since a resumed run will have another last step.
        if self._trace and self._panel.steps % self._output.every:
            self._write_trace(self._last)

    def _failure(self, message: str) -> CommandError:
        so_far = f"Before that, {report.brief(self._result_so_far('failed'))}" if self._panel.steps else ""
        return CommandError(message, so_far)

    def _result_so_far(self, status: str) -> report.Result:
        panel, reader = self._panel, self._subject.reader
        result = {
            "status": status,
            "rows": self._rows,
            "skipped": reader.skipped,
            "steps": panel.steps,
            "metric": self._subject.metric,
            "level": panel.level,
            "recommended": next(iter(panel.estimators)),
            "estimates": panel.estimates(),
            "warnings": self._all_warnings(),
        }
        if panel.monitor:
            result["alerts"] = [report.alert_entry(alert) for alert in panel.alerts]
        if panel.stop:
            result["stop"] = {"reason": panel.stop.reason, "message": panel.stop.message}
        return result | self._subject.state_of_play(panel.level)

    def _result(self) -> report.Result:
        if self._panel.halted or not self._subject.reader.stopped:
            status = "stopped" if self._panel.halted else "finished"
        else:
            status = "interrupted" if self._signals or self._closed else "alerted"
        result = self._result_so_far(status)
        return result | {key: value for key, value in self._subject.summary().items() if key not in result}

    def _deliver(self, result: report.Result) -> None:
        output = self._output
        if output.json or output.jsonl:
            delivered = terminal.write(report.as_json(result))
        else:
            delivered = terminal.show(*report.in_full(result))
        if self._closed or not delivered:
            terminal.say(f"The output was closed. The result so far, from {report.brief(result)}")
        if output.plot and self._last:
            self._draw(result)
        written = {"plot": output.plot and self._last and output.plot, "trace": output.trace}
        if not output.quiet and (names := [f"the {what} to {path}" for what, path in written.items() if path]):
            terminal.say(f"Wrote {' and '.join(names)}", style="dim")

    def _draw(self, result: report.Result) -> None:
        assert self._output.plot
        panel, table = self._panel, records.joined(self._history, self._last)
        source = wording.listing(["standard input" if f == "-" else os.path.basename(f) for f in self._files], 2)
        title = f"{result['target']} in {source}" if "target" in result else source
        # On shuffled rows all the news is at the start. Elsewhere it can come at any time.
        log = self._subject.shuffled and panel.steps >= 1000
        picture.draw(self._output.plot, table, title, result, limit=self._decisions.limit, log=log)

    def _exit_code(self) -> int:
        return ALERTED if self._panel.alerts else 128 + self._signals[0] if self._signals else 0
