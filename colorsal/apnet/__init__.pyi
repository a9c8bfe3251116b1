from . import training as training
from ._api import MODELS as MODELS
from ._api import FixationModel as FixationModel
from ._api import density as density
from ._api import load as load
