"""
Compare the methods
===================

`colorsal.saliency` runs any method by its name. The upper row looks for the whole object, and the
last three maps of the lower row predict where people look. The photo is by NASA (public domain).
"""

import matplotlib.pyplot as plt
from skimage import data

import colorsal

photo = data.astronaut()
methods = ["subject", "learned", "rncw", "hc", "gaze", "gbvs", "itti"]

figure, axes = plt.subplots(2, 4, figsize=(9, 5.1), layout="constrained")
panels = {"Photo": photo} | {method: colorsal.saliency(photo, method) for method in methods}
for axis, (title, image) in zip(axes.flat, panels.items(), strict=True):
    axis.imshow(image, cmap="magma", vmin=0, vmax=1)
    axis.set_title(title)
    axis.set_axis_off()
plt.show()
