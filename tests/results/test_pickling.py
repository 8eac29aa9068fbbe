import pickle
import threading

import pytest

import tdjax
from tdjax.methods import td
from tdjax.results import room
from tests.results.test_files import simulate


@pytest.mark.parametrize("kind", ["samples", "summary", "loaded"])
def test_an_unpickled_result_answers_replays_and_merges(kind, monkeypatch, tmp_path):
    monkeypatch.setattr(room, "keeps_samples", lambda *_: kind != "summary")
    result = simulate(out=tmp_path / "run.nc")
    result = tdjax.load(tmp_path / "run.nc") if kind == "loaded" else result
    copy = pickle.loads(pickle.dumps(result))
    assert type(copy) is tdjax.Result and repr(copy) == repr(result)
    assert copy.quantile("potential", 0.5).identical(result.quantile("potential", 0.5))
    assert copy.replay(3).identical(result.replay(3))
    assert tdjax.merge([copy, simulate(first_run=100)]).runs == 200


def test_a_users_closure_travels_with_it_unless_it_holds_what_cannot():
    rates = [0.1]
    result = simulate(method=td(lambda t: rates[0] / (1 + t)))
    assert pickle.loads(pickle.dumps(result)).replay(3).identical(result.replay(3))
    rates.append(threading.Lock())
    with pytest.raises(pickle.PicklingError, match=r"lock.*Save the result"):
        pickle.dumps(result)


def test_a_method_pickles_with_its_closures():
    for method in [*tdjax.methods.published(), tdjax.methods.tdc([0.1, 1]), tdjax.methods.lstd()]:
        assert repr(pickle.loads(pickle.dumps(method))) == repr(method)
    method = td(lambda t: 0.1 / (1 + t))
    copy = pickle.loads(pickle.dumps(method))
    assert simulate(method=copy).samples.identical(simulate(method=method).samples)
