"""A detector and a world that are small enough for the whole loop to run in seconds.

The world has red and green squares on grey. The detector is pretrained on large squares only, so
it fails on the world's small ones, except as a teacher, whose larger input makes them large.
"""

import os
from pathlib import Path

import cv2
import numpy as np
import torch
from torch import nn
from torch.nn import functional
from torchvision.ops import generalized_box_iou_loss

from slap_ros.core.boxes import Box, in_ignore_regions
from slap_ros.core.detections import corners
from slap_ros.models.protocol import Evidence, Target

COLOURS = {"person": (220, 40, 40), "pallet": (40, 200, 60), "cone": (40, 60, 230)}
CLASSES = dict(enumerate(COLOURS))
FOREIGN_CLASSES = dict(enumerate(["Mensch", "Palette", "Kegel"]))
WIDTH, HEIGHT = 192, 144

# So that nodes and commands in other processes find this adapter too.
os.environ["PYTHONPATH"] = os.pathsep.join(
    filter(None, [str(Path(__file__).parent), os.environ.get("PYTHONPATH")])
)


class Network(nn.Module):
    def __init__(self):
        super().__init__()
        self.body = nn.Sequential(
            *(nn.Conv2d(3, 12, 4, 2, 1), nn.ReLU()),
            *(nn.Conv2d(12, 24, 4, 2, 1), nn.ReLU()),
            *(nn.Conv2d(24, 24, 3, 1, 1), nn.ReLU()),
            *(nn.Conv2d(24, 24, 3, 1, 2, dilation=2), nn.ReLU()),
        )
        self.head = nn.Conv2d(24, 4 + len(CLASSES), 1)

    def dense(self, images):
        out = self.head(self.body((images - 0.5) * 4))
        ones = torch.ones_like(out[:, :1])
        x, y = ones.cumsum(3) - 0.5, ones.cumsum(2) - 0.5
        centres = torch.cat([x, y, x, y], 1)
        size = torch.cat(
            [ones.sum(3, keepdim=True) * ones, ones.sum(2, keepdim=True) * ones] * 2, 1
        )
        reach = torch.cat([-functional.softplus(out[:, :2]), functional.softplus(out[:, 2:4])], 1)
        boxes, centres = (
            t.flatten(2).transpose(1, 2) for t in ((centres + reach) / size, centres / size)
        )
        return boxes, centres[..., :2], out[:, 4:] - 3

    def forward(self, images):
        boxes, _, logits = self.dense(images)
        peaks = logits >= functional.max_pool2d(logits, 5, 1, 2)
        return boxes, (logits.sigmoid() * (peaks * 0.999 + 0.001)).flatten(2).transpose(1, 2)


class Toy:
    classes = CLASSES

    def __init__(self, weights):
        self.network = Network()
        if weights:
            self.network.load_state_dict(torch.load(weights))

    def losses(self, images, targets, evidence):
        boxes, centres, logits = (t.cpu() for t in self.network.dense(images))
        each = zip(boxes, centres, logits.flatten(2).transpose(1, 2), targets, strict=True)
        return torch.stack([_loss(*one, list(evidence.seen)) for one in each])


class Foreign(Toy):
    classes = FOREIGN_CLASSES


class Greedy(Toy):
    """Runs out of GPU memory for as long as the file that $FULL_GPU names exists."""

    def losses(self, *arguments):
        if Path(os.environ["FULL_GPU"]).exists():
            raise torch.OutOfMemoryError("CUDA out of memory. Tried to allocate 2.00 GiB")
        return super().losses(*arguments)


class Heavy(Toy):
    """Has 60 MB of weights, so that sending a version takes a while."""

    def __init__(self, weights):
        super().__init__(weights)
        self.network.register_buffer("ballast", torch.zeros(15_000_000))


def _loss(boxes, centres, logits, target, taught):
    wanted = torch.zeros_like(logits)
    weight = torch.zeros_like(logits)
    weight[:, taught] = 1
    weight[in_ignore_regions(boxes.detach().numpy(), target.ignore.numpy())] = 0
    loss = 0
    for box, number in zip(target.boxes, target.classes, strict=True):
        nearest = (centres - (box[:2] + box[2:]) / 2).norm(dim=1).topk(4, largest=False).indices
        wanted[nearest, number] = weight[nearest, number] = 1
        loss = loss + 2 * generalized_box_iou_loss(boxes[nearest], box.expand(4, 4), "sum")
    loss = loss + functional.binary_cross_entropy_with_logits(
        logits, wanted, weight, reduction="sum"
    )
    return loss / max(4 * len(target.boxes), 1)


def paint(boxes, rng, size=(WIDTH, HEIGHT)):
    image = (
        rng.normal(rng.uniform(100, 130), 4, (size[1], size[0], 3)).clip(0, 255).astype(np.uint8)
    )
    for box in boxes:
        x0, y0, x1, y1 = map(int, box.xyxy)
        image[y0:y1, x0:x1] = COLOURS[box.name]
    return image


def lanes(index, names=("person", "pallet", "person"), side=20):
    """A square in each lane, swinging from side to side."""
    boxes = []
    for lane, name in enumerate(names):
        x = round((WIDTH - side) / 2 + 75 * np.sin(index * (0.05 + 0.013 * lane) + 2 * lane))
        y = round(14 + 48 * lane + 8 * np.sin(index * 0.11 + lane))
        boxes.append(Box(name, (x, y, x + side, y + side)))
    return boxes


def scene(index, fixed=None, **world):
    """Frame `index` of the world, and its boxes. `fixed` is a sign that looks much like one."""
    boxes = lanes(index, **world)
    image = paint(boxes, np.random.default_rng(index))
    if fixed:
        x0, y0, x1, y1 = fixed.xyxy
        image[y0:y1, x0:x1] = (225, 40, 105)
    return image, boxes


def write_video(path, indices):
    path = path.with_suffix(".avi")
    writer = cv2.VideoWriter(str(path), cv2.VideoWriter.fourcc(*"FFV1"), 10, (WIDTH, HEIGHT))
    for index in indices:
        writer.write(scene(index)[0][..., ::-1].copy())
    writer.release()
    return path


def write_frames(folder, indices, **world):
    folder.mkdir(parents=True, exist_ok=True)
    for index in indices:
        cv2.imwrite(str(folder / f"{index}.png"), scene(index, **world)[0][..., ::-1])
    return folder


def pretrain(path):
    torch.manual_seed(0)
    rng = np.random.default_rng(0)
    toy, steps = Toy(""), 500
    optimizer = torch.optim.Adam(toy.network.parameters())
    schedule = torch.optim.lr_scheduler.OneCycleLR(optimizer, 8e-3, total_steps=steps)
    for _ in range(steps):
        images, targets = [], []
        for _ in range(8):
            number, side = int(rng.integers(len(CLASSES))), int(rng.integers(13, 25))
            x, y = rng.integers(0, 48 - side, 2)
            box = Box(CLASSES[number], (x, y, x + side, y + side))
            images.append(paint([box], rng, (48, 48)))
            fractions = torch.from_numpy(corners([box]) / 48)
            targets.append(Target(fractions, torch.tensor([number]), torch.zeros(0, 4)))
        batch = torch.from_numpy(np.stack(images)).permute(0, 3, 1, 2) / 255
        optimizer.zero_grad()
        toy.losses(
            batch, targets, Evidence(frozenset(CLASSES), frozenset(CLASSES))
        ).mean().backward()
        optimizer.step()
        schedule.step()
    torch.save(toy.network.state_dict(), path)


def settings(weights):
    return {
        "model": f"python:toy.Toy:{weights}",
        "engine": "torch",
        "device": "cpu",
        "input_size": 80,
        "threshold": 0.5,
        "labeling.teacher_size": 220,
        "labeling.positive_score": 0.6,
        "labeling.stretch_seconds": 0.2,
        "labeling.block_seconds": 2,
        "training.batch_size": 4,
        "training.views_per_frame": 12,
        "training.learning_rate": 0.003,
        "training.average": 0.9,
        "gate.every_steps": 60,
    }
