"""Training: one epoch loop, one run state, one checkpoint writer, and a task for each model."""

from colorsal._util import optional_dependencies

# The extras apnet and train both provide these modules.
optional_dependencies.require_extra("train", only=("torch", "safetensors"))
