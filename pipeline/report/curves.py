"""Training curves: as a picture, and as TensorBoard's logs."""

import io
from collections.abc import Sequence
from pathlib import Path

from livlr.pipeline.store.files import publishing
from livlr.pipeline.training.card import Card, Epoch

BLUE, ORANGE = "#2563eb", "#c2570c"


def draw_curves(card: Card, kind: str) -> bytes:
    """An "svg" or a "png"."""
    from matplotlib.figure import Figure
    from matplotlib.ticker import MaxNLocator, PercentFormatter

    epochs, validated = [epoch.epoch for epoch in card.history], card.history[0].val_accuracy is not None
    figure = Figure(figsize=(5.2, 4.2 if validated else 2.4), layout="constrained")
    axes = figure.subplots(1 + validated, sharex=True, squeeze=False)[:, 0]
    axes[0].plot(epochs, [epoch.loss for epoch in card.history], ".-", color=BLUE, label="training")
    axes[0].set_ylabel("loss")
    if validated:
        axes[0].plot(epochs, [epoch.val_loss for epoch in card.history], ".-", color=ORANGE, label="validation")
        axes[1].plot(epochs, [epoch.val_accuracy for epoch in card.history], ".-", color=ORANGE)
        axes[1].set_ylabel("validation accuracy")
        axes[1].yaxis.set_major_formatter(PercentFormatter(1))
    for own in axes:
        own.axvline(card.best_epoch, color="grey", linestyle=":", label="epoch kept")
        own.spines[["top", "right"]].set_visible(False)
    axes[0].legend(frameon=False)
    axes[-1].set_xlabel("epoch")
    axes[-1].xaxis.set_major_locator(MaxNLocator(integer=True))
    figure.savefig(picture := io.BytesIO(), format=kind)
    return picture.getvalue()


def write_tensorboard(folder: Path, history: Sequence[Epoch]) -> None:
    """The whole history, under one name. It only ever grows at its end, as TensorBoard expects."""
    from tensorboard.compat.proto.event_pb2 import Event
    from tensorboard.summary.writer.record_writer import RecordWriter

    with publishing(folder / "events.out.tfevents.livlr") as temporary, temporary.open("wb") as file:
        writer, elapsed = RecordWriter(file), 0.0
        writer.write(Event(file_version="brain.Event:2").SerializeToString())
        for epoch in history:
            event = Event(step=epoch.epoch, wall_time=(elapsed := elapsed + epoch.seconds))
            for tag, value in {
                "loss/train": epoch.loss,
                "loss/val": epoch.val_loss,
                "accuracy/val": epoch.val_accuracy,
            }.items():
                if value is not None:
                    event.summary.value.add(tag=tag, simple_value=value)
            writer.write(event.SerializeToString())
