from . import ablation as ablation
from . import color as color
from . import importance as importance
from . import popout as popout
from . import weight_search as weight_search
from ._mic import mic as mic
