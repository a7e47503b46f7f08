"""Training a network, with checkpoints that it resumes from."""

import json
import math
import time
from collections.abc import Callable, Iterator, Sequence
from contextlib import closing, contextmanager
from functools import cache, partial
from pathlib import Path
from typing import Any

import numpy as np
import safetensors.torch
import torch
from torch import Tensor, nn
from torch.utils._pytree import tree_map

from xraybow._runtime import storage
from xraybow._runtime.parallel import parallel_stream, progress
from xraybow.baselines.presets import Preset
from xraybow.baselines.transforms import InputTransform, Sample, padded
from xraybow.core.errors import InputError
from xraybow.core.scan import View

CHECKPOINT_SECONDS = 120
_CACHE_BYTES = 3 * 2**30  # of decoded images
_WARM_UP, _MAX_GRAD_NORM = 0.05, 10.0


def device() -> torch.device:
    return torch.device("cuda" if torch.cuda.is_available() else "cpu")


def as_tensor(image: np.ndarray) -> Tensor:
    """`(3, h, w)` between 0 and 1."""
    return torch.from_numpy(image).to(device()).permute(2, 0, 1) / 255


def train(
    network: Any,
    views: Sequence[View],
    classes: Sequence[str],
    transform: InputTransform,
    preset: Preset,
    seed: int,
    checkpoint: Path | None,
    configuration: dict[str, Any],
) -> None:
    """In place. A `checkpoint` of the same `configuration` is resumed."""
    network.to(device(), memory_format=torch.channels_last).train()
    batch = min(preset.batch, len(views))
    steps = math.ceil(preset.epochs * len(views) / batch)
    if preset.modern:
        optimiser: Any = torch.optim.AdamW(
            network.parameters(), weight_decay=preset.decay, fused=True
        )
    else:
        optimiser = torch.optim.SGD(network.parameters(), momentum=0.9, weight_decay=preset.decay)
    config_json = json.dumps(configuration)
    first_step = _resume(checkpoint, config_json, network, optimiser) if checkpoint else 0
    sample = _sampler(views, classes, transform)
    saved_at = time.monotonic()
    order = cache(lambda epoch: np.random.default_rng([seed, epoch]).permutation(len(views)))
    with _mixed_precision(network, preset.modern), progress("training", steps - first_step) as bar:
        for step in range(first_step, steps):
            places = (divmod(k, len(views)) for k in range(step * batch, (step + 1) * batch))
            samples = [sample(order(epoch)[k]) for epoch, k in places]
            if preset.distort:
                rng = np.random.default_rng([seed, step, 1])
                samples = [transform.augment(each, rng) for each in samples]
            fraction_done = (step + 1) / (steps + 1)
            lr_factor = min(fraction_done / _WARM_UP, 1 - fraction_done) if preset.modern else 1
            optimiser.param_groups[0]["lr"] = preset.rate * lr_factor
            loss: Any = sum(network(*_collate(samples)).values())
            if not loss.isfinite():
                raise InputError(f"training diverged at step {step + 1}")
            optimiser.zero_grad()
            loss.backward()
            if preset.modern:
                nn.utils.clip_grad_norm_(network.parameters(), _MAX_GRAD_NORM)
            optimiser.step()
            bar.set_postfix(loss=f"{loss.item():.2f}", refresh=False)
            bar.update()
            if checkpoint and time.monotonic() - saved_at >= CHECKPOINT_SECONDS:
                _save(checkpoint, config_json, step + 1, network, optimiser)
                saved_at = time.monotonic()
    network.eval()


def _sampler(
    views: Sequence[View], classes: Sequence[str], transform: InputTransform
) -> Callable[[int], Sample]:
    """The first views are decoded once and kept, as far as memory allows."""
    sample = partial(transform.sample, classes=classes)
    kept, room = list[Sample](), _CACHE_BYTES
    with closing(parallel_stream(sample, views, torch.get_num_threads(), "reading")) as samples:
        while room > 0 and len(kept) < len(views):
            kept.append(next(samples))
            room -= kept[-1].image.nbytes
    return lambda index: kept[index] if index < len(kept) else sample(views[index])


def _collate(samples: Sequence[Sample]) -> tuple[list[Tensor], list[dict[str, Tensor]]]:
    shape = np.max([each.image.shape[:2] for each in samples], axis=0)
    targets = [
        {
            "boxes": torch.tensor(each.boxes, dtype=torch.float32, device=device()),
            "labels": torch.tensor(each.labels, device=device()),
        }
        for each in samples
    ]
    return [as_tensor(padded(each.image, shape)) for each in samples], targets


@contextmanager
def _mixed_precision(network: Any, wanted: bool) -> Iterator[None]:
    """Run the backbone and the head in bfloat16. Anchors and losses need float32."""
    kind = device().type
    is_supported = (
        torch.cuda.is_bf16_supported if kind == "cuda" else torch.cpu._is_avx512_bf16_supported
    )
    parts = (network.backbone, network.head) if wanted and is_supported() else ()
    for part in parts:
        autocast_forward = torch.autocast(kind, torch.bfloat16)(part.forward)
        part.forward = lambda inputs, run=autocast_forward: tree_map(Tensor.float, run(inputs))
    try:
        yield
    finally:
        for part in parts:
            del part.forward


def _save(path: Path, config_json: str, step: int, network: Any, optimiser: Any) -> None:
    tensors = {f"network.{name}": value for name, value in network.state_dict().items()}
    for index, state in optimiser.state_dict()["state"].items():
        tensors |= {f"optimiser.{index}.{name}": value for name, value in state.items()}
    with storage.replacing(path) as temporary:
        packed = {name: value.contiguous() for name, value in tensors.items()}
        safetensors.torch.save_file(
            packed, temporary, {"configuration": config_json, "step": str(step)}
        )


def _resume(path: Path, config_json: str, network: Any, optimiser: Any) -> int:
    """The number of steps that the checkpoint has taken."""
    if not path.exists():
        return 0
    try:
        with safetensors.safe_open(path, "pt") as file:
            metadata = file.metadata()
            tensors = {name: file.get_tensor(name) for name in file.offset_keys()}
    except safetensors.SafetensorError as error:
        raise InputError(f"{path}: damaged; delete it to start again ({error})") from error
    if metadata["configuration"] != config_json:
        return 0
    network.load_state_dict({name: tensors[f"network.{name}"] for name in network.state_dict()})
    state, parameters = optimiser.state_dict(), list(network.parameters())
    for key, value in tensors.items():
        if key.startswith("optimiser."):
            _, index, name = key.split(".")
            # The fused optimiser needs its moments laid out in memory like their parameter.
            like = parameters[int(index)]
            laid_out = torch.empty_like(like).copy_(value) if name != "step" else value
            state["state"].setdefault(int(index), {})[name] = laid_out
    optimiser.load_state_dict(state)
    return int(metadata["step"])
