"""Pipes, terminals and signals, with real processes."""

import json
import os
import pty
import select
import signal
import subprocess
import sys

import pytest

import oeuvre_fast as of

PATIENCE = 120  # seconds, enough for a first compile on a busy machine
HEADER, ROWS = "current,previous\n", "0.25,0.25\n0.75,0.75\n" * 50


def send(process, text):
    process.stdin.write(text)
    process.stdin.flush()


def read_until(descriptor, wanted):
    seen = b""
    while wanted.encode() not in seen:
        ready = select.select([descriptor], [], [], PATIENCE)[0]
        more = os.read(descriptor, 1 << 16) if ready else b""
        assert more, seen
        seen += more
    return seen.decode()


@pytest.mark.parametrize("number", [signal.SIGINT, signal.SIGTERM])
def test_an_open_pipe_gives_results_and_a_signal_gives_the_last(launch, oeuvre, number):
    process = launch("estimate - --jsonl --checkpoint a.ckpt --checkpoint-seconds 1000")
    send(process, HEADER + ROWS)
    read_until(process.stdout.fileno(), '"status": "running", "rows": 100,')
    send(process, "1,1\n")
    read_until(process.stdout.fileno(), '"rows": 101,')
    process.send_signal(number)
    assert process.wait(PATIENCE) == 128 + number
    last = json.loads(process.stdout.read())
    assert (last["status"], last["estimates"]["prequential"]["value"]) == ("interrupted", pytest.approx(51 / 101))
    assert "Traceback" not in process.stderr.read() and of.load("a.ckpt")["rows"] == 101


def test_a_closed_output_ends_the_run_with_the_result_so_far(launch):
    process = launch("estimate - --jsonl")
    send(process, HEADER + ROWS)
    read_until(process.stdout.fileno(), '"rows": 100,')
    process.stdout.close()
    send(process, ROWS)
    assert process.wait(PATIENCE) == 0
    assert process.stderr.read().splitlines()[-1].startswith("The output was closed. The result so far, from 200 rows")


def test_an_alert_can_end_an_endless_stream(launch):
    process = launch("estimate - --json --limit 0.1 --exit-on-alert")
    send(process, HEADER + 5 * ROWS)
    assert process.wait(PATIENCE) == 3
    assert json.loads(process.stdout.read())["status"] == "alerted"


def test_a_terminal_shows_the_estimate_as_it_comes(launch):
    screen, terminal = pty.openpty()
    process = launch("estimate -", stdout=terminal, stderr=terminal)
    send(process, HEADER + ROWS)
    read_until(screen, "100 rows: loss 0.")
    process.stdin.close()
    assert "\x1b[?25h" in read_until(screen, "Prequential")  # the cursor is back
    assert process.wait(PATIENCE) == 0
    os.close(screen)
    os.close(terminal)


def test_help_loads_no_reader_or_plotter():
    heavy = ["pyarrow", "matplotlib", "pandas", "scipy.sparse", "scipy.stats", "distributed"]
    code = f"import sys, oeuvre_fast.cli as c; c.main(['--help']); print([m for m in {heavy} if m in sys.modules])"
    root = os.path.dirname(os.path.dirname(of.__file__))
    out = subprocess.run([sys.executable, "-c", code], cwd=root, capture_output=True, text=True, check=True).stdout
    assert all(command in out for command in ("demo", "run", "estimate")) and out.endswith("[]\n")


def test_only_a_real_compile_is_announced(capsys):
    import numba

    from oeuvre_fast.cli._terminal import progress

    double = numba.njit(lambda x: 2 * x)
    for announced in 1, 0:
        with progress("Working"):
            double(1), double(1.0)
        assert capsys.readouterr().err.count("Compiling") == announced
