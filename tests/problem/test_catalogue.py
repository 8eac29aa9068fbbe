import pytest

from tdjax.problem import chains, features
from tdjax.problem.analysis import analyze
from tdjax.problem.catalogue import FEATURES, MODELS, builtin_features, builtin_model

PUBLISHED = {"baird", "collision"}  # off-policy, with features that may be dependent


@pytest.mark.parametrize("model", [*sorted(MODELS.keys() - PUBLISHED), "gym:FrozenLake-v1"])
def test_every_model_works_with_every_family(model):
    mrp, usual = builtin_model(model)
    specs = [name + ":decay=0.3" * (name == "spectrum") for name in FEATURES]
    specs = [spec for spec in specs if spec not in PUBLISHED]
    for phi in [usual, *(builtin_features(spec, mrp) for spec in specs)]:
        assert analyze(mrp, phi).omega > 0


def test_parameters_reach_the_builders():
    mrp, _ = builtin_model("garnet:states=1e2, branching=3", gamma=0)
    assert mrp.value.tolist() == chains.garnet(100, 3, gamma=0).value.tolist()
    assert (builtin_features("gaussian:dim=3,count=2", mrp) == features.gaussian(100, 3, 2)).all()
    assert builtin_model("random-walk:states=19")[0].gamma == 1


@pytest.mark.parametrize(
    ("spec", "message"),
    [
        ("granet", "Choose from baird, .*garnet.*gym:ID"),
        ("garnet:size=3", "It takes states, branching, gamma, seed"),
        ("garnet:states=many", "states needs a number"),
        ("garnet:states=9,states=8", "set twice"),
        ("garnet:gamma=0.5", "Give the discount once"),
    ],
)
def test_bad_names_list_the_good_ones(spec, message):
    with pytest.raises(ValueError, match=message):
        builtin_model(spec, gamma=0.9)
