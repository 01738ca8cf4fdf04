"""Fine-tune a judge's network with transformers' Trainer, from the latest whole checkpoint."""

import logging
import math
import os
import shutil
import time
from collections.abc import Callable, Iterator, Sequence
from contextlib import suppress
from pathlib import Path
from typing import Any

import msgspec
import numpy as np
import torch
import transformers

from fr_hpc.errors import RequestError
from fr_hpc.models.devices import without_cudnn_attention
from fr_hpc.models.loading import load_weights, pretrained
from fr_hpc.training.lessons import Lesson
from fr_hpc.training.options import TrainOptions
from fr_hpc.training.student import Student
from fr_hpc.validation.judges.grounding import GroundingJudge
from fr_hpc.validation.judges.trained import Lineage
from fr_hpc.validation.roles import Pair
from fr_hpc.validation.subject import Subject

log = logging.getLogger(__name__)

WARM_UP_SHARE = 0.1


def train(
    student: Student,
    lessons: Sequence[Lesson],
    lineage: Lineage,
    options: TrainOptions,
    folder: Path,
    device: str,
    on_progress: Callable[[float], None],
) -> Path:
    """Returns the last checkpoint in `folder`, which loads as a model. Progress runs up to 1."""
    tokenizer = student.embedded.load_tokenizer()
    examples = [example for lesson in lessons for example in _encoded(student, lesson)]
    steps = options.epochs * math.ceil(len(examples) / options.batch_size)
    done = max(_checkpoints(folder), default=0)
    log.info("Training on %s, from step %d of %d.", device, done, steps)
    on_progress(done / steps)
    if done < steps:
        network = _network(student.embedded.name, options.trained_layers)
        network.config.frhpc = msgspec.to_builtins(lineage)
        if getattr(network.config, "type_vocab_size", 0) <= 1:  # as `Classifier` calls it
            examples = [{k: v for k, v in e.items() if k != "token_type_ids"} for e in examples]
        trainer = transformers.Trainer(
            network,
            _arguments(options, folder / f"attempt-{os.urandom(3).hex()}", steps, device),
            train_dataset=examples,
            processing_class=tokenizer,
            data_collator=transformers.DataCollatorWithPadding(tokenizer),
            compute_loss_func=_loss,
            callbacks=[_Checkpointing(folder, options.checkpoint_s, on_progress)],
        )
        with without_cudnn_attention():
            trainer.train(str(_checkpoints(folder)[done]) if done else None)
    return _checkpoints(folder)[steps]


def _encoded(student: Student, lesson: Lesson) -> Iterator[dict[str, Any]]:
    """As the judge reads it in use. Of a long passage, the part with most of the claim's words."""
    model, (passage, claim) = student.embedded, student.pair(*lesson[:2], Subject())
    parts = student.windows(passage) if isinstance(student, GroundingJudge) else [passage]
    with suppress(RequestError):  # a claim that is too long for it, in use too
        (alone,), *windows = model.encode([Pair(part, claim) for part in ("", *parts)])
        rows = [row for each in windows for row in each]
        ids, segments = max(rows, key=lambda row: np.isin(row[0], alone[0]).sum()).tolist()
        # The weight goes into the target, where it scales the cross-entropy.
        target = [lesson.weight * chance for chance in model.in_its_order(lesson.answer)]
        yield {"input_ids": ids, "token_type_ids": segments, "labels": target}


def _loss(outputs: Any, labels: Any, **_: Any) -> Any:
    return torch.nn.functional.cross_entropy(outputs.logits.float(), labels)


def _network(name: str, trained_share: float) -> Any:
    """The embeddings and lower layers stay as they are, which halves the work and forgets less."""
    kind = transformers.AutoModelForSequenceClassification
    network = load_weights(
        lambda **options: pretrained(kind, name, dtype=torch.float32, **options),
        f"the model '{name}'",
    )
    body = network.base_model.requires_grad_(False)
    lists = [each for each in body.modules() if isinstance(each, torch.nn.ModuleList)]
    layers = max(lists, key=len)
    trained = layers[-math.ceil(trained_share * len(layers)) :].requires_grad_(True)
    for module in set(body.modules()) - set(trained.modules()):
        if isinstance(module, torch.nn.Dropout):
            module.p = 0.0
    return network


def _arguments(options: TrainOptions, folder: Path, steps: int, device: str) -> Any:
    return transformers.TrainingArguments(
        str(folder),
        max_steps=steps,
        warmup_steps=int(WARM_UP_SHARE * steps),
        learning_rate=options.learning_rate,
        per_device_train_batch_size=options.batch_size,
        train_sampling_strategy="group_by_length",
        seed=options.seed,
        use_cpu=device == "cpu",
        bf16=device != "cpu" and torch.cuda.is_bf16_supported(including_emulation=False),
        dataloader_pin_memory=device != "cpu",
        save_strategy="no",
        logging_steps=max(1, steps // 20),
        report_to="none",
        disable_tqdm=True,
    )


def _checkpoints(folder: Path) -> dict[int, Path]:
    return {int(path.name.removeprefix("step-")): path for path in folder.glob("step-*")}


class _Checkpointing(transformers.TrainerCallback):  # type: ignore[misc]
    """Saves by the clock. A kill may tear a checkpoint, so only a rename makes one count."""

    def __init__(self, folder: Path, every_s: float, on_progress: Callable[[float], None]) -> None:
        self._folder, self._every_s, self._on_progress = folder, every_s, on_progress
        self._saved_at = time.monotonic()

    def on_step_end(self, args: Any, state: Any, control: Any, **_: Any) -> None:
        self._on_progress(state.global_step / state.max_steps)
        is_due = time.monotonic() - self._saved_at >= self._every_s
        control.should_save = is_due or state.global_step == state.max_steps

    def on_save(self, args: Any, state: Any, control: Any, **_: Any) -> None:
        step, earlier = state.global_step, _checkpoints(self._folder)
        if step not in earlier:  # A worker that was taken for dead may still be at it.
            Path(args.output_dir, f"checkpoint-{step}").rename(self._folder / f"step-{step}")
        for number in earlier:
            if number < step:
                shutil.rmtree(earlier[number], ignore_errors=True)
        self._saved_at = time.monotonic()
