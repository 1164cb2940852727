"""Figures and tables for a paper."""

import re

import numpy as np
import pytest

import oeuvre_fast as of
from oeuvre_fast.studies import LinearRegression, Study, Sweep, Tuned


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
    axes = results.plot(tmp_path / "a.svg").axes
    assert [(ax.get_xscale(), texts(ax.get_legend())) for ax in axes] == [("log", ["size=10†"])] * 3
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
    assert markdown[2].endswith(f"| 20 runs | ours | {ours['rmse_ratio']:.2f} | {ours['coverage']:.1%} |")
    assert markdown[3].endswith(r"| window: SlidingWindow(size=10)\*† | 1.00 |  |")
    found = re.search(r"size=10\)\{\*\}\$\^\\dagger\$ & (\S+) \$\\pm\$ (\S+) \\\\", part.to_latex(["rmse"]))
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
