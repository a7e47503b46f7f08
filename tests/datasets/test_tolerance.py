import pytest

from xraybow import InputError, load_dataset
from xraybow.datasets import inspect_dataset

TRAIN = [f"train/gun/{k}.png" for k in range(96)]
TEST = [f"test/gun/t{k}.png" for k in range(3)]


@pytest.fixture
def with_spoiled(build):
    def write(names, content=b""):
        return build([*TRAIN, *TEST, "train/clean/c"], dict.fromkeys(names, content))

    return write


def test_a_few_bad_files_are_left_out_by_name(with_spoiled):
    folder = with_spoiled(TRAIN[:3])
    cut = folder / TRAIN[3]
    cut.write_bytes(cut.read_bytes()[:500])
    data = load_dataset(folder, check_images=True, n_jobs=1)
    assert len(data) == 96
    assert all(name in note and "left out" in note for name, note in zip(TRAIN, data.notes))


@pytest.mark.parametrize(("names", "count"), [(TRAIN[:6], "6 of 100 scans"), (TEST, "3 of 3 test")])
def test_many_bad_files_or_a_lost_split_stop_the_run(with_spoiled, names, count):
    with pytest.raises(InputError, match=f"(?s){count}.*{names[0]}"):
        load_dataset(with_spoiled(names))


def test_a_clone_without_its_large_files_gets_one_message(with_spoiled):
    folder = with_spoiled(TRAIN + TEST, "version https://git-lfs.github.com/spec/v1\nsize 9")
    (problem,) = inspect_dataset(folder, n_jobs=1).problems
    assert problem.fatal and "Git LFS" in problem.message and "99 in all" in problem.message
