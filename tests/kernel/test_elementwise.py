"""Each elementwise primitive against JAX or NumPy, on all pairs of awkward numbers."""

from functools import cache

import jax
import jax.numpy as jnp
import numpy as np
import pytest
from jax import lax
from scipy import special

from tdjax.kernel.code import Unsupported
from tdjax.kernel.elementwise import ELEMENTWISE
from tests.kernel.harness import PACKINGS, assert_same, by_jax, by_kernel

FLOATS = [0, -0.0, 1, -1, 0.5, -2.5, 3, 1e-9, 0.3, -7.25, 60, 3e9, -1e20, np.inf, -np.inf, np.nan]
SHARED = "add sub mul div max min eq ne lt le gt ge"
# XLA's own versions of these are less accurate than the kernel's.
BY_NUMPY = {
    "exp": np.exp,
    "expm1": np.expm1,
    "log": np.log,
    "log1p": np.log1p,
    "tanh": np.tanh,
    "logistic": special.expit,
    "erf_inv": special.erfinv,
}
FROM_LIBM = "sin cos tan asin acos atan sinh cosh asinh acosh atanh cbrt erf erfc"


def pairs(values, dtype):
    """A run for each value, with a vector of 11 for the other operand."""
    x, y = np.meshgrid(np.array(values, dtype), np.array(values, dtype), indexing="ij")
    return x.ravel()[: x.size // 11 * 11].reshape(-1, 11), y.ravel()[
        -(y.size // 11 * 11) :
    ].reshape(-1, 11)


def on_floats(on_cpu, x, y):
    unary = "abs neg sign floor ceil sqrt rsqrt square is_finite " + FROM_LIBM * on_cpu
    binary = SHARED + " pow" + " rem atan2 nextafter" * on_cpu
    results = {name: getattr(lax, name)(x) for name in unary.split()}
    results |= {name: getattr(lax, name)(x, y) for name in binary.split()}
    results |= {f"to {t}": x.astype(t) for t in ("int32", "uint8", "int64", "bool", "f4", "f8")}
    return results | {
        "exp2": jnp.exp2(x.clip(-9, 9)),
        "newer primitives": (jnp.log2(x) if on_cpu else x, jnp.polyval(jnp.arange(3), x / 4)),
        "round": (jnp.round(x), lax.round(x)),
        "clamp": lax.clamp(y, x, y + 2),
        "powers": [x**k for k in (-2, 0, 1, 5)],
        "bits": jnp.where(x == x, x, 0).view(f"i{x.dtype.itemsize}"),
        "gradient": jax.grad(lambda x: (x * x).sum())(x),
    }


def on_integers(_, own):
    results = {}
    for x, y in own:
        names = SHARED + " rem bitwise_and bitwise_or bitwise_xor shift_left"
        names += " shift_right_logical shift_right_arithmetic"
        results |= {f"{name} {x.dtype}": getattr(lax, name)(x, y) for name in names.split()}
        results[f"unary {x.dtype}"] = -x, ~x, jnp.abs(x), lax.sign(x), lax.population_count(x)
        results[f"casts {x.dtype}"] = [x.astype(t) for t in ("i1", "u4", "i8", "f4", "f8", "bool")]
        a, b = x > 0, y > 1
        results[f"logic {x.dtype}"] = a & b, a | b, a ^ b, ~a, a < b, lax.max(a, b), a.astype("i1")
        results[f"select {x.dtype}"] = lax.select_n((x % 3).astype("i4"), x, y, x + y)
    return results


@cache
def expected_floats(on_cpu, dtype):
    return by_jax(lambda _, xy: on_floats(on_cpu, *xy), None, pairs(FLOATS, dtype))


@pytest.mark.parametrize("dtype", ["float64", "float32"])
@pytest.mark.parametrize("packing", PACKINGS)
@jax.enable_x64(True)
def test_floats(packing, dtype):
    on_cpu, rng = "GPU" not in packing, np.random.default_rng(0)
    x, y = pairs(FLOATS, dtype)
    spread = rng.normal(size=(len(x), 60)) * 10.0 ** rng.integers(-6, 2, (len(x), 60))
    z = np.c_[x, spread, 1 + spread[:, :9], np.exp(spread[:, :9])].astype(dtype)

    def function(_, own):
        return on_floats(on_cpu, *own[:2]), {name: getattr(lax, name)(own[2]) for name in BY_NUMPY}

    got, elementary = by_kernel(function, None, (x, y, z), packing)
    expected = dict(expected_floats(on_cpu, dtype))
    assert_same({"pow": got.pop("pow")}, {"pow": expected.pop("pow")}, 4 if on_cpu else 1000)
    assert_same(got, expected)
    with np.errstate(all="ignore"):
        exact = {name: f(z.astype(float)).astype(dtype) for name, f in BY_NUMPY.items()}
    assert_same({"erf_inv": elementary.pop("erf_inv")}, {"erf_inv": exact.pop("erf_inv")}, 200)
    assert_same(elementary, exact, ulps=4, floor=1e-30)


@cache
def integers():
    def awkward(info):
        values = [0, 1, 2, 3, 7, 8, 31, 32, 64, 100, info.max, info.min]
        return pairs([*values, *([-1, -7] if info.min else [info.max // 2 + 1, 9])], info.dtype)

    own = [awkward(np.iinfo(dtype)) for dtype in ("int8", "int32", "uint32", "int64")]
    return own, by_jax(on_integers, None, own)


@pytest.mark.parametrize("packing", PACKINGS)
@jax.enable_x64(True)
def test_integers(packing):
    own, expected = integers()
    assert_same(by_kernel(on_integers, None, own, packing), expected, ulps=0)


@jax.enable_x64(True)
def test_no_primitive_of_the_table_is_left_out_above():
    x, i = np.ones(3), np.ones(3, int)
    text = str(
        jax.make_jaxpr(
            lambda: (
                on_floats(True, x * jnp.ones(3), x),
                on_integers(0, [(i * jnp.ones(3, int), i)]),
            )
        )()
    )
    assert {name for name in ELEMENTWISE if f"= {name}" not in text} <= {
        *BY_NUMPY,
        "log2",
    }  # new in JAX 0.12


@pytest.mark.parametrize(
    ("function", "packing", "named"),
    [
        (lax.lgamma, "runs across", "the primitive lgamma"),
        (lambda x: x.astype("bfloat16").astype(x.dtype), "runs across", "the dtype bfloat16"),
        (lambda x: jax.debug.print("{}", x) or x, "runs across", "the primitive debug"),
        (jnp.sin, "as on a GPU", "sin on a GPU"),
    ],
)
def test_what_cannot_be_lowered_is_named(function, packing, named):
    with pytest.raises(Unsupported, match=named):
        by_kernel(lambda _, x: function(x), None, np.ones(3, "f4"), packing)


def test_subnormal_numbers_are_flushed_on_every_thread_and_only_within_the_kernel():
    x = np.full(5000, 1e-20, np.float32)
    assert not by_kernel(lambda _, x: x * x, None, x, "runs across").any()
    assert (x * x).all()
