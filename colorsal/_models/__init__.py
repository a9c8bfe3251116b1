"""Networks and inference: backbones, subject, learned, apnet and the baselines."""
