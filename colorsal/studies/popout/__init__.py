"""The pop-out task (Eghdam et al. 2020, section 2.1): its trials, its stimuli and their analysis.

An observer briefly sees a field of red horizontal bars. One or two bars, the targets, differ in
color, intensity or orientation, and the observer reports which of them stood out.
"""

from colorsal.studies.popout._responses import Answer, competition, detectability, read_answers
from colorsal.studies.popout._stimuli import observe, render
from colorsal.studies.popout._trials import Trial, trial_list

__all__ = [
    "Answer",
    "Trial",
    "competition",
    "detectability",
    "observe",
    "read_answers",
    "render",
    "trial_list",
]
