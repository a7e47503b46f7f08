"""Training the stages in turn, each on what the ones before it let through."""

import zlib
from collections import Counter
from collections.abc import Iterator, Sequence
from functools import partial
from pathlib import Path

import numpy as np

from xraybow._runtime import storage
from xraybow._runtime.parallel import parallel_map, parallel_stream
from xraybow.core.scan import View
from xraybow.detection.canvas import Scales, canvas
from xraybow.detection.cascade.config import StageConfig
from xraybow.detection.cascade.keypoints import choose_floor, salient_frames
from xraybow.detection.cascade.model import CascadeModel
from xraybow.detection.cascade.sampling import BatchSampler, Candidates, train_stage
from xraybow.detection.cascade.stage import Stage
from xraybow.detection.targets import EDGE, Targets
from xraybow.encoding.soft_words import SoftWords
from xraybow.features.packed_pyramids import PackedPyramids

MEMORY = 4 * 2**30
"""Training uses as many views as fit in this many bytes at the working size."""
_LARGE_SET = 6000  # objects; smaller sets get fewer examples
_BACKGROUND_FRAMES, _OBJECT_FRAMES = 2_000_000, 16_000_000  # for the first stage, in all
_RESCUED, _RESCUE_OFFSET = 4, 0.3


def train_chain(
    views: Sequence[View],
    classes: Sequence[str],
    recipes: Sequence[StageConfig],
    effort: float,
    seed: int,
    n_jobs: int,
    checkpoints: Path | None = None,
) -> CascadeModel:
    """Learn from annotated views. Each finished stage is kept in `checkpoints`."""
    scales = Scales.of(views, classes)
    pyramids, truths = _load(_rare_first(views, seed), classes, scales, n_jobs)
    share = effort * min(sum(len(truth.boxes) for truth in truths) / _LARGE_SET, 1) ** 0.5
    known = zlib.crc32(
        pyramids.pixels.data, zlib.crc32(b"".join(a.tobytes() for t in truths for a in t))
    )
    images, stages = range(len(truths)), list[Stage]()
    floor = choose_floor(pyramids, truths)
    start = partial(_first_candidates, pyramids, truths, floor)
    candidates = parallel_map(start, images, n_jobs, "points")
    for number, recipe in enumerate(recipes, 1):
        recipe = recipe._replace(examples=round(recipe.examples * share))
        known = zlib.crc32(repr((recipe, seed, len(classes))).encode(), known)
        path = checkpoints and checkpoints / f"stage-{number}-{known:08x}.zip"
        if path and path.exists():
            stage = Stage(recipe, SoftWords(**storage.read_archive(path)[1]))
        else:
            lessons = BatchSampler(recipe, pyramids, truths, candidates)
            title = f"stage {number} of {len(recipes)}"
            stage = train_stage(lessons, recipe, len(classes), (seed, number), n_jobs, title)
            if path:
                storage.write_archive(path, {}, stage.words._asdict())
        stages.append(stage)
        if number < len(recipes):
            reaching = candidates if number > 1 else None
            advance = partial(_advance, stage, pyramids, truths, floor, reaching)
            candidates = parallel_map(advance, images, n_jobs, "proposals")
    return CascadeModel(scales, floor, stages)


def _rare_first(views: Sequence[View], seed: int) -> list[View]:
    """Shuffled, with the classes taking turns, so that a rare one never falls off the end."""
    counts = Counter(item.label for view in views for item in view.objects or ())
    turns: Counter[str] = Counter()

    def turn(view: View) -> int:
        rarest = min((o.label for o in view.objects or ()), key=counts.__getitem__, default="")
        turns[rarest] += 1
        return turns[rarest]

    return sorted((views[i] for i in np.random.default_rng(seed).permutation(len(views))), key=turn)


def _load(
    views: Sequence[View], classes: Sequence[str], scales: Scales, n_jobs: int
) -> tuple[PackedPyramids, list[Targets]]:
    truths: list[Targets] = []

    def pyramids() -> Iterator[list[np.ndarray]]:
        drawn = parallel_stream(
            partial(canvas, scales=scales), views, n_jobs, "reading", remote=True
        )
        for view, (pyramid, placement) in zip(views, drawn):
            truths.append(Targets.of(view, classes, placement))
            yield pyramid

    return PackedPyramids.of(pyramids(), MEMORY), truths


def _first_candidates(
    pyramids: PackedPyramids, truths: Sequence[Targets], floor: float, image: int
) -> Candidates:
    """The frames on objects, as far as memory allows, and an even sample of the rest."""
    frames = salient_frames(pyramids, image, floor)[0]
    share = _BACKGROUND_FRAMES / len(truths) / max(len(frames), 1)
    nearest, offset = truths[image].match(frames)
    crowds = np.bincount(nearest, offset < EDGE)[nearest].clip(1)
    room = _OBJECT_FRAMES / len(truths) / max(len(truths[image].boxes), 1)
    probabilities = np.where(offset < EDGE, room / crowds, share)
    frames = frames[np.random.default_rng(image).random(len(frames)) < probabilities]
    # Busy images keep their weight in the sample.
    return Candidates(frames, np.full(len(frames), min(share, 1) ** -2, np.float32))


def _advance(
    stage: Stage,
    pyramids: PackedPyramids,
    truths: Sequence[Targets],
    floor: float,
    reaching: Sequence[Candidates] | None,
    image: int,
) -> Candidates:
    """What the stage passes on, and each object's best few frames even if it does not."""
    frames = reaching[image].frames if reaching else salient_frames(pyramids, image, floor)[0]
    votes = stage.vote(pyramids, image, frames)
    objectness, (nearest, offset) = votes.probabilities.sum(axis=1), truths[image].match(frames)
    chosen = [stage.shortlist(votes)]
    for item in range(len(truths[image].boxes)):
        central = np.flatnonzero((nearest == item) & (offset < _RESCUE_OFFSET))
        chosen.append(central[np.argsort(-objectness[central])[:_RESCUED]])
    kept = np.unique(np.concatenate(chosen))
    return Candidates(votes.take(kept).centred(), objectness[kept])
