"""Apart from the package, which imports everything else."""

VERSION = "0.3.0.dev0"
