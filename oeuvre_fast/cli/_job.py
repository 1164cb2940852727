"""The loop of `run`, `estimate` and `score`: it feeds each batch, and shows, writes and saves what comes."""

import contextlib
import logging
import os
import threading
import time
from collections.abc import Callable
from typing import Any

import oeuvre_fast as of
from oeuvre_fast import io
from oeuvre_fast._core.component import State
from oeuvre_fast.cli import _describing as describing
from oeuvre_fast.cli import _page as page
from oeuvre_fast.cli import _picture as picture
from oeuvre_fast.cli import _report as report
from oeuvre_fast.cli import _terminal as terminal
from oeuvre_fast.cli import _wording as wording
from oeuvre_fast.cli._compiling import load_kernels
from oeuvre_fast.cli._csv import Columns, GrowingFile
from oeuvre_fast.cli._errors import ALERTED, CommandError, UsageError, require
from oeuvre_fast.cli._flags import (
    AlertFlags,
    CheckpointFlags,
    DecisionFlags,
    OutputFlags,
    ProductFlags,
    ScoreOutputFlags,
)
from oeuvre_fast.cli._outputs import check_outputs, has_data, keeping_older, sparing
from oeuvre_fast.cli._predict import served_columns
from oeuvre_fast.cli._terminal import as_json, held_signals, progress
from oeuvre_fast.encoding._errors import Message
from oeuvre_fast.io._base import BaseReader
from oeuvre_fast.model._history import multiples
from oeuvre_fast.runs._choices import EstimatorChoice
from oeuvre_fast.runs._result import Result
from oeuvre_fast.runs._resuming import Resuming
from oeuvre_fast.runs._run import AnyBatch, Run
from oeuvre_fast.runs._scoring import ScoreRun
from oeuvre_fast.runs._sharing import score_shares
from oeuvre_fast.runs._training import TrainingRun

_NEWS_SECONDS = 0.25

logging.getLogger("oeuvre_fast").addHandler(logging.NullHandler())  # the job itself tells of alerts and lost candidates


class Job:
    def __init__(
        self,
        command: str,
        files: list[str],
        output: OutputFlags | ScoreOutputFlags,
        decisions: DecisionFlags | AlertFlags,
        saving: CheckpointFlags,
        products: ProductFlags | None = None,
        labels: str | None = None,
        scheduler: str | None = None,
    ) -> None:
        if output.json and output.jsonl:
            raise UsageError("give --json or --jsonl, not both")
        if not 1 <= output.every < 1 << 62:
            raise UsageError(f"--every must be a whole number, at least 1; got {output.every}")
        if output.every != type(output).every and not output.trace:
            raise UsageError("--every thins the trace: give --trace too")
        if not 0 < output.level < 1:
            raise UsageError(f"--level must be between 0 and 1, such as 0.95; got {output.level:g}")
        self._products = products = products or ProductFlags()
        inputs = [*files, labels] if labels else files
        self._page = output.report if isinstance(output, ScoreOutputFlags) else None
        outputs = {"plot": output.plot, "report": self._page, "trace": output.trace, "checkpoint": saving.checkpoint}
        check_outputs(inputs, **outputs, **vars(products))
        self._files, self._output, self._decisions, self._scheduler = files, output, decisions, scheduler
        self._resuming = Resuming(command, saving.checkpoint, saving.checkpoint_seconds, saving.append)

        self._run: Run
        self._growing: dict[str, GrowingFile] = {}  # the trace and the predictions, if they are asked for
        self._had_older: set[str] = set()  # those of them whose file was there before
        self._signals: list[int] = []
        self._feeding = threading.Lock()  # against a scrape
        self._started = self._closed = False
        self._told: set[str] = set()
        self._old_alerts = self._told_alerts = self._told_rows = 0
        self._next_news, self._news = 0.0, "Reading"

    def run(self, read: Callable[..., BaseReader], make_run: Callable[..., Run], choice: EstimatorChoice | None) -> int:
        """Do the job, and return the exit code. `make_run` takes the reader, and will use any such estimators."""
        output, products = self._output, self._products
        settings = {"--trace": output.trace and "given", "--predictions": products.predictions and "given"}
        with held_signals() as self._signals:
            with contextlib.ExitStack() as stack:

                def open_reader(**resume: object) -> BaseReader:
                    return stack.enter_context(read(**resume, stop=self._should_end, progress=self._tick))

                self._serve_metrics(stack)
                is_live = not all(os.path.isfile(name) or os.path.isdir(name) for name in self._files)
                hidden = output.quiet or output.jsonl
                self._show = stack.enter_context(progress(self._news, log_seconds=1 if is_live else 10, hidden=hidden))
                self._resuming.claim(stack)
                if choice and is_live and all(name == "-" or os.path.exists(name) for name in self._files):
                    choice.load_kernels()
                try:
                    self._run = self._resuming.open(
                        open_reader, make_run, settings | {"--every": output.every, "--level": output.level}, is_live
                    )
                except io.StoppedError:
                    terminal.say("Interrupted before the first row.")
                    return self._exit_code()
                except io.ReadError as error:
                    raise CommandError(error.message.shell) from None
                self._start(stack)
                if self._scheduler is None:
                    self._consume()
                else:
                    self._share_out(read, make_run, self._scheduler)
            self._deliver(self._result())
            return self._exit_code()

    def _serve_metrics(self, stack: contextlib.ExitStack) -> None:
        if self._output.prometheus is not None:
            require("prometheus", "--prometheus")
            from oeuvre_fast.cli._prometheus import serving

            stack.enter_context(serving(self._output, lambda: self._run if self._started else None, self._feeding))

    def _start(self, stack: contextlib.ExitStack) -> None:
        run, saved, plan = self._run, self._resuming.saved, describing.plan(self._run)
        if self._resuming.has_restarted:
            terminal.say("The input has grown and has other columns or classes now, so the run starts again.")
        if saved:
            self._old_alerts = self._told_alerts = len(run.alerts)
            self._told.update(run.news())
            plan.append(("Resuming", f"after {wording.count(run.rows, 'row')}, from {self._resuming.path}"))
        for what, path in {"trace": self._output.trace, "predictions": self._products.predictions}.items():
            if path:
                if not saved and has_data(path):
                    self._had_older.add(what)
                    stack.enter_context(keeping_older(path, self._is_whole, resumable=bool(self._resuming.path)))
                self._growing[what] = GrowingFile(path, what, saved[what] if saved else None)
                stack.callback(self._growing[what].close)
        if not self._output.quiet:
            terminal.tell(report.plan(plan), "")
        self._started, self._news = True, "Starting"
        self._show(0, None, self._news)
        self._tell_warnings()
        if isinstance(run, TrainingRun):
            load_kernels(run)

    def _is_whole(self) -> bool:
        """Whether the run's files may replace older ones."""
        return not (self._signals or self._closed)

    def _should_end(self) -> bool:
        if self._signals or self._closed or not self._started:
            return bool(self._signals) or self._closed
        run = self._run
        return run.halted or (self._decisions.exit_on_alert and len(run.alerts) > self._old_alerts)

    def _consume(self) -> None:
        run, reader = self._run, self._run.reader
        try:
            for batch in () if run.halted else reader:
                self._resuming.before_batch(run, self._places)
                self._take(batch)
                self._tick(reader.bytes_done, reader.bytes_total)
        except io.ReadError as error:  # every row before it has been taken, so the run can resume from here
            self._finish(save=True)
            raise self._failure(error.message.shell) from None
        self._finish(save=True)
        run.conclude()
        self._tell_warnings()

    def _share_out(self, read: Callable[..., Any], make_run: Callable[..., Any], scheduler: str) -> None:
        run = self._run
        assert isinstance(run, ScoreRun)
        try:
            with terminal.showing_warnings(), contextlib.closing(score_shares(run, read, make_run, scheduler)) as steps:
                for done, total in steps:
                    self._tick(done, total)
                    if self._should_end():
                        run.reader.stopped = True
                        break
        except io.ReadError as error:
            raise CommandError(error.message.shell) from None
        self._tell_warnings()

    def _take(self, batch: AnyBatch) -> None:
        run, output = self._run, self._output
        with self._feeding:
            steps, failure = run.take(batch, output.every if output.trace else None)
        if output.trace and len(steps["step"]):
            self._write("trace", multiples(steps, output.every))
        if isinstance(run, TrainingRun) and self._products.predictions:
            self._write("predictions", served_columns(run, batch))
        if failure:
            self._finish(save=False)  # the reader is now ahead of the rest
            raise self._failure(f"{batch.where(failure.row)}: {Message(failure.cause).shell}")

    def _write(self, what: str, columns: Columns) -> None:
        self._closed |= not self._growing[what].write(columns)

    def _places(self) -> State:
        return {what: file.state() for what, file in self._growing.items()}

    def _tick(self, done: int, total: int | None) -> None:
        """Called after each batch, and by the reader while it waits or reads ahead."""
        if self._started:
            self._tell_warnings()
            if self._run.rows > self._told_rows and time.monotonic() >= self._next_news:
                self._tell_news()
            self._resuming.save_if_due(self._run, self._places)
        self._show(done, total, self._news)

    def _tell_warnings(self) -> None:
        for label, texts in {"warning": self._run.warnings(), "note": self._run.news()}.items():
            for text in texts:
                if text not in self._told:
                    self._told.add(text)
                    terminal.say(text, label=label)
        for text in describing.alerts(self._run, self._told_alerts):
            self._told_alerts += 1
            terminal.say(text, label="alert")

    def _tell_news(self) -> None:
        result = self._run.result("running")
        self._told_rows, self._next_news = self._run.rows, time.monotonic() + _NEWS_SECONDS
        self._news = report.brief(result)
        if self._output.jsonl and not terminal.write(as_json(result)):
            self._closed = True

    def _finish(self, save: bool) -> None:
        self._tell_warnings()
        if save:
            self._resuming.save_at_end(self._run, self._places)
        # After the checkpoint's place in the trace, since a resumed run will have another last step.
        if self._output.trace and self._run.steps % self._output.every:
            self._write("trace", self._run.last_step())

    def _failure(self, message: str) -> CommandError:
        if not self._run.steps:
            return CommandError(message)
        result = self._run.result("failed")
        if self._output.jsonl:  # or its reader would take the last line that it had for the truth
            terminal.write(as_json(result | {"warnings": [*result["warnings"], message]}))
        return CommandError(message, f"Before that, {report.brief(result)}")

    def _result(self) -> Result:
        if self._run.halted or not self._run.reader.stopped:
            status = "stopped" if self._run.halted else "finished"
        else:
            status = "interrupted" if self._signals or self._closed else "alerted"
        return self._run.result(status) | self._run.summary()

    def _deliver(self, result: Result) -> None:
        output, is_whole = self._output, self._is_whole()
        try:
            if output.json or output.jsonl:
                delivered = terminal.write(as_json(result))
            else:
                delivered = terminal.show(*report.in_full(result))
        finally:  # whatever becomes of the result and the plot
            if model := self._products.save if self._run.rows else None:
                assert isinstance(self._run, TrainingRun)
                of.save(self._run.model, model := model if is_whole else sparing(model))
        if self._closed or not delivered:
            terminal.say(f"The output was closed. The result so far, from {report.brief(result)}")
        plot, html = (
            (path if is_whole else sparing(path)) if path and self._run.steps else None
            for path in (output.plot, self._page)
        )
        source = wording.listing(["standard input" if f == "-" else os.path.basename(f) for f in self._files], 2)
        title, limit = describing.title(self._run, source, result), self._decisions.limit
        if plot:
            picture.write(describing.draw(self._run, title, result, limit), plot)
        if html:
            drawn = (
                None
                if "shards" in result and "periods" not in result
                else describing.draw(self._run, "", result, limit)
            )
            page.write(html, title, result, describing.plan(self._run), drawn and picture.as_png(drawn))
        written = {"plot": plot, "report": html, "trace": output.trace}
        written |= {"predictions": self._products.predictions, "model": model}
        told = () if is_whole else self._had_older  # `keeping_older` has said where these are
        files: list[str] = [f"the {what} to {path}" for what, path in written.items() if path and what not in told]
        if files and not output.quiet:
            terminal.say(f"Wrote {', '.join([*files[:-2], ' and '.join(files[-2:])])}", style="dim")

    def _exit_code(self) -> int:
        return ALERTED if self._started and self._run.alerts else 128 + self._signals[0] if self._signals else 0
