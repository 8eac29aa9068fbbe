"""Off-policy models, noise, dependent features and random starts: what the paper leaves out."""

import numpy as np
import pytest

import tdjax
from tdjax import methods
from tdjax.engine.experiment import Experiment
from tdjax.results.labels import covered
from tests.oracles import PHI, small_mrp
from tests.problem.solutions.models import ring

COVERED, DEPENDENT = methods.single_stepsize(2e4), PHI[:, [0, 0]]
PROBLEMS = {
    "off-policy": (ring(exits=True), PHI),
    "noise": (small_mrp().with_noise(1), PHI),
    "linearly dependent": (small_mrp(), DEPENDENT),
}


@pytest.mark.parametrize("reason", PROBLEMS)
def test_nothing_is_covered_and_there_is_no_default_radius(reason):
    certificate = tdjax.certify(*PROBLEMS[reason])
    assert not certificate.covered and reason in certificate.reason
    assert certificate.r_max == certificate.theorem_6.r_max == np.inf
    assert reason in covered(Experiment.of(*PROBLEMS[reason], COVERED, steps=9)).reason.item()
    facts = tdjax.analyze(*PROBLEMS[reason])
    with pytest.raises(ValueError, match=f"^radius: .*{reason}.* Pass radius="):
        methods.bhandari_robust().rule(facts, 9)
    assert methods.bhandari_fast(omega=0.5, radius=3).rule(facts, 9)[0].scale == [2]
    with pytest.raises(ValueError, match=f"^(mu|b_max): .*{reason}"):
        methods.srikant().rule(facts, 9)


def test_coverage_follows_each_matrix_and_the_start():
    stack = Experiment.of(small_mrp(), [PHI, DEPENDENT, PHI], COVERED, steps=9)
    assert covered(stack).covered.values.tolist() == [True, False, True]
    drawn = Experiment.of(small_mrp(), PHI, COVERED, steps=9, theta0=tdjax.normal())
    assert "θ_0 is random" in covered(drawn).reason.item()
    other = Experiment.of(small_mrp(), PHI, methods.gtd2(0.1), steps=9)
    assert "not gtd2" in covered(other).reason.item()


def test_studies_that_need_a_base_radius():
    with pytest.raises(ValueError, match="needs a fixed start"):
        tdjax.certify(small_mrp(), PHI, theta0=tdjax.normal())
    with pytest.raises(ValueError, match=r"^mrp: the rewards have noise"):
        tdjax.least_c(*PROBLEMS["noise"], steps=9)
