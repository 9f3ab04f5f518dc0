"""What the benchmarks share: their arguments, results that outlast an interruption, and --check."""

import argparse
import multiprocessing
import os
import shutil
import sys
from collections.abc import Callable, Iterable
from dataclasses import dataclass
from functools import partial
from pathlib import Path
from types import ModuleType
from typing import Any
from unittest import mock

from slap_ros.core.allocator import keep_freed_memory
from slap_ros.core.settings.parsing import parse_assignments
from slap_ros.core.settings.schema import Settings
from slap_ros.core.text import table
from slap_ros.models.settings import build_settings
from slap_ros.storage.files import read_json, write_json

Job = tuple[Any, ...]  # the name of an experiment, and its arguments
Row = tuple[str, str, str, bool | None]  # what, measured, target, and whether that is met
Results = Callable[..., Any]  # what a job returned
_THREAD_LIMITS = ("OMP_NUM_THREADS", "OPENBLAS_NUM_THREADS", "OPENCV_FOR_THREADS_NUM")


@dataclass(frozen=True)
class Bench:
    data: Path
    output: Path
    values: dict[str, Any]  # settings for every run

    @property
    def settings(self) -> Settings:
        return build_settings(self.values)

    def fresh(self, name: str) -> Path:
        folder = self.output / "work" / name
        shutil.rmtree(folder, ignore_errors=True)
        return folder

    def result(self, *job: Any) -> Any:
        return read_json(self._path(job))

    def run(
        self, experiments: ModuleType, jobs: Iterable[Job], at_once: int = 1, threads: int = 0
    ) -> None:
        """Each job that has no result yet, in a process of its own, on all threads by default."""
        waiting = [job for job in dict.fromkeys(jobs) if not self._path(job).exists()]
        limits = dict.fromkeys(_THREAD_LIMITS if threads else (), str(threads))
        pool = partial(multiprocessing.get_context("spawn").Pool, at_once, maxtasksperchild=1)
        with mock.patch.dict(os.environ, limits), pool() as workers:
            work = [(getattr(experiments, job[0]), job) for job in waiting]
            for trial in [workers.apply_async(self._run, one) for one in work]:
                trial.get()  # `starmap` would keep a failure to itself until all have run

    def _run(self, experiment: Callable[..., Any], job: Job) -> None:
        keep_freed_memory()
        write_json(self._path(job), experiment(self, *job[1:]))
        print("Done:", *job, file=sys.stderr, flush=True)

    def _path(self, job: Job) -> Path:
        return self.output / ("-".join(map(str, job)).replace(" ", "_") + ".json")


def arguments(
    name: str, description: str, parts: Iterable[str], needs_data: bool = True
) -> argparse.ArgumentParser:
    parser = argparse.ArgumentParser(description=description)
    parser.add_argument("--data", type=Path, required=needs_data)
    parser.add_argument("--output", type=Path, default=Path("results", name), help="resumes here")
    parser.add_argument("--parts", nargs="+", choices=list(parts), default=list(parts))
    parser.add_argument("--set", action="append", default=[], metavar="KEY=VALUE")
    parser.add_argument("--check", action="store_true", help="fail if a target is missed")
    return parser


def open_bench(args: argparse.Namespace) -> Bench:
    bench = Bench(args.data, args.output, parse_assignments(args.set))
    args.output.mkdir(parents=True, exist_ok=True)
    settings = bench.settings.flat()
    if read_json(args.output / "settings.json", settings) != settings:
        sys.exit(f"{args.output} holds results for other settings. Choose another --output.")
    write_json(args.output / "settings.json", settings)
    return bench


def report(rows: Iterable[Row], check: bool) -> int:
    verdicts = {True: "met", False: "missed", None: ""}
    cells = [[*row[:3], verdicts[row[3]]] for row in rows]
    print(table(["", "Measured", "Target", ""], cells), end="\n\n")
    return conclude([row[0] for row in cells if row[3] == "missed"], check)


def conclude(missed: list[str], check: bool) -> int:
    print(f"Missed: {'; '.join(missed)}" if missed else "Every target in these parts is met.")
    return int(check and bool(missed))
