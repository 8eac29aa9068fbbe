"""Makes this folder's files, with tdjax 0.1.0 only. From the repository's root:

    PYTHONPATH=CHECKOUT_OF_0.1.0 python -P tests/results/format_1/make.py
    xz -f tests/results/format_1/*.nc

A file whose name ends in "summary" is made to keep one, however few its runs.
"""

import runpy
from contextlib import suppress
from pathlib import Path

import tdjax

# By file: the legs of 40 steps that each task gets. Three finish it; later tasks are not begun.
# Tasks go round the chains and methods in turn, each with the next stretch of runs.
LEGS = {
    "unfinished_samples": [3, 3, 3, 2, 1],
    "unfinished_summary": [3, 3, 3, 3, 3, 2, 1],
    "unfinished_extension": [3, 3, 3, 2, 1],
}


def main():
    from tdjax.engine import dispatch
    from tdjax.results import room

    assert tdjax.__version__ == "0.1.0"
    calls, crew = runpy.run_path(Path(__file__).with_name("calls.py")), dispatch.Crew

    class Interrupted(crew):
        def work(self, seconds, rest):
            for legs in LEGS[name]:
                task, self.drawn = next(self._tasks), self.drawn + 1
                for _ in range(legs):
                    task = self._advance(task)
                self.paused.extend([task] if task else [])
            rest()
            raise KeyboardInterrupt

    dispatch.leg_steps = lambda *_: 40
    room.keeps_samples = lambda *_: not name.endswith("summary")
    for name, call in (calls["FINISHED"] | calls["UNFINISHED"]).items():
        (file := calls["FOLDER"] / f"{name}.nc").unlink(missing_ok=True)
        dispatch.Crew = crew
        if name == "unfinished_extension":
            tdjax.simulate(**call | {"runs": 20}, out=file, threads=1)
        dispatch.Crew = Interrupted if name in LEGS else crew
        with suppress(KeyboardInterrupt):
            tdjax.simulate(**call, out=file, threads=1)


if __name__ == "__main__":
    main()
