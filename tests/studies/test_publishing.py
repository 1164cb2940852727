"""Figures and tables for a paper."""

import itertools
import re

import numpy as np
import pytest

import oeuvre_fast as of
from oeuvre_fast.studies import LinearRegression, Study, Sweep, Tuned
from oeuvre_fast.studies._report import plus_minus, short_names


@pytest.fixture(scope="module")
def results():
    return Study(
        streams=Sweep(LinearRegression, features=[20, 2, 5]),
        learners=of.OGD(),
        estimators={
            "ours": of.Oeuvre(),
            "window": Tuned(of.SlidingWindow, size=[2, 3, 10]),
            "mean": Sweep(of.PolynomialMean, power=[1, 2, 3]),
        },
        **{"seeds": 20, "steps": 400, "log_points": 8, "burn_in": 99},
    ).run()


def texts(legend):
    return [text.get_text() for text in legend.texts]


def test_a_swept_setting_is_an_axis_in_a_pdf_of_a_columns_width(results, tmp_path):
    part = results.select(estimator=["ours", "window"])
    figure = part.plot(tmp_path / "a.pdf", x="features", width="column")
    (ax,) = figure.axes
    rows = part.select(estimator="ours").summary.sort_by("features")
    rmse, margin = rows["rmse"].to_numpy(), 1.96 * rows["rmse_se"].to_numpy()
    assert ax.lines[0].get_xydata().T.tolist() == [[2, 5, 20], rmse.tolist()]
    np.testing.assert_allclose(
        np.unique(ax.collections[0].get_paths()[0].vertices[:, 1]), np.sort([*rmse - margin, *rmse + margin])
    )
    assert (ax.get_xscale(), ax.get_yscale(), ax.get_xlabel()) == ("log", "log", "features")
    assert texts(figure.legends[0]) == ["ours", "window*: size=10†"]
    pdf = (tmp_path / "a.pdf").read_bytes()
    assert b"/MediaBox [ 0 0 234 " in pdf and b"/Type3" not in pdf


def test_estimators_outside_a_sweep_are_level_lines(results, tmp_path):
    part = results.select(features=5)
    (ax,) = part.plot(tmp_path / "a.svg", x="power", measure="mae", bands=False, log_y=False).axes
    mae = part.summary["mae"].to_pylist()
    assert [line.get_xydata().T.tolist() for line in ax.lines[::2]] == [[[1, 3], [mae[0]] * 2], [[1, 2, 3], mae[2:]]]
    assert (ax.get_xscale(), ax.get_yscale()) == ("linear", "linear") and not ax.collections
    assert len({(line.get_color()) for line in ax.lines}) == len({line.get_linestyle() for line in ax.lines}) == 3


def test_log_spaced_steps_get_a_log_axis_and_the_summary_names_each_choice(results, tmp_path):
    part = results.select(features=5)
    figure = results.plot(tmp_path / "a.svg")
    assert [ax.get_xscale() for ax in figure.axes] == ["log"] * 3 and "window*: size=10†" in texts(figure.legends[0])
    (ax,) = part.plot_summary(tmp_path / "b.svg", width=4).axes
    assert texts(ax) == ["size=10†"] * 2 and ax.figure.get_figwidth() == 4


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"x": "noise"}, "step, features, power; got 'noise'"),
        ({"measure": "delay"}, "measure must be one of"),
        ({"width": "wide"}, '"column", "page"'),
        ({"measure": "bias", "log_y": True}, "needs numbers above 0"),
    ],
)
def test_a_figure_that_cannot_be_drawn_is_refused(results, tmp_path, options, message):
    with pytest.raises(ValueError, match=message):
        results.plot(tmp_path / "a.svg", **options)


def test_tables_hold_the_summary_and_name_the_choice(results):
    part = results.select(features=5, estimator=["ours", "window"])
    (ours, window), markdown = part.summary.to_pylist(), part.to_markdown(["rmse_ratio", "coverage"]).splitlines()
    assert markdown[0] == "| stream | learner | runs | estimator | RMSE ratio | coverage |"
    assert markdown[2].endswith(f"| 20 runs | ours | {plus_minus(ours, 'rmse_ratio')} | {ours['coverage']:.1%} |")
    assert markdown[3].endswith(r"| window: SlidingWindow(size=10)\*† | 1.00 |  |")
    found = re.search(r"& (\S+) \$\\pm\$ (\S+) \\\\", latex := part.to_latex(["rmse"]))
    assert r"window{*} chose size=10$^\dagger$" in latex and "row by row" not in results.to_latex()
    assert list(map(float, found.groups())) == pytest.approx([window["rmse"], window["rmse_se"]], abs=0.005)
    with pytest.raises(ValueError, match="columns must be among"):
        part.to_latex(["delay"])


def test_names_stay_text_in_markdown_and_latex():
    name = r"[a]|*b_c* & 5% #$x^2$ {~} \y <i>--"
    results = Study(streams={name: LinearRegression()}, learners=of.OGD(), estimators={name: of.EMA()}, seeds=1).run()
    assert results.to_markdown().count(r"| \[a\]\|\*b\_c\* \& 5% #\$x^2\$ {\~} \\y \<i\>-- |") == 2
    escaped = (
        r"{[}a{]}\textbar{}{*}b\_c{*} \& 5\% \#\$x\textasciicircum{}2\$ \{\textasciitilde{}\} "
        r"\textbackslash{}y \textless{}i\textgreater{}-{}-"
    )
    assert results.to_latex().count(escaped) == 2


def test_the_ratio_has_bands(results, tmp_path):
    part = results.select(estimator="ours")
    (ax,) = part.plot(tmp_path / "a.svg", x="features", measure="rmse_ratio", second_half=True).axes
    ratio, margin = part.second_half["rmse_ratio"].to_numpy(), 1.96 * part.second_half["rmse_ratio_se"].to_numpy()
    assert (margin > 0.01).all()
    edges = np.unique(ax.collections[0].get_paths()[0].vertices[:, 1])
    np.testing.assert_allclose(edges, np.sort([*ratio - margin, *ratio + margin]))


def test_latex_has_a_column_for_each_estimator_and_the_best_of_each_row_in_bold(results):
    part = results.select(power=[1, 3])
    heading, *rows = (line.split(" & ") for line in part.to_latex(["rmse", "second_half"]).splitlines() if "&" in line)
    assert heading[:3] == ["features", "ours", "window{*}"] and [row[0] for row in rows] == ["20", "2", "5"] * 2
    rmse = np.reshape([part.summary["rmse"], part.second_half["rmse"]], (6, 4))
    assert [["textbf" in cell for cell in row[1:]] for row in rows] == (rmse == rmse.min(1, keepdims=True)).tolist()


@pytest.fixture(scope="module")
def large():
    return Study(
        streams=Sweep(LinearRegression, features=[2, 3, 4], noise=[0.1, 0.5, 1]),
        learners=Sweep(of.OGD, power=[0.3, 0.5]),
        estimators={"window": Tuned(of.SlidingWindow), "EMA": Sweep(of.EMA, alpha=np.arange(1, 10) / 100)},
        **{"seeds": 3, "steps": 100, "every": 25},
    ).run()


@pytest.mark.parametrize("draw", ["plot", "plot_summary"])
def test_a_large_sweep_fits_a_page_and_no_legend_covers_it(large, tmp_path, draw):
    figure = getattr(large, draw)(tmp_path / "a.pdf", width="page")
    figure.draw_without_rendering()
    assert figure.get_figheight() <= 8.5 and not any(ax.get_legend() for ax in figure.axes)
    assert figure.legends[0].get_window_extent().y1 <= min(ax.get_tightbbox().y0 for ax in figure.axes)
    assert len(figure.legends[0].texts) == 10


def test_a_large_table_is_cut_to_fit_pages_and_loses_no_number(large):
    tabulars = re.findall(
        r"begin\{tabular\}\{@\{\}(l+)(.*?)end\{tabular", large.to_latex(["rmse", "mae", "second_half"]), re.S
    )
    assert len(tabulars) > 2 and all(len(columns) <= 7 and body.count("\\\\") <= 50 for columns, body in tabulars)
    assert (
        sum(len(re.findall(r"& [^&]*\d", body.partition("midrule")[2])) for _, body in tabulars)
        == 3 * large.summary.num_rows
    )


def test_no_two_lines_look_alike(tmp_path):
    estimators = Sweep(of.SlidingWindow, size=range(1, 61))
    results = Study(streams=LinearRegression(), learners=of.OGD(), estimators=estimators, seeds=2, steps=9).run()
    lines = results.plot(tmp_path / "a.svg", bands=False).axes[0].lines
    assert len({(line.get_color(), str(line._unscaled_dash_pattern)) for line in lines}) == 60


@pytest.mark.parametrize(
    ("cells", "shared", "rests"),
    [
        ([("L(a=1, b=2), c=3", "M"), ("L(a=1, b=2), c=4", "M")], "M on L(a=1, b=2)", ["c=3", "c=4"]),
        ([("L(a=1, b=2)", "M"), ("L(a=1, b=3)", "N")], "", ["L(a=1, b=2); M", "L(a=1, b=3); N"]),
        ([("L", "M"), ("L, c=3", "M")], "M", ["L", "L, c=3"]),
        ([("few, slow", "M"), ("few, fast", "M")], "M", ["few, slow", "few, fast"]),
    ],
)
def test_what_all_names_share_is_said_once(cells, shared, rests):
    assert short_names(cells) == (shared, rests)


def small(streams, learners):
    estimators = [of.Oeuvre(stability="1/sqrt(t)", stability_constant=3.0, loss_std=2.0), Tuned(of.SlidingWindow)]
    return Study(streams=streams, learners=learners, estimators=estimators, seeds=3, steps=100).run()


@pytest.fixture(scope="module")
def wordy():
    streams = [LinearRegression(features=n, drift="recurring", drift_every=0.2, correlation=0.3) for n in (2, 3, 4)]
    return small(streams, [of.OGD(learning_rate=0.02, power=0.4), of.OGD(learning_rate=0.01, power=0.3)])


def test_a_table_is_cut_by_the_lines_that_its_wrapped_names_take():
    streams = [LinearRegression(features=n, drift="recurring", drift_every=0.2, correlation=0.3) for n in range(2, 10)]
    latex = small(streams, [of.OGD(learning_rate=0.02, power=0.4), of.OGD(learning_rate=0.01, power=0.3)]).to_latex()
    rows = [body.count("LinearRegression") for body in latex.split(r"\bottomrule")[:-1]]
    assert rows == [6, 6, 4] * 3  # each name takes seven lines


def test_latex_keeps_a_name_with_brackets_whole_and_counts_the_runs_of_odd_cells_alone():
    latex = small([LinearRegression(features=2), LinearRegression(features=3)], of.OGD()).to_latex(["rmse"])
    assert "\\toprule\n & " in latex and "features=3)" in latex and "a run's first" in latex
    latex = small(LinearRegression(), Sweep(of.OGD, learning_rate=[0.01, 0.02, 99], power=0)).to_latex(["rmse"])
    assert ": 3 runs. For learning\\_rate=99: 0 runs, and 3 that diverged, which are left out. The best" in latex


def test_wrapped_names_of_a_crowded_summary_do_not_overlap(wordy, tmp_path):
    figure = wordy.plot_summary(tmp_path / "a.pdf", width="column")
    figure.draw_without_rendering()
    boxes = [label.get_window_extent() for label in figure.axes[0].get_yticklabels()]
    assert len(boxes) == 6 and figure.get_figheight() <= 8.5
    assert all(above.y0 >= below.y1 for above, below in itertools.pairwise(boxes))


def test_a_mark_that_is_not_shown_is_not_explained(large, tmp_path):
    assert any(large.summary["at_edge"].to_pylist())
    note = large.select(estimator="window").plot(tmp_path / "a.svg", width="column").legends[0].get_title().get_text()
    assert "tables" in note and "†" not in note
