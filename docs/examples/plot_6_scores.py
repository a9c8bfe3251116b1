"""
Score maps against a mask
=========================

`colorsal.metrics` compares a map with the true mask of the object. Here a cat's face is pasted on
grass, so the true mask is known exactly. One synthetic image shows how scoring works, and says
nothing about which method is best. The cat is by Stefan van der Walt (CC0), and the grass is a CC0
texture from scikit-image.
"""

import matplotlib.pyplot as plt
import numpy as np
from skimage import data

import colorsal
from colorsal import metrics

y, x = np.indices((300, 451))
mask = np.hypot((x - 245) / 130, (y - 165) / 110) < 1
grass = (data.grass()[:300, :451, None] * (0.5, 0.9, 0.4)).astype(np.uint8)
photo = np.where(mask[..., None], data.chelsea(), grass)

figure, (left, right) = plt.subplots(1, 2, figsize=(9, 3.4), layout="constrained")
left.imshow(photo)
left.set_axis_off()
for method in ["subject", "rc", "ft", "center"]:
    saliency = colorsal.saliency(photo, method)
    precision, recall = metrics.precision_recall_curve(saliency, mask)
    label = f"{method}: S-measure {metrics.s_measure(saliency, mask):.2f}"
    right.plot(recall, precision, label=label)
right.set(xlabel="Recall", ylabel="Precision", xlim=(0, 1.02), ylim=(0, 1.02))
right.legend(loc="lower left")
plt.show()
