"""The engines to choose from, and the jobs that the Pallas kernel covers."""

import warnings
from typing import Any

import jax

from tdjax.engine.accelerator.platforms import has_triton
from tdjax.engine.job import Group, Job
from tdjax.engine.layout import Layout
from tdjax.engine.sparse import Sparse
from tdjax.problem.errors import InputError

ENGINES = ("auto", "scan", "pallas")
MAX_FEATURES = 32  # A thread has 255 registers, and needs six or more for each feature.
KERNEL_BLOCK = 2**14  # steps in a launch, whose stepsizes are worked out beforehand


def check_engine(engine: Any) -> str:
    if not isinstance(engine, str) or engine not in ENGINES:
        raise InputError(f"engine: found {engine!r}. Choose from {', '.join(ENGINES)}.")
    return engine


def obstacle(job: Job, groups: Group, platform: str) -> str | None:
    """Why the kernel cannot run this job, if it cannot."""
    dim = groups.theta0.shape[-2]
    reasons = {
        f"needs Triton, which JAX {jax.__version__} does not have": not has_triton(),
        f"is written for GPUs, and this is a {platform.upper()}": platform not in {"gpu", "cpu"},
        "needs dense features, and these are tabular or sparse": isinstance(
            groups.features, Sparse
        ),
        f"holds up to {MAX_FEATURES} features, not {dim:,}": dim > MAX_FEATURES,
        "does not run Optax transformations": job.rule.transform is not None,
        "does not record the proof's terms": groups.poisson is not None,
    }
    return next((reason for reason, holds in reasons.items() if holds), None)


def require_kernel(job: Job, groups: Group, platform: str) -> None:
    if reason := obstacle(job, groups, platform):
        raise InputError(f'engine: the Pallas kernel {reason}. Use engine="scan".')
    if platform == "cpu":
        warnings.warn(
            'There is no GPU, so the Pallas kernel is emulated. engine="scan" is faster.',
            stacklevel=2,
        )


def with_kernel(layout: Layout, platform: str) -> Layout:
    emulated = platform == "cpu"
    return Layout(layout.runs, KERNEL_BLOCK, cpu=False, fuse=False, pallas=True, interpret=emulated)
