"""
Remove the background
=====================

`colorsal.cut` returns a hard mask, and `colorsal.cutout` an image with soft edges. The second row
shows a failure: the network takes most of the gray camera for background. The photos are by Rachel
Michetti and Lav Varshney (both CC0).
"""

import matplotlib.pyplot as plt
from skimage import data

import colorsal

figure, rows = plt.subplots(2, 3, figsize=(9, 5.6), height_ratios=[2, 3], layout="constrained")
for axes, photo in zip(rows, [data.coffee(), data.camera()], strict=True):
    panels = {
        "Photo": photo,
        "cut": colorsal.cut(photo),
        "cutout": colorsal.cutout(photo, background="#9cc3e6"),
    }
    for axis, (title, image) in zip(axes, panels.items(), strict=True):
        axis.imshow(image, cmap="gray")
        axis.set_title(title)
        axis.set_axis_off()
plt.show()
