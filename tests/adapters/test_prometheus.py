"""What Prometheus would read, by the strict OpenMetrics parser: it refuses a repeated family or series."""

import http.client
import threading

import numpy as np
import pytest
from prometheus_client import CollectorRegistry, start_http_server
from prometheus_client.openmetrics.exposition import CONTENT_TYPE_LATEST, generate_latest
from prometheus_client.openmetrics.parser import text_string_to_metric_families
from river import linear_model

import oeuvre_fast as of
from oeuvre_fast.adapters import Tracked
from oeuvre_fast.adapters.prometheus import Collector
from oeuvre_fast.adapters.river import TrackedRegressor
from oeuvre_fast.adapters.sklearn import OnlineRegressor

pytestmark = pytest.mark.filterwarnings("error", "ignore::oeuvre_fast.DependenceWarning")

LOSSES = np.random.default_rng(0).uniform(0.5, 1.5, 400)


def registry_of(*collectors):
    registry = CollectorRegistry(auto_describe=True)
    for collector in collectors:
        registry.register(collector)
    return registry


def parsed(text):
    """Each value, by its name and then the values of its labels in the order of their names."""
    samples = [sample for family in text_string_to_metric_families(text.decode()) for sample in family.samples]
    found = {(s.name, *(s.labels[k] for k in sorted(s.labels))) if s.labels else s.name: s.value for s in samples}
    assert len(found) == len(samples) and np.isfinite(list(found.values())).all()
    return found


def scraped(source, **options):
    return parsed(generate_latest(registry_of(Collector(source, **options))))


def bounded(found, name, *labels):
    return [found[(name + end, *labels) if labels else name + end] for end in ("", "_lower", "_upper")]


def test_an_estimator_gives_only_what_is_defined():
    estimator, mean = of.Oeuvre(), of.Prequential()
    assert scraped(estimator) == {"oeuvre_steps_total": 0}
    for one in estimator, mean:
        one.update_many(LOSSES, LOSSES)
    assert bounded(scraped(estimator, level=0.8), "oeuvre_loss") == [estimator.estimate, *estimator.interval(0.8)]
    assert scraped(mean) == {"oeuvre_steps_total": 400, "oeuvre_loss": pytest.approx(LOSSES.mean())}


def test_an_interval_that_does_not_hold_is_left_out():
    rng, estimator, blend = np.random.default_rng(0), of.Oeuvre(), of.BlendedOeuvre()
    losses = np.linspace(1, 5, 20_000) + rng.uniform(size=20_000)
    blend.update_many(losses, losses + 0.01)
    with pytest.warns(of.DependenceWarning, match="do not hold"):
        estimator.update_many(losses, losses + 0.01)
    assert scraped(estimator) == {"oeuvre_steps_total": 20_000, "oeuvre_loss": estimator.estimate}
    assert bounded(scraped(blend), "oeuvre_loss") == [blend.estimate, *blend.interval()]


def test_alerts_and_stops():
    sources = {"high": of.Monitor(limit=0.1), "low": of.Monitor(limit=9), "rule": of.EarlyStopping(target=9)}
    for one in sources.values():
        one.update_many(LOSSES, LOSSES)
    found = scraped(sources)
    for name in "oeuvre_alerts_total", "oeuvre_alerting":
        assert (found[name, "loss", "high"], found[name, "loss", "low"]) == (1, 0)
    assert found["oeuvre_stopped", "rule"] == 1


def test_a_scorecard_leaves_out_a_metric_that_is_not_defined():
    card = of.Scorecard(["roc_auc", "accuracy"])
    monitors = [card.watch("accuracy", limit=limit) for limit in (0.9, 0.95)]
    assert {name for name in scraped(card) if isinstance(name, str)} == {"oeuvre_rows_total", "oeuvre_omitted_segments"}
    card.update_many([0, 1, 1, 1] * 200, [0.6, 0.7, 0.4, 0.9] * 200, by=["both", "both", "both", "one"] * 200)
    found = scraped(card)
    assert bounded(found, "oeuvre_auc") == [card["auc"].estimate, *card["auc"].interval()]
    assert found["oeuvre_segment_auc", "both"] == card["auc", "both"].estimate
    assert ("oeuvre_segment_auc", "one") not in found and found["oeuvre_segment_accuracy", "one"] == 1
    assert (found["oeuvre_rows_total"], found["oeuvre_segment_rows_total", "one"]) == (800, 200)
    assert found["oeuvre_alerts_total", "accuracy"] == 2
    assert scraped(monitors[0])["oeuvre_accuracy"] == monitors[0].estimate


def test_the_first_segments_and_keys_keep_their_series():
    card, monitors, names = of.Scorecard(["mae"]), of.KeyedMonitor(limit=2), []
    assert scraped(monitors)["oeuvre_omitted_keys"] == 0
    for keys, loss, omitted in ("zyx", 1, 1), ("abc", 5, 4):
        card.update_many(np.tile(LOSSES * loss, 3), np.zeros(1200), by=np.repeat(list(keys), 400))
        monitors.update_many(np.repeat(list(keys), 400), np.tile(LOSSES * loss, 3))
        found = scraped(card, max_segments=2) | scraped(monitors, max_segments=2)
        assert found["oeuvre_omitted_segments"] == found["oeuvre_omitted_keys"] == omitted
        names.append(set(found))
    assert names[0] == names[1] and {name[1] for name in found if isinstance(name, tuple)} == {"z", "y", "loss"}
    assert bounded(found, "oeuvre_key_loss", "y") == [one[1] for one in (monitors.estimate, *monitors.interval())]
    assert found["oeuvre_alerts_total", "loss"] == found["oeuvre_alerting", "loss"] == 3  # all of keys left out


def test_any_key_is_a_label_of_its_own():
    keys = ['a"} 1\n# EOF', "back\\n", "é 東京", "", "{level}", 1, "1", "\udcff"]
    texts = [*keys[:5], "1", "1'", "\\udcff"]
    card, monitors = of.Scorecard(["mae"]), of.KeyedMonitor()
    card.update_many(np.arange(8), np.zeros(8), by=keys)
    monitors.update_many(keys, np.arange(8))
    for source, name in (card, "oeuvre_segment_mae"), (monitors, "oeuvre_key_loss"):
        assert [scraped(source)[name, text] for text in texts] == list(range(8))


def test_a_model_with_late_labels():
    estimators = {"blend": of.BlendedOeuvre(), "watch": of.Monitor()}
    model = of.OnlineModel(task="regression", estimator=estimators, metrics=["mae"], max_waiting=5)
    assert scraped(model)["oeuvre_steps_total", "blend"] == 0
    for id in range(8):
        model.predict_one({"x": id}, id=id)
    for id in 6, 7:
        model.label(id, 1.0)
    found = scraped(model)
    counts = [found[f"oeuvre_{name}"] for name in ("waiting_events", "expired_events_total", "late_labels_total")]
    assert counts == [3, 3, 2] and found["oeuvre_alerts_total", "watch", "loss"] == 0
    assert (found["oeuvre_loss", "blend"], found["oeuvre_served_loss"]) == (model.estimate, model.served.estimate)
    assert found["oeuvre_mae"] == model.scorecard["mae"].estimate


def test_adapters_are_read_afresh_at_each_scrape():
    river = TrackedRegressor(linear_model.LinearRegression(), scorecard=of.Scorecard(["mae"]))
    ours, plain = OnlineRegressor(scorecard=of.Scorecard(["mae"])), Tracked(abs, abs)
    registry = registry_of(Collector({"river": river, "ours": ours, "plain": plain}))
    assert ("oeuvre_steps_total", "ours") not in parsed(generate_latest(registry))
    river.learn_one({"x": 1}, 2.0)
    ours.fit(LOSSES[:, None], LOSSES)
    plain.estimator = of.Prequential()
    plain.update(-3.0)
    found = parsed(generate_latest(registry))
    assert (found["oeuvre_loss", "river"], found["oeuvre_mae", "river"], found["oeuvre_loss", "plain"]) == (4, 2, 3)
    assert found["oeuvre_steps_total", "ours"] == found["oeuvre_rows_total", "ours"] == 400


def test_collectors_share_a_registry_under_their_own_prefixes():
    registry = registry_of(Collector(of.Oeuvre()), Collector(of.Oeuvre(), prefix="other"))
    assert parsed(generate_latest(registry)) == {"oeuvre_steps_total": 0, "other_steps_total": 0}
    with pytest.raises(ValueError, match="Duplicated"):
        registry.register(Collector(of.Oeuvre()))


@pytest.mark.parametrize("bad", [{"source": of.OGD()}, {"prefix": "a-b"}, {"level": 95}, {"max_segments": -1}])
def test_bad_arguments_are_refused_at_once(bad):
    with pytest.raises((TypeError, ValueError), match=r"Collector reads|must"):
        Collector(**{"source": of.Oeuvre()} | bad)


def test_scrapes_while_another_thread_feeds_are_whole_and_change_nothing():
    def made():
        return of.OnlineModel(task="regression", metrics=["mae"]), of.Oeuvre()

    def feed(model, estimator, rows):
        for row in rows:
            model.learn_one({"x": LOSSES[row % 400]}, LOSSES[row % 397], by=row % 3)
            estimator.update(LOSSES[row % 400], LOSSES[row % 400])

    (model, estimator), done, steps = made(), threading.Event(), []
    feed(model, estimator, range(100))
    feeder = threading.Thread(target=feed, args=(model, estimator, iter(lambda: done.is_set() or model.steps, True)))
    server, _ = start_http_server(0, "127.0.0.1", registry_of(Collector(model), Collector(estimator, prefix="bare")))
    feeder.start()
    try:
        while len(set(steps)) < 10 and feeder.is_alive():
            connection = http.client.HTTPConnection("127.0.0.1", server.server_port, timeout=120)
            connection.request("GET", "/metrics", headers={"Accept": CONTENT_TYPE_LATEST})
            found = parsed(connection.getresponse().read())
            connection.close()
            steps.append(found["oeuvre_steps_total"])
            assert steps[-1] == sum(found["oeuvre_segment_rows_total", key] for key in "012")
            assert found["bare_loss_lower"] < found["bare_loss"] < found["bare_loss_upper"]
    finally:
        done.set()
        feeder.join()
        server.shutdown()
        server.server_close()
    assert len(set(steps)) == 10 and steps == sorted(steps)
    feed(*(alone := made()), range(model.steps))
    assert (scraped(alone[0]), scraped(alone[1])) == (scraped(model), scraped(estimator))
