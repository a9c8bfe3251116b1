import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from colorsal import datasets, evaluation, metrics
from tests.support import write_image


def compute_redness(image):
    image[..., 1:] = 0  # this mutation must not affect the next method
    return image[..., 0]


def test_functions_score_like_their_stored_maps(mask_dataset, tmp_path):
    dataset = datasets.load(mask_dataset)
    for item in dataset:
        write_image(tmp_path / f"green/{item.name}.png", item.image()[..., 1])
    green = evaluation.Maps(tmp_path / "green", label="<b>stored</b>")
    methods = [
        compute_redness,
        lambda image: image[..., 1] / 255,
        lambda image: image[::2, ::2, :1],
        green,
    ]
    result = evaluation.evaluate(dataset, methods, cache=tmp_path)
    scores = result.scores
    assert list(scores) == ["compute_redness", "lambda", "lambda 2", green.label]
    assert scores["lambda"] == scores[green.label]
    assert scores["lambda 2"]["s_measure"] == pytest.approx(
        scores["compute_redness"]["s_measure"], abs=0.05
    )
    assert evaluation.evaluate(dataset, methods, cache=tmp_path).reused == len(dataset)

    header, first_row, *_ = str(result).splitlines()
    assert header.split()[:4] == ["5", "images", "MAE", "S"]
    assert first_row.split()[:2] == ["compute_redness", f"{scores['compute_redness']['mae']:.3f}"]
    assert "<td>&lt;b&gt;stored&lt;/b&gt;</td>" in result._repr_html_()
    pytest.importorskip("pandas")
    assert (
        result.to_frame().loc["compute_redness", "f_max"]
        == result.estimates["compute_redness"]["f_max"].value
    )


def test_a_torch_module_runs_in_eval_mode_and_its_mode_is_restored(mask_dataset):
    torch = pytest.importorskip("torch")
    model = torch.nn.Sequential(torch.nn.Conv2d(3, 1, 1, bias=False), torch.nn.Dropout()).double()
    model[0].weight.data = torch.tensor([1.0, 0, 0]).reshape(1, 3, 1, 1).double()
    model[0].eval()

    def call_model(image):
        return model[0](torch.from_numpy(image).permute(2, 0, 1) / torch.tensor(255.0).double())

    dataset = datasets.load(mask_dataset)
    scores = evaluation.evaluate(dataset, [model, call_model, compute_redness]).scores
    assert scores["Sequential"] == scores["call_model"] == scores["compute_redness"]
    assert [layer.training for layer in model.modules()] == [True, False, True]

    accumulator = evaluation.Accumulator()
    images = torch.tensor(np.array([item.image() for item in dataset])).permute(0, 3, 1, 2)
    masks = torch.tensor(np.array([item.mask() for item in dataset]))[:, None].float()
    accumulator.add(model[0](images.double() / 255), masks)
    assert accumulator.scores() == pytest.approx(scores["compute_redness"], abs=1e-12)


@pytest.mark.parametrize(
    ("method", "message"),
    [
        (lambda image: image, r"lambda on .*got \(60, 80, 3\)"),
        (lambda image: None, "must be a numeric array or tensor"),
        (lambda image: (image[0], image[0]), "one map, got a tuple of 2"),
        (lambda image: image[..., 0] * np.nan, "lambda on .*NaN"),
        (3, "a name, a callable or a Source, got int"),
    ],
)
def test_invalid_predictions_are_rejected(mask_dataset, method, message):
    with pytest.raises((ValueError, TypeError), match=message):
        evaluation.evaluate(datasets.load(mask_dataset), [method])


@settings(max_examples=25)
@given(st.integers(1, 6), st.integers(0, 6), st.integers(0, 999))
def test_accumulator_is_independent_of_batching(count, split, seed):
    rng = np.random.default_rng(seed)
    maps, masks = rng.integers(0, 256, (count, 9, 12), np.uint8), rng.random((count, 9, 12)) < 0.3
    accumulator = evaluation.Accumulator()
    accumulator.add(maps[0], masks[0])
    accumulator.reset()
    for batch in filter(len, np.split(np.arange(count), [split])):
        accumulator.add(maps[batch], masks[batch, None])
    per_image = list(map(metrics.ObjectScores, maps, masks, strict=True))
    expected = {
        name: np.mean([getattr(scores, name) for scores in per_image])
        for name in per_image[0].NAMES
    }
    expected["f_max"] = np.mean([scores.f_curve for scores in per_image], axis=0).max()
    expected["e_max"] = np.mean([scores.e_curve for scores in per_image], axis=0).max()
    expected["iou"] = np.mean([scores.iou for scores in per_image])
    expected["dice"] = np.mean([scores.dice for scores in per_image])
    assert (accumulator.images, accumulator.scores()) == (count, pytest.approx(expected))


def test_the_accumulator_of_fixations_agrees_with_evaluate(mask_dataset, tmp_path):
    (tmp_path / "f.csv").write_text("image,x,y\na,30,20\na,9,9\nb,50,40")
    dataset = datasets.load(mask_dataset / "images", fixations=tmp_path / "f.csv")
    accumulator = evaluation.Accumulator()
    for item in dataset:
        accumulator.add_fixations(
            item.image()[None, ..., 0], item.fixations().points, item.density()
        )
    expected = evaluation.evaluate(dataset, [compute_redness]).scores["compute_redness"]
    del expected["shuffled_auc"], expected["information_gain"]
    assert accumulator.scores() == pytest.approx(expected)
    with pytest.raises(ValueError, match="masks or fixations, not both"):
        accumulator.add([[0, 1]], [[0, 1]])
