import copy

import numpy as np
import pytest

from oeuvre_fast._inputs.columns import NOTHING
from oeuvre_fast._inputs.values import Coded
from oeuvre_fast.monitoring._panel import Panel
from oeuvre_fast.reference import _monitoring as reference

MONDAY = 473_352  # 2024-01-01, in hours since 1970
SHARES = [0.35, 0.25, 0.15, 0.12, 0.08, 0.05]


def new_panel(limit=None, min_rise=0.0, most=10_000, **more):
    return Panel(most, limit=np.nan if limit is None else limit, min_rise=min_rise, alpha=0.025, **more)


def feed(panel, x, by=None, hours=NOTHING, weights=NOTHING):
    keys = None if by is None else Coded(list(range(by.max() + 1)), by)
    return panel.take(np.array([x, x], float), keys, weights, hours)


def alerts(x, by=None, hours=NOTHING, weights=NOTHING, **settings):
    return feed(new_panel(**settings), x, by, hours, weights)


def keys_of(found):
    return [alert.key for _, alert in found]


def steady(seed, rows=60_000, days=21, shares=SHARES):
    """Exponential losses, segments, and hours from any time of the week."""
    rng = np.random.default_rng(seed)
    hours = MONDAY + rng.uniform(0, 168) + np.sort(rng.uniform(0, 24 * days, rows))
    return rng.exponential(size=rows), rng.choice(len(shares), rows, p=shares), hours


def eventful(segments):
    """A cycle, a weekend, a wild loss, late rows, two episodes and a better stretch, with weights."""
    rng, day = np.random.default_rng(1), np.linspace(0, 24, 6000)
    hours = MONDAY + 24 * day + 5 - rng.exponential(0.3, 6000)
    by = np.where(rng.random(6000) < 0.6, rng.integers(2, size=6000), rng.integers(segments, size=6000))
    x = rng.gamma(2, 4, size=6000) * (1 + 0.1 * np.sin(hours * np.pi / 12) + 0.2 * (day % 7 > 5))
    x *= np.select([(day > 9) & (day < 11) & (by % 2 == 1), (day > 14) & (day < 17), day > 21], [5.0, 4.0, 0.3], 1)
    x[250], by[250] = 1e4, 0
    return x, by, hours, rng.uniform(0.5, 2, 6000)


@pytest.mark.parametrize(
    ("segments", "is_dated", "settings"),
    [
        (3, True, {"min_rise": 0.05}),
        (200, True, {"is_squared": True}),
        (0, True, {"is_signed": True}),
        (25, False, {}),
        (3, False, {"limit": 10.0}),
    ],
)
def test_it_equals_the_reference(segments, is_dated, settings):
    x, by, hours, weights = eventful(segments or 2)
    plain, panel = reference.Panel(**{"limit": None, "min_rise": 0, "alpha": 0.025} | settings), new_panel(**settings)
    own = x + 0.1 * by
    for i in range(len(x)):
        plain.take([x[i], own[i]], by[i] if segments else None, weights[i], hours[i] if is_dated else np.nan)
    keys = Coded(list(range(segments)), by) if segments else None
    found = panel.take(np.array([x, own]), keys, weights, hours if is_dated else NOTHING)

    assert found and [(row, alert.key) for row, alert in found] == [alarm[:2] for alarm in plain.alarms]
    for (_, alert), (*_, alarm) in zip(found, plain.alarms, strict=True):
        expected = alarm.estimate, alarm.estimate + 3 * alarm.standard_error, alarm.threshold
        assert (alert.estimate, alert.interval[1], alert.threshold) == pytest.approx(expected)
    for state, stream in zip(panel.get_state()["streams"][0], [plain.whole, *plain.segments.values()], strict=True):
        assert (state["alerting"], state["may_be_weekly"]) == (stream.alerting, stream.may_be_weekly)
        longest = stream.since(stream.starts[0]) - stream.since(stream.closed)
        assert state["windows"][0]["weekly"].tolist() == pytest.approx(longest[reference.WEEKLY], abs=1e-6)


def test_neither_batches_nor_a_resume_change_anything():
    x, by, hours, weights = eventful(5)
    whole, panel, found = new_panel(most=1), new_panel(most=1), []
    for rows in np.split(np.arange(len(x)), [1, 2, 33, 1000, 1001, 2400, 3600]):
        state, panel = copy.deepcopy(panel.get_state()), new_panel(most=1)
        panel.set_state(state)
        found += [(rows[row], alert) for row, alert in feed(panel, x[rows], by[rows], hours[rows], weights[rows])]
    assert found == feed(whole, x, by, hours, weights) and "(others)" in keys_of(found)


def sharp(hours):
    return 1 + 0.1 * np.sign(np.sin((hours + 0.5) * np.pi / 12))


HEALTHY = {
    "a cycle in each time zone": lambda x, by, h: (x * (1 + 0.3 * np.sin((h + 4 * by) * np.pi / 12)), by, h),
    "a sharp cycle and a weekend": lambda x, by, h: (x * sharp(h) * (1 + 0.3 * ((h - MONDAY) % 168 > 120)), by, h),
    "a smooth week": lambda x, by, h: (x * (1 + 0.1 * np.sin(h * np.pi / 84)), by, h),
    "dates with no time": lambda x, by, h: (x * (1 + 0.3 * np.sin(h * np.pi / 12)), by, h // 24 * 24),
    "late rows": lambda x, by, h: (x * sharp(h), by, h - x[::-1]),
    "gaps": lambda x, by, h: tuple(column[h % 31 > 9] for column in (x * sharp(h), by, h)),
    "runs": lambda x, by, h: (x * x[::-1][np.arange(len(x)) // 10], by[np.arange(len(x)) // 10], h),
    "a hard segment that grows": lambda x, by, h: (x * (1 + ((by := by * (h < h[40_000])) == 0)), by, h),
    "the same with no dates": lambda x, by, h: (x * (1 + ((by := by * (h < h[40_000])) == 0)), by, NOTHING),
    "new segments all the time": lambda x, by, h: (x, np.arange(len(x)) // 200 + by, NOTHING),
    "a model that improves": lambda x, by, h: (x * (1 + 1000 / (1000 + np.arange(len(x)))), by, h),
    "rare errors": lambda x, by, h: (x > 5, by, h),
    "rare large scores": lambda x, by, h: (-(x**4), by, h),
    "equal losses": lambda x, by, h: (0.1 + by / 7, by, h),
}


@pytest.mark.parametrize("name", HEALTHY)
def test_healthy_logs_seldom_alert(name):
    assert sum(bool(alerts(*HEALTHY[name](*steady(seed)))) for seed in range(10)) <= 1


def test_alpha_holds_for_many_segments_at_the_limit():
    logs = (steady(seed, shares=[1 / 200] * 200) for seed in range(20))
    assert sum(bool(alerts(x, by, limit=1.0)) for x, by, _ in logs) <= 2


@pytest.mark.parametrize("is_dated", [True, False])
def test_a_small_segment_is_named_once_and_its_loss_is_given(is_dated):
    for seed in range(4):
        x, by, hours = steady(seed, 150_000)
        fall = hours[0] + 240
        x *= (sharp(hours) if is_dated else 1) * (1 + 0.5 * (by == 5) * (hours > fall))
        ((row, alert),) = (one for one in alerts(x, by, hours if is_dated else NOTHING) if one[1].key is not None)
        assert alert.key == 5 and 0 < hours[row] - fall < 48
        assert alert.interval[0] < 1.5 < alert.interval[1] and alert.threshold == pytest.approx(1, abs=0.2)


@pytest.mark.parametrize("segments", [100, 5000])
@pytest.mark.parametrize("limit", [None, 1.1])
def test_a_fall_in_a_crowd_of_segments_is_one_alert(segments, limit):
    x, by, hours = steady(0, 100_000, shares=[1 / segments] * segments)
    ((row, alert),) = alerts(x * np.repeat([1, 1.6], 50_000), by, NOTHING if limit else hours, limit=limit)
    assert alert.key is None and 50_000 < row < 51_000


def test_a_segment_that_stands_out_from_the_crowd_is_named_too():
    x, by, hours = steady(0, 100_000, shares=[0.02] * 50)
    x *= np.repeat([1, 1.3], 50_000) * (1 + 3 * (by == 7) * (hours > hours[60_000]))
    assert keys_of(alerts(x, by, hours)) == [None, 7]


def test_episodes_a_week_apart_each_alert_and_end():
    x, _, hours = steady(0, days=28)
    panel, day = new_panel(), (hours - hours[0]) // 24
    found = feed(panel, x * (1 + np.isin(day, [10, 17])), None, hours)
    assert [day[row] for row, _ in found] == [10, 17] and not panel.alerting.any()


def test_a_new_nightly_rise_becomes_part_of_the_cycle():
    x, _, hours = steady(0, 150_000, days=42)
    found = alerts(x * (1 + (hours % 24 < 4) * (hours > hours[0] + 240)), None, hours)
    assert found and all(10 < (hours[row] - hours[0]) / 24 < 26 for row, _ in found)


@pytest.mark.parametrize("is_dated", [True, False])
def test_a_rise_is_from_the_best(is_dated):
    x, _, hours = steady(0, days=30)
    ((row, alert),) = alerts(x * np.repeat([1, 0.6, 0.6, 0.85], 15_000), None, hours if is_dated else NOTHING)
    assert 45_000 < row < 47_000 and alert.threshold == pytest.approx(0.6, abs=0.08)


def test_a_rise_may_be_allowed():
    x, _, hours = steady(0, 200_000)
    x *= np.repeat([1, 1.15], 100_000)
    assert [len(alerts(x, None, hours, min_rise=rise)) for rise in (0, 0.05, 0.15)] == [1, 1, 0]


def test_a_clear_fall_is_found_in_a_log_of_a_few_hours():
    x, by, hours = steady(0, 20_000, days=0.2)
    assert 2 in keys_of(found := alerts(x * (1 + 2 * (by == 2) * (hours > hours[10_000])), by, hours))
    assert found[0][0] > 10_000


def test_weights_say_which_rows_matter():
    x, by, hours = steady(0)
    x *= 1 + (by == 0) * (hours > hours[30_000])
    assert alerts(x, None, hours) and not alerts(x, None, hours, np.where(by == 0, 0.001, 1))


def test_a_wild_loss_neither_alerts_nor_hides_a_rise():
    x, _, hours = steady(0)
    x[20_000] = 1e100
    ((row, alert),) = alerts(x * np.repeat([1, 1.5], [40_000, 20_000]), None, hours)
    assert 40_000 < row < 42_000 and alert.estimate < 2


def test_a_damaged_state_is_refused():
    state = new_panel().get_state()
    state["streams"][0]["used"] = 17
    with pytest.raises(ValueError, match="damaged"):
        new_panel().set_state(state)
