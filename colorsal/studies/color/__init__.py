"""A study of what color adds to attention (Wang et al. 2022, section 4).

People view each photo either in color or as its gray twin. The difference in attention score (DAS)
at a pixel is the attention that it gets in color minus the attention that it gets in gray.
"""

from colorsal.studies.color._analysis import ColorStudy, study
from colorsal.studies.color._viewing import gray_twin, viewing_list

__all__ = ["ColorStudy", "gray_twin", "study", "viewing_list"]
