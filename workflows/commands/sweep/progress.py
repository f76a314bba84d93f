"""A sweep's progress, in a file that all of its processes and hosts append to."""

import logging
import time
from pathlib import Path

from recsys.utils.environment import create_cache_directory, get_cache_directory, get_cache_lock
from workflows.cache.keys import DIGEST_GLOB, compute_digest, get_stage_path
from workflows.tasks.data import SplitFolds
from workflows.tasks.evaluation import EvaluationSpec

logger = logging.getLogger(__name__)

_DIRECTORY_NAME = "progress"
_LOG_INTERVAL_SECONDS = 5


def compute_sweep_key(spec: EvaluationSpec, model_name: str) -> str:
    return compute_digest("sweep", spec.key, model_name)


def list_unfinished_splits() -> set[Path]:
    """Return the split file of each sweep that has started and not finished."""
    paths = (get_cache_directory() / _DIRECTORY_NAME).glob(f"{DIGEST_GLOB}.{DIGEST_GLOB}")
    return {get_stage_path(SplitFolds.stage_name, path.stem) for path in paths}


class SweepProgress:
    """The first line has the start time and the counts, and each further line the end time of one evaluation."""

    def __init__(self, spec: EvaluationSpec, model_name: str) -> None:
        name = f"{SplitFolds(split_spec=spec.split_spec).key}.{compute_sweep_key(spec, model_name)}"
        self.path = get_cache_directory() / _DIRECTORY_NAME / name

    def start(self, done_count: int, total: int) -> None:
        create_cache_directory(_DIRECTORY_NAME)
        self.path.write_text(f"{time.time()} {done_count} {total}\n")

    def finish(self) -> None:
        self.path.unlink(missing_ok=True)

    def advance(self) -> None:
        """Record one evaluation, and log the estimated remaining time every few seconds."""
        now = time.time()
        try:
            with self.path.open("r+") as file, get_cache_lock("progress"):
                if lines := file.read().splitlines():
                    file.write(f"{now}\n")
                    file.flush()
        except FileNotFoundError:  # another command with the same key has finished
            return
        if len(lines) < 2:
            return
        start_time, initial_count, total = map(float, lines[0].split())
        if (now - start_time) // _LOG_INTERVAL_SECONDS > (float(lines[-1]) - start_time) // _LOG_INTERVAL_SECONDS:
            done_count = min(initial_count + len(lines), total)
            # The first evaluation includes imports and compilation, so the rate is measured after it.
            minutes, seconds = divmod(round((now - float(lines[1])) / (len(lines) - 1) * (total - done_count)), 60)
            counts = f"{done_count:,.0f} of {total:,.0f} evaluations ({done_count / total:.0%})"
            logger.info(f"{counts}, about {minutes}:{seconds:02} left")
