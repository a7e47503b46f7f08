import numpy as np
import pytest

torch = pytest.importorskip("torch", reason="the baselines extra is not installed")

import xraybow  # noqa: E402
from xraybow import InputError  # noqa: E402
from xraybow.baselines import inference, networks, training  # noqa: E402
from xraybow.baselines.detector import NetworkDetector  # noqa: E402
from xraybow.baselines.doam import DOAM, _region_means  # noqa: E402
from xraybow.baselines.presets import ATTENTION_MODULES, DESIGNS, DOAM_FORMS  # noqa: E402
from xraybow.baselines.transforms import InputTransform, Sample  # noqa: E402
from xraybow.core import boxes  # noqa: E402

ANCHORS = [[8 * k, 6 * k] for k in range(1, 10)]


@pytest.mark.parametrize("module", [None, *DOAM_FORMS, *ATTENTION_MODULES])
@pytest.mark.parametrize("design", DESIGNS)
def test_every_network_runs_forwards_and_backwards(design, module):
    body = networks.load_backbone(design, DESIGNS[design].backbone, pretrained=False)
    network = networks.build(design, module, body, 2, ANCHORS)
    # SSD's last layers need about 270 pixels, so it gets one image.
    images = [torch.rand(3, 270, 270)] if design == "ssd" else list(torch.rand(2, 3, 64, 96))
    targets = [
        {"boxes": torch.tensor([[10.0, 12, 50, 44]]), "labels": torch.tensor([2])},
        {"boxes": torch.zeros(0, 4), "labels": torch.zeros(0, dtype=torch.int64)},
    ]
    sum(network(images, targets[: len(images)]).values()).backward()
    assert all(each.grad.isfinite().all() for each in network.parameters())
    stem = next(m for m in network.backbone.body.modules() if isinstance(m, torch.nn.Conv2d))
    assert stem.weight.grad.abs().amax(dim=(0, 2, 3)).all()


@pytest.mark.parametrize("form", DOAM_FORMS.values())
def test_doam_takes_any_size_and_ignores_the_rest_of_the_batch(form):
    module, images = DOAM(**form).eval(), torch.rand(2, 3, 23, 37)
    images[1] *= 0.3
    assert module(images).shape == (2, 4, 23, 37)
    assert torch.allclose(module(images)[1], module(images[1:])[0], atol=1e-5)


def test_the_released_form_has_the_authors_layers():
    assert sum(each.numel() for each in DOAM(released=True).parameters()) == 23_740


def test_region_means_are_block_means():
    values = torch.rand(1, 1, 7, 12)
    means = _region_means(values, 5)[0, 0]
    for y, x in np.ndindex(7, 12):
        block = values[0, 0, y // 5 * 5 :, x // 5 * 5 :][:5, :5]
        assert means[y, x].item() == pytest.approx(block.mean().item())


@pytest.mark.parametrize("side", [None, 200])
def test_boxes_follow_their_pixels_through_distortion(rng, side):
    image = np.full((200, 200, 3), 255, np.uint8)
    image[80:110, 60:130] = 0
    for _ in range(20):
        sample = Sample(image, np.array([[60.0, 80, 130, 110]]), np.array([1]))
        moved = InputTransform(side, True, 1).augment(sample, rng)
        y, x = np.nonzero(moved.image[..., 0] < 128)
        assert boxes.iou(moved.boxes, (x.min(), y.min(), x.max() + 1, y.max() + 1)) > 0.93


def test_training_resumes_and_the_model_saves(small_set, tmp_path, monkeypatch):
    scans = xraybow.load_dataset(small_set).select_views([0]).train[:3]
    model = NetworkDetector(module="doam", epochs=3, backbone="none")
    whole = model.fit(scans).weights_
    save = training._save

    def save_and_stop(*arguments):
        save(*arguments)
        raise KeyboardInterrupt

    with monkeypatch.context() as patch:
        patch.setattr(training, "CHECKPOINT_SECONDS", 0)
        patch.setattr(training, "_save", save_and_stop)
        for _ in range(2):
            with pytest.raises(KeyboardInterrupt):
                model.fit(scans, checkpoints=tmp_path)
    assert training.safetensors.safe_open(next(tmp_path.iterdir()), "pt").metadata()["step"] == "2"
    model.fit(scans, checkpoints=tmp_path)
    assert all(np.allclose(model.weights_[name], whole[name], atol=1e-5) for name in whole)

    xraybow.save_model(model, tmp_path / "m.xbow")
    found, view = model.predict(scans[:1]), scans[0].views[0]
    assert found == xraybow.load_model(tmp_path / "m.xbow").predict(scans[:1])
    heat, attention = model.evidence(scans[0], found[0])[0], model.attention_map(view)
    assert heat.shape == attention.shape == view.image().shape[:2]
    assert heat.max() > 0 and 0 < attention.max() <= 1
    grad_cam, centred = (maps[0] for maps in model.explanations(scans[0], found[0]).values())
    assert np.array_equal(grad_cam, heat) and centred.min() < 0 < centred.max()


def test_weights_of_another_network_are_refused():
    model = NetworkDetector()
    model.classes_, model.anchors_, model.architecture_ = ("gun",), [], "resnet10t"
    model.weights_ = {"head.regression_head.conv.1.weight": np.ones(96, np.float32)}
    with pytest.raises(InputError, match="do not fit fcos-light; train it again"):
        _ = model.network


@pytest.mark.parametrize(
    "setting", [{"design": "fcoss"}, {"module": "dome"}, {"preset": "gpu"}, {"epochs": -1}]
)
def test_a_mistyped_setting_is_refused(setting):
    with pytest.raises(InputError, match=r"unknown|must be positive"):
        NetworkDetector().set_params(**setting)


def test_grad_cam_is_finite_where_other_scores_underflow():
    body = networks.load_backbone("fcos-light", "resnet10t", pretrained=False)
    network = networks.build("fcos-light", None, body, 1, []).eval()
    network.head.classification_head.cls_logits.bias.data = torch.tensor([-200.0, 3])
    image = np.full((64, 64, 3), 99, np.uint8)
    assert np.isfinite(inference.grad_cam(network, image, 1, np.array([9, 9, 50, 50]))).all()


def test_a_backbone_loads_from_a_folder(tmp_path):
    import timm

    saved = timm.create_model("resnet10t")
    timm.models._hub.save_for_hf(saved, tmp_path, safe_serialization=True)
    loaded = networks.load_backbone("fcos-light", str(tmp_path), pretrained=True)
    assert torch.equal(loaded.conv1[0].weight, saved.conv1[0].weight)
    with pytest.raises(InputError, match="cannot load the backbone 'nothing'"):
        networks.load_backbone("fcos", "nothing", pretrained=True)
