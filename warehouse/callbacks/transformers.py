"""Recording a run of transformers' Trainer."""

import math
import numbers
from collections.abc import Sequence
from pathlib import Path
from statistics import fmean
from typing import Any

from transformers import TrainerCallback, TrainerControl, TrainerState, TrainingArguments

from ..importers.read.names import Vocabulary, split_and_metric
from ..recording.callback_runs import Runs


class ReplayCallback(TrainerCallback):
    """Records each evaluation during `train`, the training loss, and the name of each checkpoint saved.

    Give the Trainer `eval_dataset={"dev": ..., "test": ...}`. A list of languages records one shared model,
    whose sets or metrics have the language in their names. Further keywords, such as `config` and
    `hyperparameters`, go to the `Recorder`.
    """

    def __init__(self, task: str, language: str | Sequence[str], seed: int = 0, **options: Any) -> None:
        self._runs = Runs(task, language, seed, options)
        self._first_step = 0
        self._losses: list[float] = []
        self._evaluated_step: int | None = None

    def on_train_begin(
        self, args: TrainingArguments, state: TrainerState, control: TrainerControl, **_: Any
    ) -> None:
        self._runs.close(KeyboardInterrupt())  # The Trainer tells callbacks of no exception.
        self._losses, self._first_step, self._evaluated_step = [], state.global_step, None
        if state.is_world_process_zero:
            self._runs.open(
                unit="epoch" if args.eval_strategy == "epoch" else "step", resume=state.global_step > 0
            )

    def on_log(
        self,
        args: TrainingArguments,
        state: TrainerState,
        control: TrainerControl,
        logs: dict[str, Any],
        **_: Any,
    ) -> None:
        if "loss" in logs:
            self._losses.append(float(logs["loss"]))

    def on_evaluate(
        self,
        args: TrainingArguments,
        state: TrainerState,
        control: TrainerControl,
        metrics: dict[str, Any],
        **_: Any,
    ) -> None:
        # On resuming, eval_on_start scores the checkpoint again, which an unbroken run would not have done.
        if 0 < state.global_step == self._first_step:
            return
        for language, recorder in self._runs.recorders.items():
            scores = _scores(self._runs.of_language(language, metrics, common=False))
            if self._losses:
                scores["train"] = {"loss": fmean(self._losses), **scores.get("train", {})}
            if scores:
                recorder.record(self._position(state), **scores)
                if not state.global_step:
                    recorder.mark_untrained(0)
        self._losses, self._evaluated_step = [], state.global_step

    def on_save(
        self, args: TrainingArguments, state: TrainerState, control: TrainerControl, **_: Any
    ) -> None:
        if self._evaluated_step == state.global_step:
            folder = Path(args.output_dir, f"checkpoint-{state.global_step}").absolute()
            for recorder in self._runs.recorders.values():
                recorder.record(self._position(state), checkpoint=folder)

    def on_train_end(
        self, args: TrainingArguments, state: TrainerState, control: TrainerControl, **_: Any
    ) -> None:
        self._runs.close()

    def _position(self, state: TrainerState) -> int:
        return math.ceil(round(state.epoch or 0, 6)) if self._runs.unit == "epoch" else int(state.global_step)


def _scores(metrics: dict[str, Any]) -> dict[str, Any]:
    logged = {
        split_and_metric(name, metrics): value
        for name, value in metrics.items()
        if isinstance(value, numbers.Real) and name.startswith("eval_")
    }
    scores: dict[str, Any] = {}
    for name, (split, metric) in Vocabulary({}).series(logged).items():
        scores.setdefault(split, {})[metric] = logged[name[0] or "", name[1]]
    return scores
