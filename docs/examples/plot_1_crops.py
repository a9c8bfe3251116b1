"""
Crop to any shape
=================

`colorsal.crop` positions the largest box of an aspect ratio on the subject. On a portrait it
keeps the face, which a wide crop from the center cuts off. The photo is by NASA (public domain).
"""

import matplotlib.pyplot as plt
from matplotlib.patches import Rectangle
from skimage import data

import colorsal

photo = data.astronaut()
height, width = photo.shape[:2]

figure, axes = plt.subplots(1, 3, figsize=(9, 3.6), layout="constrained")
for axis, aspect in zip(axes, ["16:9", "5:2", "9:16"], strict=True):
    left, top, right, bottom = colorsal.crop(photo, aspect)
    size = right - left, bottom - top
    centered = (width - size[0]) / 2, (height - size[1]) / 2
    axis.imshow(photo)
    axis.add_patch(Rectangle((left, top), *size, fill=False, color="lime", lw=3, label="colorsal"))
    axis.add_patch(Rectangle(centered, *size, fill=False, color="cyan", ls="--", label="center"))
    axis.set_title(aspect)
    axis.set_axis_off()
figure.legend(*axes[0].get_legend_handles_labels(), loc="outside lower center", ncols=2)
plt.show()
