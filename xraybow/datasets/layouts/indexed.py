"""What the layouts share whose index may leave out the images that have no box."""

from collections import defaultdict

from xraybow.datasets.records import Listing, first_file
from xraybow.datasets.tree import Folder, Tree


def add_unlisted(tree: Tree, listing: Listing) -> None:
    """Add the images beside the listed ones as clean bags, if the user says that they are."""
    if any(len(entry.scan.views) > 1 for entry in listing.entries):
        return
    splits: dict[Folder, set[str | None]] = defaultdict(set)
    listed = {first_file(entry.scan): entry.split for entry in listing.entries}
    for image, split in listed.items():
        splits[tree.folder_of(image)].add(split)
    unlisted = [
        (image, next(iter(found)) if len(found) == 1 else tree.split_of(folder))
        for folder, found in splits.items()
        for image in tree.images(folder)
        if image not in listed
    ]
    if listing.unlabelled_clean:
        for image, split in unlisted:
            listing.add([(image, ())], split)
    elif unlisted:
        listing.note(
            f"{unlisted[0][0]}: has no record; if such images are clean, give --unlabelled-clean "
            f"({len(unlisted):,} in all)"
        )
