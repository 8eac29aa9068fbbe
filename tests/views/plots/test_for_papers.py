from itertools import pairwise

import numpy as np
import pytest
import xarray as xr

import tdjax
from tdjax import methods, plots


def legend(ax):
    return [text.get_text() for text in ax.get_legend().get_texts()]


@pytest.mark.parametrize("figure", ["quantiles", "against", "survival"])
def test_a_runaway_variant_does_not_stretch_the_axis(simulate, figure):
    result = simulate(methods.td([0.05, 0.3, 3.5], "last"))
    whole, calm = (x.plot("potential", figure) for x in (result, result.sel(stepsize=[0.05, 0.3])))
    top = [(ax.get_xlim() if figure == "survival" else ax.get_ylim())[1] for ax in (whole, calm)]
    assert result.quantile("potential", 0.5).estimate[-1, -1] > 1e3 * top[1]
    assert top[0] < 40 * top[1] and "off the scale" in legend(whole)


def test_labels_are_formulas_only_when_asked(mixed):
    labels = [r"$\eta_t$", "b", "c"]
    assert legend(mixed.plot(labels=labels))[0] == r"\$\eta_t\$"
    assert legend(mixed.plot(labels=labels, tex=True))[0] == labels[0]
    with pytest.raises(tdjax.InputError, match="cannot draw"):
        mixed.plot(labels=[r"$\nosuch$", "b", "c"], tex=True)


def test_without_a_legend_a_figure_does_not_grow(mixed):
    ax = mixed.plot(legend=False)
    assert ax.get_legend() is None and ax.figure.get_figwidth() < mixed.plot().figure.get_figwidth()
    assert mixed.plot(figure="comparison", legend=False).get_legend() is None


def test_the_band_for_all_steps(sweep):
    one = sweep.sel(c=2)
    rows = plots.table(one.plot(band=0.1)).query("series == 'band'")
    np.testing.assert_array_equal(rows["upper"], one.band(delta=0.1).upper)


def test_any_estimate_against_a_swept_number():
    values = np.array([[30, 3, np.nan], [1e40, 2, 5]])
    dims, taus = ("method", "mrp"), [100, 1, 10]
    coords = {"method": ["a", "b"], "mrp": taus, "tau": ("mrp", taus), "delta": 1e-9}
    limits = {"estimate": values, "lower": values / 2, "upper": values * 2}
    levels = xr.Dataset({name: (dims, x) for name, x in limits.items()}, coords)
    ax = plots.against(levels.assign_coords(estimator="splitting"))
    assert (ax.get_xlabel(), ax.get_xscale()) == ("τ", "log") and "10^{-9}" in ax.get_ylabel()
    assert plots.table(ax).query("label == 'b'")["estimate"].tolist() == [2, 5, 1e40]
    assert ax.get_ylim()[1] < 100 and {"off the scale", "no estimate"} < {*legend(ax)}
    by_method = plots.against(levels, "method")
    assert [x.get_text() for x in by_method.get_xticklabels()] == ["a", "b"]
    with pytest.raises(tdjax.InputError, match="Choose from method, mrp, tau"):
        plots.against(levels, "c")


def tails(estimate, upper, stepsizes=(1e-4, 5e-4)):
    limits = {"estimate": estimate, "lower": np.divide(estimate, 2), "upper": upper}
    found = {name: (("method", "stepsize"), x) for name, x in limits.items()}
    return xr.Dataset(found, {"stepsize": [*stepsizes]})


@pytest.mark.parametrize(
    ("estimate", "upper"),
    [
        ([[0, 0]], [[0.01, 0.01]]),
        ([[0, 0]], [[0, 0]]),
        ([[np.inf, np.inf]], [[np.inf, np.inf]]),
        ([[0.5, 0], [0.1, 1e-17]], [[0.6, 0.01], [0.2, 2e-17]]),
    ],
)
def test_a_zero_is_never_drawn_as_another_number(estimate, upper):
    ax = plots.against(tails(estimate, upper), "stepsize")
    low, high = ax.get_ylim()
    points = [x.get_ydata() for x in ax.lines if x.get_marker() in "os" and x.get_clip_on()]
    seen = {y for y in np.concatenate(points) if low <= y <= high}
    assert high < 10 and seen == {*np.ravel(estimate)} - {0, np.inf}


@pytest.mark.parametrize("numbers", [[1e-4], [1e-4, 5e-4], [2, 3, 4]])
def test_the_ticks_of_a_narrow_sweep_can_be_read(numbers):
    ones = np.ones((1, len(numbers)))
    ax = plots.against(tails(ones, 2 * ones, numbers), "stepsize")
    ax.figure.draw_without_rendering()
    boxes = [x.get_window_extent() for x in ax.get_xticklabels()]
    assert not any(a.overlaps(b) for a, b in pairwise(boxes))
    assert numbers[0] < 1 or (ax.get_xticks() % 1 == 0).all()
