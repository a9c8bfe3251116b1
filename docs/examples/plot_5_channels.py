"""
Split attention into features
=============================

`colorsal.features.gbvs` measures contrast in color, intensity and orientation, and adds the three
up to its master map. The second row is a trial of the pop-out task, with one green and one vertical
bar among red ones. The photo is by SpaceX (public domain).
"""

import matplotlib.pyplot as plt
from skimage import data

from colorsal import features
from colorsal.studies import popout

trial = next(trial for trial in popout.trial_list(repeats=1) if trial.phase == "competition")

figure, rows = plt.subplots(2, 5, figsize=(10, 4), height_ratios=[2, 3], layout="constrained")
for axes, image in zip(rows, [data.rocket(), popout.render(trial)], strict=True):
    maps = features.gbvs(image)
    axes[0].imshow(image)
    for axis, name in zip(axes[1:], ["color", "intensity", "orientation", "master"], strict=True):
        axis.imshow(getattr(maps, name), cmap="magma", vmin=0, vmax=1)
        axis.set_title(name)
    for axis in axes:
        axis.set_axis_off()
plt.show()
