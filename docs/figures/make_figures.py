"""Draws the README's chart from the tables in docs/performance.md, and its comparison of filters."""

import re
from pathlib import Path

import matplotlib.pyplot as plt
import numpy as np

import tiletool

HERE = Path(__file__).resolve().parent
# Each bar's label, and patterns for the case and the peer of its row.
COMMANDS = [
    ("Photos · pyvips", r"\d+ JPEG photos to 900", "pyvips"),
    ("Small JPEGs · pyvips", ".* JPEGs near .*", "pyvips"),
    ("Small JPEGs · OpenCV", ".* JPEGs near .*", "OpenCV"),
    ("Tiny JPEGs · OpenCV", ".* JPEGs of 64x64 .*", "OpenCV"),
    ("PNGs · pyvips", ".* PNGs .*", "pyvips"),
    ("LZW TIFFs · pyvips", ".* LZW TIFFs .*", "pyvips"),
    ("Projection of 4 GB · NumPy", ".* 4,096 MB .*", "NumPy on a memory map"),
    ("COG · GDAL", "COG of .*", "GDAL"),
    ("OME-Zarr · tensorstore", ".* OME-Zarr .*", "tensorstore script"),
    ("Model to bfloat16 · llama-quantize", "A Q4_K_M model .*", "llama-quantize"),
]
IN_MEMORY = [
    ("Seven resizes · fast_image_resize", "geometric mean", "fast_image_resize"),
    ("Eleven reductions · NumPy", "geometric mean", "NumPy"),
    ("Six decoders · ggml", "geometric mean", "ggml"),
]
FILTERS = ["nearest", "area", "bilinear", "bicubic", "lanczos"]


def chart():
    page = (HERE.parent / "performance.md").read_text("utf-8")
    groups = {"Whole commands": COMMANDS, "In memory, geometric means": IN_MEMORY}
    heights = list(map(len, groups.values()))
    figure, panels = plt.subplots(2, figsize=(8, 4.9), layout="constrained", sharex=True, height_ratios=heights)
    for axes, (title, bars) in zip(panels, groups.items(), strict=True):
        rows = (re.search(rf"^\| {case} \| {peer} \|.*?\| \**([\d.]+)", page, re.M) for _, case, peer in bars)
        ratios = [float(row[1]) for row in rows]
        colors = ["#2a6fb0" if ratio >= 1 else "#c2622d" for ratio in ratios]
        axes.bar_label(axes.barh([label for label, *_ in bars], ratios, 0.6, color=colors), fmt=" %.2fx")
        axes.axvline(1, color="#333333", linewidth=1, linestyle=":")
        axes.set_title(title, loc="left", fontsize=10)
        axes.margins(x=0.1)
        axes.invert_yaxis()
        axes.spines[["top", "right"]].set_visible(False)
    axes.set_xlabel("tiletool's speed over the peer's, on an AMD Zen 3; the dotted line is a tie")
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
