"""Figures for docs/accuracy.md: false alerts, delays beside River's detectors, and episodes."""

import logging
from functools import partial

import numpy as np
from scipy.signal import lfilter

import oeuvre_fast as of
from benchmarks import known_truth
from benchmarks.common import sized

RUNS, DELAY_RUNS = sized(200, 2), sized(100, 2)
EARLY, LATE, WAIT = sized((1000, 100_000, 30_000), (100, 300, 200))
RISES = 0.1, 0.3, 1.0

FROZEN = {
    "frozen, squared loss": lambda rng, n: rng.normal(size=n) ** 2,
    "frozen, 20% errors": lambda rng, n: 5.0 * (rng.random(n) < 0.2),
}
CASES = {name: case for name, case in known_truth.STEADY.items() if name != "long run"} | {
    "large constant step": (partial(known_truth.regression, rate=0.02, power=0), 12_000),
    "Student t(3) noise": (partial(known_truth.regression, tails=3), 12_000),
    "0.1% errors, frozen": (partial(known_truth.rare_errors, share=0.001, rate=0), 30_000),
    "log loss at 0.1% errors, frozen": (partial(known_truth.rare_errors, share=0.001, rate=0, errors=False), 30_000),
}


def row(*cells):
    print(f"| {' | '.join(map(str, cells))} |", flush=True)


def heading(*cells):
    print()
    row(*cells)
    row(*["---"] * len(cells))


def alerts(current, previous=None, **settings):
    monitor = of.Monitor(**settings)
    monitor.update_many(current, previous, every=len(current))
    return monitor.alerts


def false_alerts():
    heading("Stream", "Steps", "No limit", "Loss at the limit")
    for name, (simulate, steps) in CASES.items():
        steps = sized(steps, 200)
        # The limit is the highest true loss after the warm-up, so any alert is false.
        runs, warmup = list(zip(*simulate(RUNS, steps, seed=7)[:3], strict=True)), steps // 2
        rise = np.mean([bool(alerts(a, p)) for a, p, _ in runs])
        over = np.mean([bool(alerts(a, p, limit=np.nanmax(truth[warmup:]), warmup=warmup)) for a, p, truth in runs])
        row(name, f"{steps:,}", f"{rise:.1%}", f"{over:.1%}")
    rng, steps = np.random.default_rng(7), sized(1_000_000, 200)
    for name, draw in FROZEN.items():
        streams = (draw(rng, steps) for _ in range(RUNS))
        shares = np.mean([[bool(alerts(a)), bool(alerts(a, limit=1))] for a in streams], axis=0)
        row(name, f"{steps:,}", *(f"{share:.1%}" for share in shares))


def page_hinkley_statistic(losses, delta, alpha):
    """What River's `PageHinkley(mode="up")` compares with its threshold, for all steps at once."""
    deviation = losses - np.cumsum(losses) / np.arange(1, len(losses) + 1) - delta
    total = lfilter([1], [1, -alpha], deviation)[29:]
    return np.r_[np.zeros(29), total - np.minimum.accumulate(total)]


def page_hinkley(steady, delta=0.005, alpha=0.9999):
    """A detector, from losses to the step of its first alarm, with a threshold that 5% of steady runs pass."""
    from river.drift import PageHinkley

    threshold = np.quantile([page_hinkley_statistic(a, delta, alpha).max() for a in steady], 0.95, method="higher")

    def first_alarm(a, _=None):
        over = page_hinkley_statistic(a, delta, alpha) > threshold
        return over.argmax() + 1 if over.any() else np.inf

    original = PageHinkley(mode="up", delta=delta, alpha=alpha, threshold=threshold)
    sample = np.r_[steady[0][:EARLY], 9 * steady[0]]
    step = next((t for t, x in enumerate(sample, 1) if original.update(x) or original.drift_detected), np.inf)
    if step != first_alarm(sample):
        raise RuntimeError("page_hinkley_statistic no longer matches River")
    return first_alarm


def adwin(steady):
    """River's ADWIN at the largest delta that alarms in at most 5% of steady runs. Falls in the loss do not count."""
    from river.drift import ADWIN

    def first_alarm(a, _=None, *, delta):
        detector, before = ADWIN(delta=delta), np.inf
        for start in range(0, len(a) - 31, 32):  # it tests at every 32nd step
            for x in a[start : start + 32].tolist():
                detector.update(x)
            if detector.drift_detected and detector.estimation > before:
                return start + 32
            before = detector.estimation
        return np.inf

    low, high, allowed, open_runs = -8.0, 1.0, 0.05 * len(steady), list(steady)
    for _ in range(8):
        middle = (low + high) / 2
        alarmed = [first_alarm(a, delta=10**middle) < np.inf for a in open_runs]
        fits = sum(alarmed) <= allowed
        # A run that alarms at one delta does at all larger ones, so only some need another look.
        low, high, allowed = (middle, high, allowed - sum(alarmed)) if fits else (low, middle, allowed)
        open_runs = [a for a, alarm in zip(open_runs, alarmed, strict=True) if alarm != fits]
    return partial(first_alarm, delta=10**low)


def monitor(**settings):
    return lambda a, p: next((alert.step for alert in alerts(a, p, **settings)), np.inf)


def median_delays(detector, current, previous, are_errors):
    """For each step and rise, the median delay over the runs that have not alarmed before it."""
    medians = []
    for at in EARLY, LATE:
        for rise in RISES:
            rng, delays = np.random.default_rng(1), []
            for pair in zip(current, previous, strict=True):
                risen = np.array([losses[: at + WAIT] for losses in pair])
                if are_errors:
                    risen[:, at:] = np.maximum(risen[:, at:], 5.0 * (rng.random(WAIT) < rise / 4))
                else:
                    risen[:, at:] *= 1 + rise
                delays.append(detector(*risen) - at)
            medians.append(np.median([delay for delay in delays if delay > 0] or np.inf))
    return np.array(medians)


def delays():
    """Every stream settles at a loss near 1, which suits the peers' settings."""
    rng, steps = np.random.default_rng(11), LATE + WAIT
    streams = {name: 2 * [[draw(rng, steps) for _ in range(DELAY_RUNS)]] for name, draw in FROZEN.items()}
    streams["learning, squared loss"] = known_truth.regression(DELAY_RUNS, steps, seed=11, noise=1)[:2]
    for name, (current, previous) in streams.items():
        heading(name, "False alarms", *(f"+{rise:.0%} at {at:,}" for at in (EARLY, LATE) for rise in RISES))
        detectors = {"`Monitor()`": [monitor()], "ADWIN": [adwin(current)]}
        detectors["Page-Hinkley, defaults"] = [page_hinkley(current)]
        detectors["Page-Hinkley, tuned"] = [page_hinkley(current, delta, 1) for delta in (0.02, 0.05, 0.15, 0.4)]
        if name in FROZEN:
            detectors["`Monitor(limit=old loss)`"] = [monitor(limit=1)]
        for label, options in detectors.items():
            alarms = max(np.isfinite(list(map(one, current, previous))).mean() for one in options)
            best = np.min([median_delays(one, current, previous, "errors" in name) for one in options], axis=0)
            row(label, f"{alarms:.0%}", *(f"{delay:,.0f}" if delay < np.inf else "missed" for delay in best))


def episodes():
    heading("Stream", "Limit", "Exactly two alerts", "Interval held the new loss")
    rng, length = np.random.default_rng(13), sized(3000, 100)
    mean = np.repeat([1.0, 2, 1, 2, 1], length)
    for name, draw in {
        "squared loss": lambda: mean * rng.normal(size=len(mean)) ** 2,
        "squared loss, t(5) noise": lambda: mean * 0.6 * rng.standard_t(5, len(mean)) ** 2,
        "20% errors": lambda: 5.0 * (rng.random(len(mean)) < mean / 5),
        "5% errors": lambda: 20.0 * (rng.random(len(mean)) < mean / 20),
    }.items():
        for limit in None, 1.25:
            runs = [alerts(draw(), limit=limit) for _ in range(RUNS)]
            held = [alert.interval[0] <= 2 <= alert.interval[1] for run in runs for alert in run]
            row(name, limit or "none", f"{np.mean([len(run) == 2 for run in runs]):.0%}", f"{np.mean(held or 0):.0%}")


def main():
    logging.getLogger("oeuvre_fast.monitor").setLevel(logging.ERROR)
    false_alerts()
    episodes()
    delays()


if __name__ == "__main__":
    main()
