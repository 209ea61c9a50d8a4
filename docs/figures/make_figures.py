"""Draws the README's chart from the tables in docs/performance.md, and its comparison of filters."""

import re
from pathlib import Path

import matplotlib.pyplot as plt
import numpy as np

import tiletool

HERE = Path(__file__).resolve().parent
# Each bar's label, and patterns for the case and the peer of its row.
BARS = [
    ("Folder of photos, to 1024 · libvips", r"\d+ photos to 1024, each", "pyvips"),
    ("Folder of small JPEGs, to 256 · libvips", r".* pictures of 500x375 to 256, each", "pyvips"),
    ("RGB 1080p to 720p · Pillow-SIMD", "RGB8 1920x1080 to 1280x720", "Pillow-SIMD"),
    ("Six resizes, mean · fast_image_resize", "geometric mean", "fast_image_resize"),
    ("Six decoders, mean · ggml", "geometric mean", "ggml"),
    ("Eleven reductions, mean · NumPy", "geometric mean", "NumPy"),
]
FILTERS = ["nearest", "area", "bilinear", "bicubic", "lanczos"]


def chart():
    page = (HERE.parent / "performance.md").read_text("utf-8")
    ratios = [float(re.search(rf"^\| {case} \| {peer} \|.*?\|.*?\| (\S+)", page, re.M)[1]) for _, case, peer in BARS]
    figure, axes = plt.subplots(figsize=(8, 2.6), layout="constrained")
    axes.bar_label(axes.barh([label for label, *_ in BARS], ratios, 0.6, color="#2a6fb0"), fmt=" %.1fx")
    axes.axvline(1, color="#333333", linewidth=1, linestyle=":")
    axes.set(xlabel="tiletool's speed over the peer's; the dotted line is a tie", xlim=(0, 1.1 * max(ratios)))
    axes.invert_yaxis()
    axes.spines[["top", "right"]].set_visible(False)
    figure.savefig(HERE / "speed.png", dpi=110)


def filters():
    """Rings get finer outwards, so whatever shows beyond the centre after a shrink is aliasing."""
    y, x = np.mgrid[-512:512, -512:512]
    rings = (127.5 + 127.5 * np.cos((x * x + y * y) * np.pi / 1450)).astype(np.uint8)
    y, x = np.mgrid[-6:6, -6:6]
    edges = np.where((np.hypot(x + 0.5, y + 0.5) < 4.6) ^ (x > y), 200, 55).astype(np.uint8)
    figure, cells = plt.subplots(2, len(FILTERS), figsize=(8, 3.4), layout="constrained")
    for row, (label, source) in zip(cells, [("1024 to 160", rings), ("12 to 160", edges)], strict=True):
        for axes, name in zip(row, FILTERS, strict=True):
            axes.imshow(tiletool.resample(source, (160, 160), name), "gray", vmin=0, vmax=255, interpolation="none")
            axes.set(xticks=[], yticks=[], title=name if source is rings else "")
        row[0].set_ylabel(label)
    figure.savefig(HERE / "filters.png", dpi=110)


if __name__ == "__main__":
    chart()
    filters()
