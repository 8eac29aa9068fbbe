import numpy as np
import pytest

import tdjax
from tdjax.problem import catalogue
from tdjax.problem.errors import InputError
from tests.oracles import PHI, small_mrp


def simulated(**options):
    return tdjax.simulate(small_mrp(), PHI, tdjax.methods.td(0.1), steps=20, runs=2, **options)


def test_the_largest_seeds_differ_and_are_stored_whole(tmp_path):
    last = simulated(seed=2**63 - 1, out=tmp_path / "last.nc")
    assert not last.samples.equals(simulated(seed=np.int64(2**63 - 2)).samples)
    assert tdjax.load(tmp_path / "last.nc").replay(1).equals(last.replay(1))


@pytest.mark.parametrize("seed", [2**63, np.uint64(2**63), 2.0**63, 10**400, np.inf, np.nan, 0.5])
def test_other_seeds_are_refused(seed):
    with pytest.raises(InputError, match="seed: found"):
        simulated(seed=seed)


def test_an_integer_too_large_for_a_float_is_bad_input():
    for call in (
        lambda: tdjax.runs_needed(tail=10**400),
        lambda: tdjax.features.radial_basis(5, 2, width=10**400),
        lambda: simulated(theta0=[10**400, 0]),
    ):
        with pytest.raises(InputError):
            call()


def test_a_seed_with_separators_keeps_its_last_digit():
    found, _ = catalogue.builtin_model("garnet:seed=9_007_199_254_740_993")
    assert (found.mean_reward == tdjax.chains.garnet(seed=2**53 + 1).mean_reward).all()
