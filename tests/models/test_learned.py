import json
import subprocess
import sys
from functools import partial
from itertools import islice
from pathlib import Path

import numpy as np
import pytest
from hypothesis import given
from scipy.sparse import csgraph

import colorsal
from colorsal import datasets, fast, metrics
from colorsal._image import lab
from colorsal._models import learned
from colorsal._models.cache import FileVersion
from colorsal._models.learned import graph
from colorsal._models.learned.statistics import compute_region_statistics
from colorsal.fast._cpu import Labels
from tests.support import (
    generate_small_images,
    get_shared_path,
    load_sample,
    make_blobs,
    make_noise,
    read_pixels,
    run_on_instruction_sets,
    write_image,
)

PHOTO = load_sample(400, 267)


def read_weights(path):
    return learned.load_weights(FileVersion.from_path(path))


def test_accuracy_exceeds_rncw_on_ecssd():
    def compute_scores(method):
        pairs = ((colorsal.saliency(item.path, method), item.mask()) for item in items)
        return np.mean([(metrics.mae(*pair), metrics.s_measure(*pair)) for pair in pairs], 0)

    items = datasets.load(get_shared_path("data/ECSSD"))
    (error, structure), (rncw_error, rncw_structure) = (
        compute_scores("learned"),
        compute_scores("rncw"),
    )
    assert error <= min(0.105, 0.6 * rncw_error)
    assert structure >= max(0.805, rncw_structure + 0.08)


def test_inference_needs_no_torch_and_weights_are_under_1_mb():
    code = """if True:
        import sys, colorsal, colorsal.data
        assert colorsal.saliency(colorsal.data.SAMPLE_PHOTO, "learned").max() > 0.9
        print("torch" in sys.modules)"""
    assert subprocess.check_output([sys.executable, "-c", code], text=True).strip() == "False"
    assert learned.SHIPPED_PATH.stat().st_size < 1_000_000


def test_every_interface_gives_the_same_map():
    expected = learned.compute_learned_map(PHOTO)
    assert (expected.dtype, expected.shape) == (np.float32, PHOTO.shape[:2])
    np.testing.assert_array_equal(colorsal.saliency(PHOTO / 255, "learned"), expected)
    np.testing.assert_equal(list(fast.batch([PHOTO] * 4, "learned")), [expected] * 4)
    np.testing.assert_array_equal(
        colorsal.cut(PHOTO, method="learned"), colorsal.cut(PHOTO, expected)
    )
    assert colorsal.crop(PHOTO, 1, method="learned") == colorsal.crop(PHOTO, 1, expected)
    large = np.kron(PHOTO, np.ones((3, 3, 1), np.uint8))
    np.testing.assert_allclose(learned.compute_learned_map(large)[1::3, 1::3], expected, atol=1e-6)
    with pytest.raises(ValueError, match="no cuda backend"):
        colorsal.saliency(PHOTO, "learned", backend="cuda")


@given(generate_small_images())
def test_maps_lie_between_0_and_1(image):
    saliency = learned.compute_learned_map(image)
    assert 0 <= saliency.min() <= saliency.max() <= 1


def test_uniform_image_gives_zeros():
    assert not learned.compute_learned_map(np.full((300, 400), 90, np.uint8)).any()


def test_map_is_equivariant_to_horizontal_flips():
    labels, weights = graph.segment_image(PHOTO), read_weights(learned.SHIPPED_PATH)
    flipped_labels = Labels(labels.image[:, ::-1].copy(), labels.region_count)
    original, flipped = (
        graph.build_graph(PHOTO, labels),
        graph.build_graph(PHOTO[:, ::-1].copy(), flipped_labels),
    )
    np.testing.assert_allclose(original.features[:, :-4], flipped.features[:, :-4], atol=1e-3)
    # RC's center prior has an offset of half a pixel.
    np.testing.assert_allclose(original.features[:, -4:], flipped.features[:, -4:], atol=0.02)
    np.testing.assert_allclose(
        learned.compute_logits(original, weights),
        learned.compute_logits(flipped, weights),
        atol=0.1,
    )
    assert (
        np.abs(
            learned.compute_learned_map(PHOTO[:, ::-1])[:, ::-1]
            - learned.compute_learned_map(PHOTO)
        ).mean()
        < 0.005
    )


@given(generate_small_images())
def test_region_statistics_match_the_numpy_reference(image):
    labels = fast.segment(image, k=10, min_size=5)
    count, padded = labels.max() + 1, np.pad(image.astype(int), ((2, 2), (2, 2), (0, 0)), "edge")
    statistics, rows = compute_region_statistics(image, labels, count), labels[::2]
    gray = padded @ [1, 2, 1] // 4
    vertical_gradients = np.abs(padded[2:-2, 2:-2] - padded[:-4, 2:-2]).max(-1)
    planes = {0: image[..., 0], 2: image[..., 2], 11: vertical_gradients, 12: np.ones(labels.shape)}
    planes[3] = np.abs(gray[2:-2, 1:-3] - gray[2:-2, 3:-1])
    planes[4] = np.abs(gray[1:-3, 2:-2] - gray[3:-1, 2:-2])
    for column, plane in planes.items():
        expected = np.bincount(rows.ravel(), plane[::2].ravel(), count)
        np.testing.assert_array_equal(statistics.sums[:, column], expected)
    borders, is_off_diagonal = np.zeros((count, count, 3)), ~np.eye(count, dtype=bool)
    horizontal_gradients = np.abs(padded[2:-2, 1:-4] - padded[2:-2, 4:-1]).max(-1)[::2]
    np.add.at(borders, (rows[:, :-1], rows[:, 1:], 0), 2)
    np.add.at(borders, (rows[1:], rows[:-1], 1), 1)
    np.add.at(borders, (rows[:, :-1], rows[:, 1:], 2), 2 * horizontal_gradients)
    np.add.at(borders, (rows[1:], rows[:-1], 2), vertical_gradients[2::2])
    np.testing.assert_array_equal(statistics.borders[is_off_diagonal], borders[is_off_diagonal])


def test_geodesic_features_match_dijkstra():
    labels = graph.segment_image(PHOTO)
    region_graph, statistics = (
        graph.build_graph(PHOTO, labels),
        compute_region_statistics(PHOTO, *labels),
    )
    colors = lab.convert_to_lab(
        (statistics.sums[:, :3] / statistics.sums[:, -1:] / 255).astype(np.float32)
    )
    sources, targets = region_graph.edges.T
    costs = np.zeros((labels.region_count,) * 2)
    costs[sources, targets] = np.linalg.norm(colors[sources] - colors[targets], axis=1) + 1e-6
    top_distances = csgraph.dijkstra(
        costs, indices=np.flatnonzero(statistics.contacts[:, 2]), min_only=True
    )
    np.testing.assert_allclose(region_graph.features[:, -8], np.log(4 + top_distances), atol=1e-3)


def test_native_network_matches_torch():
    torch = pytest.importorskip("torch")
    from colorsal._models.learned.network import RegionScorer
    from colorsal._training.tasks.learned import GraphSample, collate_samples

    graphs = [
        graph.build_graph(rgb, graph.segment_image(rgb))
        for rgb in (PHOTO, load_sample(), make_noise(3, 3))
    ]
    torch.manual_seed(0)
    features = torch.from_numpy(graphs[0].features)
    model = RegionScorer(features.mean(0), features.std(0) + 0.1)
    for layer in model.layers:
        layer.send.weight.data *= 4  # makes the attention weights non-uniform
    batch = collate_samples(
        [GraphSample(region_graph, region_graph.geometry[:, 2]) for region_graph in graphs]
    )
    for region_graph, expected in zip(
        graphs, model(*map(torch.from_numpy, batch[:3])), strict=True
    ):
        for actual in run_on_instruction_sets(
            partial(learned.compute_logits, region_graph, model.export_weights())
        ):
            np.testing.assert_allclose(actual, expected.detach()[: len(actual)], atol=2e-4)


@pytest.fixture(scope="module")
def green_squares(tmp_path_factory):
    """The mask is the green square, although the red one has more contrast."""
    directory, rng = tmp_path_factory.mktemp("squares"), np.random.default_rng(0)
    for index in range(20):
        image = make_blobs(48, 96, index) // 8 + np.uint8(100)
        for left, color in zip(
            rng.permutation([12, 60]), [(90, 150, 90), (255, 0, 0)], strict=True
        ):
            image[12:36, left : left + 24] = color
        write_image(directory / "images" / f"{index:02}.png", image)
        write_image(directory / "masks" / f"{index:02}.png", image[..., 1] == 150)
    return directory


def test_train_command_learns_custom_masks(cli, green_squares):
    pytest.importorskip("torch")
    assert cli("train", green_squares, "--epochs", "12", "--validation", "18", "19")[0] == 0
    with np.load("training/checkpoint.npz") as stored:
        assert "/" not in json.loads(str(stored["colorsal"]))["command"]
    method = "learned:checkpoint=training/checkpoint.npz"
    assert cli("cut", green_squares / "images/19.png", "-o", "out", "--method", method)[0] == 0
    assert (
        metrics.mae(read_pixels("out/19.png", "L"), datasets.load(green_squares)[19].mask()) < 0.01
    )
    assert "pass --overwrite" in cli("train", green_squares, "--epochs", "13")[2]
    assert "--mirror does not apply to learned" in cli("train", green_squares, "--mirror")[2]


def test_resumed_run_gives_the_same_weights(green_squares, tmp_path):
    pytest.importorskip("torch")
    from colorsal._training.loop import TrainingRun
    from colorsal._training.tasks.learned import LearnedTask

    def start_run(name):
        task = LearnedTask(items[:6], items[6:8], epochs=3)
        return TrainingRun(task, tmp_path / name).iter_epochs()

    items = datasets.load(green_squares).items
    expected_losses = list(start_run("complete"))
    expected = read_weights(tmp_path / "complete/checkpoint.npz").values
    assert list(islice(start_run("resumed"), 2)) == expected_losses[:2]
    for _ in range(2):  # the second iteration restores the deleted checkpoint
        assert list(start_run("resumed")) == expected_losses
        path = tmp_path / "resumed/checkpoint.npz"
        np.testing.assert_array_equal(read_weights(path).values, expected)
        path.unlink()


def test_invalid_checkpoints_are_rejected(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    values, layer_count = read_weights(learned.SHIPPED_PATH)
    for name, version, array in [
        ("newer", 2, values),
        ("short", 1, values[1:]),
        ("nan", 1, values * np.nan),
    ]:
        metadata = {"format_version": version, "layers": layer_count}
        np.savez(name, colorsal=json.dumps(metadata), values=array)
    Path("truncated.npz").write_bytes(learned.SHIPPED_PATH.read_bytes()[:999])
    np.savez("pickled", colorsal=np.array([{}]))
    np.save("array", values)
    paths = list(Path().iterdir())
    assert len(paths) == 6
    for path in paths:
        with pytest.raises(ValueError, match=f"{path}: (not a checkpoint|format version 2)"):
            colorsal.saliency(PHOTO, "learned", checkpoint=path)
