"""Training the stages in turn, each on what the ones before it let through."""

import zlib
from collections import Counter
from collections.abc import Iterator, Sequence
from functools import partial
from pathlib import Path

import numpy as np

from xraybow import storage
from xraybow.cascade.canvas import Scales, canvas
from xraybow.cascade.chain import Chain
from xraybow.cascade.lessons import Candidates, Lessons, train_stage
from xraybow.cascade.points import choose_floor, salient_frames
from xraybow.cascade.recipe import StageRecipe
from xraybow.cascade.stage import Stage
from xraybow.cascade.truth import EDGE, Truth
from xraybow.features.sheets import Sheets
from xraybow.parallel import parallel_map, parallel_stream
from xraybow.scan import View
from xraybow.softwords import SoftWords

MEMORY = 4 * 2**30
"""Training uses as many views as fit in this many bytes at the working size."""
_LARGE_SET = 6000  # objects; smaller sets get fewer examples
_BACKGROUND_FRAMES, _OBJECT_FRAMES = 2_000_000, 16_000_000  # for the first stage, in all
_RESCUED, _RESCUE_OFFSET = 4, 0.3


def train_chain(
    views: Sequence[View],
    classes: Sequence[str],
    recipes: Sequence[StageRecipe],
    effort: float,
    seed: int,
    n_jobs: int,
    checkpoints: Path | None = None,
) -> Chain:
    """Learn from annotated views. Each finished stage is kept in `checkpoints`."""
    scales = Scales.of(views, classes)
    sheets, truths = _load(_rare_first(views, seed), classes, scales, n_jobs)
    share = effort * min(sum(len(truth.boxes) for truth in truths) / _LARGE_SET, 1) ** 0.5
    known = zlib.crc32(
        sheets.pixels.data, zlib.crc32(b"".join(a.tobytes() for t in truths for a in t))
    )
    images, stages = range(len(truths)), list[Stage]()
    floor = choose_floor(sheets, truths)
    start = partial(_first_candidates, sheets, truths, floor)
    candidates = parallel_map(start, images, n_jobs, "points")
    for number, recipe in enumerate(recipes, 1):
        recipe = recipe._replace(examples=round(recipe.examples * share))
        known = zlib.crc32(repr((recipe, seed, len(classes))).encode(), known)
        path = checkpoints and checkpoints / f"stage-{number}-{known:08x}.zip"
        if path and path.exists():
            stage = Stage(recipe, SoftWords(**storage.read_archive(path)[1]))
        else:
            lessons = Lessons(recipe, sheets, truths, candidates)
            title = f"stage {number} of {len(recipes)}"
            stage = train_stage(lessons, recipe, len(classes), (seed, number), n_jobs, title)
            if path:
                storage.write_archive(path, {}, stage.words._asdict())
        stages.append(stage)
        if number < len(recipes):
            reaching = candidates if number > 1 else None
            advance = partial(_advance, stage, sheets, truths, floor, reaching)
            candidates = parallel_map(advance, images, n_jobs, "proposals")
    return Chain(scales, floor, stages)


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
) -> tuple[Sheets, list[Truth]]:
    truths: list[Truth] = []

    def pyramids() -> Iterator[list[np.ndarray]]:
        drawn = parallel_stream(
            partial(canvas, scales=scales), views, n_jobs, "reading", remote=True
        )
        for view, (pyramid, placement) in zip(views, drawn):
            truths.append(Truth.of(view, classes, placement))
            yield pyramid

    return Sheets.of(pyramids(), MEMORY), truths


def _first_candidates(
    sheets: Sheets, truths: Sequence[Truth], floor: float, image: int
) -> Candidates:
    """The frames on objects, as far as memory allows, and an even sample of the rest."""
    frames = salient_frames(sheets, image, floor)[0]
    share = _BACKGROUND_FRAMES / len(truths) / max(len(frames), 1)
    nearest, offset = truths[image].match(frames)
    crowds = np.bincount(nearest, offset < EDGE)[nearest].clip(1)
    room = _OBJECT_FRAMES / len(truths) / max(len(truths[image].boxes), 1)
    chances = np.where(offset < EDGE, room / crowds, share)
    frames = frames[np.random.default_rng(image).random(len(frames)) < chances]
    # Busy images keep their weight in the sample.
    return Candidates(frames, np.full(len(frames), min(share, 1) ** -2, np.float32))


def _advance(
    stage: Stage,
    sheets: Sheets,
    truths: Sequence[Truth],
    floor: float,
    reaching: Sequence[Candidates] | None,
    image: int,
) -> Candidates:
    """What the stage passes on, and each object's best few frames even if it does not."""
    frames = reaching[image].frames if reaching else salient_frames(sheets, image, floor)[0]
    votes = stage.vote(sheets, image, frames)
    belief, (nearest, offset) = votes.chances.sum(axis=1), truths[image].match(frames)
    chosen = [stage.shortlist(votes)]
    for item in range(len(truths[image].boxes)):
        central = np.flatnonzero((nearest == item) & (offset < _RESCUE_OFFSET))
        chosen.append(central[np.argsort(-belief[central])[:_RESCUED]])
    kept = np.unique(np.concatenate(chosen))
    return Candidates(votes.take(kept).centred(), belief[kept])
