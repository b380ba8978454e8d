"""Exports a detector that returns its final boxes from one run, however many there are."""

import argparse
from pathlib import Path
from typing import Any

import torch
from torch import Tensor, nn
from torchvision.ops import box_convert, nms
from transformers import DetrForObjectDetection

MEAN, DEVIATION = (0.485, 0.456, 0.406), (0.229, 0.224, 0.225)


class Detect(nn.Module):
    """From an image of bytes, [height, width, 3], to boxes in its pixels, best first."""

    def __init__(self, model: Any, least_score: float, most_overlap: float = 0.5) -> None:
        super().__init__()
        self.model, self.least_score, self.most_overlap = model, least_score, most_overlap

    def forward(self, image: Tensor) -> dict[str, Tensor]:
        pixels = (image / 255 - torch.tensor(MEAN)) / torch.tensor(DEVIATION)
        found = self.model(pixels.permute(2, 0, 1)[None])
        scores, labels = found.logits[0].softmax(1)[:, :-1].max(1)
        height, width = image.shape[:2]
        boxes = box_convert(found.pred_boxes[0], "cxcywh", "xyxy") * torch.tensor([width, height, width, height])
        sure = scores > self.least_score
        boxes, scores, labels = boxes[sure], scores[sure], labels[sure]
        # Each class is moved to a place of its own, so that it suppresses only itself.
        kept = nms(boxes + labels[:, None] * 2 * max(height, width), scores, self.most_overlap)
        return {"boxes": boxes[kept], "scores": scores[kept], "labels": labels[kept]}


def export_detector(detector: Detect, path: Path, height: int, width: int) -> None:
    with torch.no_grad():
        torch.export.save(
            torch.export.export(detector.eval(), (torch.zeros(height, width, 3, dtype=torch.uint8),)), path
        )


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("output", type=Path)
    parser.add_argument("--model", default="facebook/detr-resnet-50")
    parser.add_argument("--size", type=int, nargs=2, default=[480, 640], metavar=("HEIGHT", "WIDTH"))
    parser.add_argument("--least-score", type=float, default=0.5)
    options = parser.parse_args()
    export_detector(
        Detect(DetrForObjectDetection.from_pretrained(options.model), options.least_score),
        options.output,
        *options.size,
    )
