"""How many bad records a data set may have. A few are left out; many mean it is misread."""

from collections import Counter
from collections.abc import Iterator
from pathlib import Path

from xraybow.datasets import parsing
from xraybow.datasets.records import Listing, Problem
from xraybow.datasets.tree import Tree

_MAX_FRACTION = 0.05
_ALWAYS_ALLOWED = 2  # in a small set, so long as most records are good
_LFS_POINTER = "version https://git-lfs"


def judged(listing: Listing) -> list[Problem]:
    """The listing's problems, worst first. Bad records are fatal where there are too many."""
    problems = list(dict.fromkeys(listing.problems))
    excesses = list(_excesses(listing, problems))
    stopping = {excess.left_out for excess in excesses}
    lost = [
        problem._replace(fatal=True)
        if problem.left_out in stopping
        else problem._replace(message=f"{problem.message}; left out")
        for problem in problems
        if problem.left_out
    ]
    others = [problem for problem in problems if not problem.left_out]
    return sorted([*excesses, *lost, *others], key=lambda problem: not problem.fatal)


def lfs_message(tree: Tree) -> str | None:
    """What to do about a clone whose large files were never fetched, if this is one."""

    def is_pointer(path: Path) -> bool:
        return parsing.head(path, len(_LFS_POINTER)) == _LFS_POINTER

    pointers = [path for files in tree.folders.values() for path in files if is_pointer(path)]
    if not pointers:
        return None
    return (
        f"{pointers[0]}: a Git LFS pointer, not the file itself ({len(pointers):,} in all); "
        "run `git lfs pull` in the clone"
    )


def _excesses(listing: Listing, problems: list[Problem]) -> Iterator[Problem]:
    views = (view for entry in listing.entries for view in entry.scan.views)
    good_boxes = sum(len(view.objects or ()) for view in views)
    bad_boxes = sum(problem.left_out == "box" for problem in problems)
    if _too_many(bad_boxes, good_boxes):
        yield Problem(_summary(listing, bad_boxes, good_boxes, "boxes"), True, "box")

    good = Counter(entry.split for entry in listing.entries)
    bad = Counter(problem.split for problem in problems if problem.left_out == "scan")
    # A small test split must not vanish behind a large, sound training split.
    tallies = {"scans": (bad.total(), good.total())}
    tallies |= {f"{split} scans": (bad[split], good[split]) for split in bad if split}
    for what, (bad_scans, good_scans) in tallies.items():
        if _too_many(bad_scans, good_scans):
            yield Problem(_summary(listing, bad_scans, good_scans, what), True, "scan")
            return


def _too_many(bad: int, good: int) -> bool:
    return bad > _MAX_FRACTION * (bad + good) and (bad > _ALWAYS_ALLOWED or bad > good)


def _summary(listing: Listing, bad: int, good: int, what: str) -> str:
    return (
        f"{listing.root}: {bad:,} of {bad + good:,} {what} cannot be read, "
        f"which is more than the {_MAX_FRACTION:.0%} that would be left out"
    )
