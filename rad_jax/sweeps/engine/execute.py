"""Work through a sweep's jobs on threads, and hand over what is finished as it comes."""

import contextlib
import threading
from collections.abc import Callable, Iterator, Sequence
from concurrent.futures import CancelledError, ThreadPoolExecutor, wait
from typing import NamedTuple

import jax
import numpy as np

from rad_jax.protocols.task import key_of
from rad_jax.recipes.behaviours import Tracer, stamped
from rad_jax.runtime import blas, programs
from rad_jax.runtime.devices import float64, is_out_of_memory
from rad_jax.runtime.watch import Watch
from rad_jax.sweeps.engine import evaluate, plan
from rad_jax.sweeps.engine.splits import draw
from rad_jax.sweeps.grid import Setting
from rad_jax.sweeps.records import Chunk, Outputs

CHUNK_SECONDS = 0.5
"""The runs that finish within this time are handed over together."""


class Engine(NamedTuple):
    """A sweep's work, and the devices and memory for it."""

    settings: Sequence[Setting]
    seeds: Sequence[int]
    outputs: Outputs
    devices: Sequence[jax.Device]
    memory: int | None

    def run(
        self, family: plan.Family, todo: np.ndarray, record: Callable[[Chunk], None], tracer: Tracer
    ) -> None:
        """Do a family's runs in the mask `todo`, clearing each as it is recorded."""
        members = list(family.recipes)
        if not todo[members].any():
            return
        programs.make_room()
        sample = draw(family.task, family.recipe, key_of(self.seeds[0]))[0].train
        if stamp := tracer.stamp(family.recipe, sample):
            recipes = {place: stamped(recipe, stamp) for place, recipe in family.recipes.items()}
            family = family._replace(recipes=recipes)
        planner = plan.Planner(family, todo)
        pace = planner.pace(sample, self.devices, self.memory)
        del sample

        def finish(pieces: list[evaluate.Piece]) -> None:
            record(chunk := evaluate.join(pieces))
            todo.flat[chunk.runs] = False

        while todo[members].any():
            watch = Watch(abandoned=threading.Event())
            evaluator = evaluate.Evaluator(family, self.settings, self.seeds, self.outputs, watch)
            try:
                self._on_threads(evaluator, planner.waves(pace), pace, finish)
            except (MemoryError, ValueError, jax.errors.JaxRuntimeError) as error:
                if not is_out_of_memory(error):
                    raise
                if (halved := pace.halved()) is None:
                    raise MemoryError(
                        "Even one run at a time doesn't fit in memory. Use a smaller model, batch "
                        "or data set."
                    ) from error
                pace = halved

    def _on_threads(
        self,
        evaluator: evaluate.Evaluator,
        waves: Iterator[list[plan.Job]],
        pace: plan.Pace,
        finish: Callable[[list[evaluate.Piece]], None],
    ) -> None:
        """One small program can't keep several cores busy, so each thread takes its own jobs."""
        x64 = jax.config.jax_enable_x64  # type: ignore[attr-defined]
        device = None if self.devices[0] == jax.local_devices()[0] else self.devices[0]
        lock, abandoned = threading.Lock(), evaluator.watch.abandoned
        assert abandoned is not None
        finished: list[evaluate.Piece] = []

        def next_wave() -> list[plan.Job] | None:
            with lock:
                return None if abandoned.is_set() else next(waves, None)

        def work() -> None:
            try:
                with float64(x64), jax.default_device(device):  # Each is a thread's own.
                    for wave in iter(next_wave, None):
                        for piece in evaluator.run(wave, pace.batch):
                            finished.append(piece)  # At once, for the next hand-over.
            except CancelledError:
                pass
            except BaseException:
                abandoned.set()
                raise

        def hand_over() -> None:
            if count := len(finished):
                finish(finished[:count])
                del finished[:count]

        runs_only_our_code = evaluator.family.task.is_uniform and not self.outputs.metrics
        holds_blas = pace.calls_lapack and pace.workers > 1 and runs_only_our_code
        with (
            blas.one_thread() if holds_blas else contextlib.nullcontext(),
            ThreadPoolExecutor(pace.workers) as pool,
        ):
            futures = []
            try:
                futures += [pool.submit(work) for _ in range(pace.workers)]
                while wait(futures, CHUNK_SECONDS).not_done:
                    hand_over()
            finally:  # On Ctrl-C too: save what there is, and then what the threads still finish.
                abandoned.set()
                hand_over()
                wait(futures)
                hand_over()
        for future in futures:
            future.result()
