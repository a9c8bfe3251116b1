"""Files that ship with the package."""

from pathlib import Path

SAMPLE_PHOTO = Path(__file__).with_name("coffee.jpg")
"""A cup of coffee by Rachel Michetti, courtesy of Pikolo Espresso Bar (CC0, via scikit-image)."""

DEFAULT_PRIOR = Path(__file__).with_name("osie_color_prior.json")
"""Estimated on OSIE 1101-1700 (Xu et al. 2014), with GBVS substituted for the gray viewing."""
