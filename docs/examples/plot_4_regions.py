"""
See the regions behind RC
=========================

Region contrast (RC) first splits a photo with `colorsal.fast.segment`, and then gives each region
one score. A larger ``k`` makes larger regions. The photo is by Rachel Michetti (CC0).
"""

import matplotlib.pyplot as plt
from skimage import data, segmentation

from colorsal import fast

photo = data.coffee()

figure, axes = plt.subplots(2, 3, figsize=(9, 4.5), layout="constrained")
for (region_axis, map_axis), k in zip(axes.T, [15, 50, 300], strict=True):
    labels = fast.segment(photo, k=k)
    region_axis.imshow(segmentation.mark_boundaries(photo, labels, color=(1, 1, 1)))
    region_axis.set_title(f"k={k}: {labels.max() + 1} regions")
    map_axis.imshow(fast.rc(photo, k=k), cmap="magma")
    region_axis.set_axis_off()
    map_axis.set_axis_off()
plt.show()
