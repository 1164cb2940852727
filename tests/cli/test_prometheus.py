"""`--prometheus`, scraped over loopback."""

import http.client
import json
import re
import socket
import sys
import time
from pathlib import Path

import pytest

import oeuvre_fast as of
from oeuvre_fast.cli import _prometheus
from oeuvre_fast.cli._job import Job

PATIENCE = 120  # seconds, enough for a first compile on a busy machine


def scrape(port):
    connection = http.client.HTTPConnection("127.0.0.1", port, timeout=PATIENCE)
    connection.request("GET", "/metrics")
    lines = connection.getresponse().read().decode().splitlines()
    connection.close()
    return {name: float(value) for name, value in (line.rsplit(" ", 1) for line in lines if line[0] != "#")}


def test_a_pipe_is_scraped_as_its_rows_come(launch):
    process = launch("estimate - --json --limit 0.1 --skip-bad-rows --prometheus 0")
    port = int(re.search(r"http://127\.0\.0\.1:(\d+)/metrics", process.stderr.readline())[1])
    assert scrape(port) == {}
    process.stdin.write("current,previous\n")
    for rows in 400, 800:
        process.stdin.write("1,2,3\n" * (rows == 800) + "0.25,0.25\n0.75,0.75\n" * 200)
        process.stdin.flush()
        deadline = time.monotonic() + PATIENCE
        while (found := scrape(port)).get('oeuvre_steps_total{estimator="blended"}') != rows:
            assert time.monotonic() < deadline, found
            time.sleep(0.02)
    blended = json.loads(process.communicate(timeout=PATIENCE)[0])["estimates"]["blended"]
    assert [found[f'oeuvre_loss{end}{{estimator="blended"}}'] for end in ("", "_lower", "_upper")] == [
        *blended.values()
    ]
    assert found['oeuvre_alerts_total{estimator="monitor",metric="loss"}'] == found["oeuvre_skipped_rows_total"] == 1
    assert process.returncode == 3


def test_a_run_serves_whichever_scorecard_it_has_and_then_frees_the_port(oeuvre, data, monkeypatch):
    servers, found, start, finish = [], [], _prometheus.start_http_server, Job._finish

    def scrape_and_finish(job, save):
        for error in 1.0, 2.0:
            monkeypatch.setattr(type(job._run), "scorecard", of.Scorecard(["mae"]))
            job._run.scorecard.update(error, 0.0)
            found.append(scrape(servers[0][0].server_port))
        finish(job, save)

    monkeypatch.setattr(_prometheus, "start_http_server", lambda *given: servers.append(start(*given)) or servers[0])
    monkeypatch.setattr(Job, "_finish", scrape_and_finish)
    result = oeuvre("run data.csv --target y --json --quiet --level 0.8 --prometheus 0")
    assert [one["oeuvre_mae"] for one in found] == [1, 2] and not result.err
    assert found[0]['oeuvre_loss_upper{estimator="oeuvre"}'] == result.json["estimates"]["oeuvre"]["upper"]
    assert servers[0][0].server_address[0] == "127.0.0.1" and servers[0][0].fileno() == -1


def test_a_busy_port_is_refused_before_any_work(oeuvre, losses):
    with socket.create_server(("127.0.0.1", 0)) as taken:
        port = taken.getsockname()[1]
        result = oeuvre(f"estimate log.csv --trace t.csv --checkpoint a.ckpt --prometheus {port}")
    assert result.code == 1 and f"cannot listen on 127.0.0.1:{port}: Address already in use" in result.err
    assert [path.name for path in Path().iterdir()] == ["log.csv"]


def test_a_missing_extra_is_named(oeuvre, losses, monkeypatch):
    monkeypatch.setitem(sys.modules, "prometheus_client", None)
    result = oeuvre("estimate log.csv --prometheus 0")
    assert result.code == 1 and "prometheus extra" in result.err and not result.out


@pytest.mark.parametrize("address", ["", "localhost", "65536", "-1", "localhost:", "80.5"])
def test_a_bad_address_is_misuse(oeuvre, losses, address):
    result = oeuvre("estimate log.csv", f"--prometheus={address}")
    assert result.code == 2 and "takes PORT or HOST:PORT" in result.err


@pytest.mark.parametrize(("text", "host"), [(":80", "127.0.0.1"), ("0.0.0.0:80", "0.0.0.0"), ("[::1]:80", "::1")])
def test_a_host_may_be_given(text, host):
    assert _prometheus._address(text) == (host, 80)


def test_counters_outlast_versions_and_a_resume(oeuvre, monkeypatch):
    servers, pages, start, finish = [], [], _prometheus.start_http_server, Job._finish
    monkeypatch.setattr(_prometheus, "start_http_server", lambda *given: servers.append(start(*given)) or servers[-1])
    monkeypatch.setattr(
        Job, "_finish", lambda job, save: (pages.append(scrape(servers[-1][0].server_port)), finish(job, save))
    )
    lines = ["label,prediction,v,shop\n"]
    for versions, error, shop in [([0], 5.5, "a"), ([1], 0.25, "b"), (range(2, 40), 0.25, "a")]:
        lines += [f"{k % 2},{k % 2 + error + k % 3 / 8},{v},{shop}\n" for v in versions for k in range(200)]
        Path("log.csv").write_text("".join(lines))
        oeuvre("score log.csv --metrics mae --version v --by shop --limit 1 --prometheus 0 --checkpoint c")
    names = 'alerts_total{metric="mae"}', "rows_total", *(f'segment_rows_total{{segment="{s}"}}' for s in "ab")
    counts = [[page.get(f"oeuvre_{name}") for name in names] for page in pages]
    assert counts == [[1, 200, 200, None], [1, 400, 200, 200], [1, 8000, 7800, 200]]
    assert [page['oeuvre_alerting{metric="mae"}'] for page in pages] == [1, 0, 0]
