"""Batch runs: the index of input images, the job applied to each, and its executors."""
