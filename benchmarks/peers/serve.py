"""Read case indices from stdin and print their scores. Runs in the peer's environment."""

import json
import sys

import numpy as np


def create_sod_meters():
    import py_sod_metrics as peer

    return [peer.MAE(), peer.Smeasure(), peer.WeightedFmeasure(), peer.Fmeasure(), peer.Emeasure()]


def run_pysodmetrics(prediction, mask):
    meters = create_sod_meters()
    for meter in meters:
        meter.step(prediction, mask)
    return collect_sod_results(meters)


def collect_sod_results(meters):
    results = {}
    for meter in meters:
        results.update(meter.get_results())
    return {
        "mae": results["mae"],
        "s_measure": results["sm"],
        "weighted_f": results["wfm"],
        "f_max": results["fm"]["curve"].max(),
        "e_mean": results["em"]["curve"].mean(),
    }


def run_pysaliency(prediction, density, points):
    from pysaliency import metrics
    from pysaliency.roc import general_roc

    x, y = points.T
    is_unfixated = np.ones(prediction.shape, bool)
    is_unfixated[y, x] = False
    return {
        "auc_judd": general_roc(prediction[y, x], prediction[is_unfixated], judd=1)[0],
        "nss": metrics.NSS(prediction, x, y).mean(),
        "cc": metrics.CC(prediction, density),
        "sim": metrics.SIM(prediction, density),
        "kl": metrics.MIT_KLDiv(prediction, density),
    }


def run_minepy(x, y):
    from minepy import MINE

    peer = MINE(alpha=0.6, c=15)
    peer.compute_score(x, y)
    return {"mic": peer.mic()}


if __name__ == "__main__":
    function = globals()[f"run_{sys.argv[1]}"]
    cases = [list(np.load(path).values()) for path in sys.argv[2:]]
    for line in sys.stdin:
        scores = function(*cases[int(line)])
        print(json.dumps({name: float(value) for name, value in scores.items()}), flush=True)
