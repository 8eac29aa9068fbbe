"""The kernel against the scan, for every method and option, and the choice between them."""

import warnings

import jax
import numpy as np
import optax
import pytest

import tdjax
from tdjax.kernel import prefetching
from tdjax.methods import published, single_stepsize, td
from tests.kernel.harness import machine
from tests.oracles import PHI, small_mrp

GARNET = tdjax.chains.garnet(40, branching=3, gamma=0.8, seed=3)
RARE_EXIT = tdjax.MRP(
    [[0.5, 0.5 - 1e-9, 1e-9], [0.3, 0.3, 0.4], [0, 0, 1]], [1, 2, 0], 1, episodic=True
)
UNEVEN = tdjax.MRP(
    np.r_[np.full((1, 600), 1 / 600), np.eye(600)[np.arange(599) // 9]], np.arange(600) % 3, 0.5
)


def dense(dim, count=None):
    return tdjax.features.gaussian(40, dim, count=count)


CASES = {
    "stack and sweep": {"phi": dense(3, 11), "method": single_stepsize([1, 2, 3])},
    "long sweep": {"method": td(np.linspace(0.1, 0.9, 19), "tail", 1.0), "dtype": "float32"},
    "wide": {"phi": dense(35), "method": td(0.3, "tail", thin=2), "record": ["theta", "errors"]},
    "widest": {
        "mrp": UNEVEN,
        "phi": tdjax.features.gaussian(600, 420),
        "method": tdjax.methods.tdc(0.3, lam=0.5, radius=0.4),
    },
    "wide intervals": {"phi": dense(33), "record": "intervals", "burn_in": 3, "batches": 4},
    "proof": {"phi": dense(9), "record": "proof", "start": 3, "checkpoints": [0, 1, 2, 33]},
    "iid": {"sampling": "iid", "record": "proof", "dtype": "float32"},
    "episodes, 62 bits": {"mrp": RARE_EXIT, "phi": None},
    "iid episodes": {"mrp": tdjax.chains.boyan(13), "phi": None, "sampling": "iid"},
    "uneven rows": {"mrp": UNEVEN, "phi": np.arange(600) / 600},
    "tabular": {"phi": None, "method": tdjax.methods.patil_regularised(thin=2, radius=0.5)},
    "tabulated schedule": {"method": td(lambda t: 0.5 if t < 9 else 0.1)},
    "adam": {"method": td(optax.cosine_decay_schedule(1, 50), transform=optax.adam(0.1))},
    "diverging": {"method": td([0.1, 1e9])},
}
ELSEWHERE = ["stack and sweep", "wide", "tabular", "episodes, 62 bits"]


def simulate(engine, **change):
    options = {"mrp": GARNET, "phi": dense(5), "method": td(0.3), "checkpoints": 4} | change
    result = tdjax.simulate(**options, steps=70, runs=67, engine=engine)
    assert result.engines == {engine}
    return result.samples


def assert_same(got, expected):
    tolerance = 1e-9 if expected.potential.dtype == np.float64 else 2e-4
    for name, values in expected.items():
        np.testing.assert_allclose(got[name], values, tolerance, tolerance, err_msg=name)


@pytest.mark.parametrize("case", CASES)
def test_options(case):
    expected = simulate("scan", **CASES[case])
    assert_same(simulate("kernel", **CASES[case]), expected)
    for name in ("AVX2", "GPU") if case in ELSEWHERE else ():
        with machine(name):
            assert_same(simulate("kernel", **CASES[case]), expected)


@pytest.mark.parametrize("case", ["stack and sweep", "wide", "iid episodes"])
def test_asking_for_rows_early_changes_no_bit(case):
    expected, asked, prefetch = simulate("kernel", **CASES[case]), [], prefetching._prefetch
    with machine("this one") as patch:
        patch.setattr(prefetching, "CACHED", 0)
        patch.setattr(prefetching, "_prefetch", lambda *given: asked.append(prefetch(*given)))
        assert simulate("kernel", **CASES[case]).equals(expected)
    assert asked


def test_published_methods():
    problem = {"mrp": small_mrp(), "phi": PHI, "method": published()}
    assert_same(simulate("kernel", **problem), simulate("scan", **problem))


def test_auto_takes_the_scan_for_what_the_kernel_lacks_and_names_it_once(tmp_path):
    odd = [td(lambda t, k=k: jax.lax.lgamma(t + 3) / (k * t + 9) ** 2) for k in (1, 2)]
    problem = {"mrp": small_mrp(), "phi": PHI, "steps": 9, "runs": 3}
    with warnings.catch_warnings(record=True) as notices:
        warnings.simplefilter("default")
        tdjax.simulate(**problem, method=[*odd, td(0.1)], out=tmp_path / "run.nc")
    assert [str(x.message) for x in notices if x.category is UserWarning] == [
        "The kernel cannot lower the primitive lgamma, so the slower scan runs."
    ]
    assert tdjax.load(tmp_path / "run.nc").engines == {"kernel", "scan"}
    with pytest.raises(
        tdjax.InputError, match=r'cannot lower the primitive lgamma\. Use engine="scan"'
    ):
        tdjax.simulate(**problem, method=odd, engine="kernel")


def test_an_unknown_engine_is_refused():
    with pytest.raises(tdjax.InputError, match=r"^engine: found 'pallas'.*auto, kernel, scan"):
        simulate("pallas")
