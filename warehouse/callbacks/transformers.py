"""Recording a run of transformers' Trainer."""

import math
from collections.abc import Callable, Sequence
from pathlib import Path
from statistics import fmean
from typing import Any

from transformers import TrainerCallback, TrainerControl, TrainerState, TrainingArguments

from ..errors import ReplayError
from ..recording.callback_runs import Runs
from .evaluations import Reader, WithPredictions, scores_by_split, stand_ins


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
        self._stop_preceded: tuple[int, bool] | None = None  # a step, and if a stop came before its scores
        self._watched: WithPredictions | None = None

    def with_predictions(
        self, compute_metrics: Callable[..., Any], read: Reader | None = None
    ) -> Callable[..., Any]:
        """Give this to the Trainer as `compute_metrics`, and predictions are recorded too.

        A classifier needs no more. For other models, `read(evaluation)` returns predictions and references.
        """
        self._watched = WithPredictions(compute_metrics, read)
        return self._watched

    def on_train_begin(
        self, args: TrainingArguments, state: TrainerState, control: TrainerControl, **given: Any
    ) -> None:
        self._runs.close(KeyboardInterrupt())  # The Trainer tells callbacks of no exception.
        self._losses, self._first_step, self._evaluated_step = [], state.global_step, None
        self._stop_preceded = None
        if state.is_world_process_zero:
            best = f"eval_{args.metric_for_best_model}".replace("eval_eval_", "eval_", 1)
            self._runs.open(
                unit="epoch" if _by_whole_epochs(args, state, given.get("train_dataloader")) else "step",
                resume=state.global_step > 0,
                budgets={"epoch": state.num_train_epochs, "step": state.max_steps},
                kept_by=next(iter(scores_by_split({best: 0}).get("dev", ())), None)
                if args.metric_for_best_model
                else None,
                trial=(state.trial_params or {}) if state.is_hyper_param_search else None,
            )

    def on_step_end(
        self, args: TrainingArguments, state: TrainerState, control: TrainerControl, **given: Any
    ) -> None:
        self._runs.note_rate(state.global_step, given.get("optimizer"))

    def on_log(
        self,
        args: TrainingArguments,
        state: TrainerState,
        control: TrainerControl,
        logs: dict[str, Any],
        **_: Any,
    ) -> None:
        # Scores are logged before any callback can act on them.
        if not self._stop_preceded or self._stop_preceded[0] != state.global_step:
            self._stop_preceded = state.global_step, control.should_training_stop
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
        # When training is cut short, the Trainer evaluates as if the epoch were over.
        is_within_epoch = round(state.epoch or 0, 6) % 1 and state.global_step < state.max_steps
        if self._runs.unit == "epoch" and is_within_epoch and control.should_training_stop:
            return
        for language, recorder in self._runs.recorders.items():
            scores = scores_by_split(self._runs.of_language(language, metrics, common=False))
            if self._losses:
                scores["train"] = {"loss": fmean(self._losses), **scores.get("train", {})}
            if scores:
                recorder.record(self._position(state), **scores)
                if not state.global_step:
                    recorder.mark_untrained(0)
            self._add_predictions(language, args, self._position(state), metrics)
        self._losses, self._evaluated_step = [], state.global_step

    def on_save(
        self, args: TrainingArguments, state: TrainerState, control: TrainerControl, **_: Any
    ) -> None:
        if self._evaluated_step == state.global_step:
            output, name = Path(args.output_dir).absolute(), f"checkpoint-{state.global_step}"
            # Each trial has a folder, whose name callbacks are not told. This one's was saved to last.
            saved = output.glob(f"*/{name}/trainer_state.json") if state.is_hyper_param_search else ()
            latest = max(saved, key=lambda path: path.stat().st_mtime_ns, default=None)
            folder = latest.parent if latest else output / name
            for recorder in self._runs.recorders.values():
                recorder.record(self._position(state), checkpoint=folder)

    def on_train_end(
        self, args: TrainingArguments, state: TrainerState, control: TrainerControl, **_: Any
    ) -> None:
        if state.global_step >= state.max_steps:
            self._runs.close(ended_by="budget")
        elif (
            self._stop_preceded == (self._evaluated_step, False) and self._evaluated_step == state.global_step
        ):
            self._runs.close(ended_by="dev rule")
        else:  # With that setting, SIGTERM ends training in good order.
            self._runs.close(KeyboardInterrupt() if getattr(args, "enable_jit_checkpoint", False) else None)

    def _add_predictions(
        self, language: str, args: TrainingArguments, position: int, metrics: dict[str, Any]
    ) -> None:
        if not (watched := self._watched) or watched.latest is None:
            return

        def read() -> dict[str, Any]:
            if args.batch_eval_metrics:
                raise ReplayError("With batch_eval_metrics, the Trainer keeps none.")
            return dict(
                zip(("predictions", "references", "sources"), watched.read(watched.latest), strict=False)
            )

        # Only the set's own name counts: one set with a metric for each language is no language's.
        for name in [name for name in metrics if name.endswith("_runtime")][-1:]:
            own = self._runs.of_language(language, stand_ins(name.removesuffix("_runtime")), common=False)
            for split in scores_by_split(own):
                self._runs.add_predictions(language, position, split, read)

    def _position(self, state: TrainerState) -> int:
        return math.ceil(round(state.epoch or 0, 6)) if self._runs.unit == "epoch" else int(state.global_step)


def _by_whole_epochs(args: TrainingArguments, state: TrainerState, batches: Any) -> bool:
    """A budget may end within an epoch, and the last evaluation is then there."""
    if args.eval_strategy != "epoch" or args.max_steps <= 0:
        return bool(args.eval_strategy == "epoch" and args.num_train_epochs % 1 == 0)
    try:
        return not state.max_steps % math.ceil(len(batches) / args.gradient_accumulation_steps)
    except TypeError:  # A stream has no length.
        return False
