import pytest

from xraybow.core.errors import WRONG_STRUCTURE, InputError, reading


@pytest.mark.parametrize("bug", [TypeError, KeyError, ValueError, AttributeError, IndexError])
def test_a_bug_is_not_blamed_on_the_file(bug):
    with pytest.raises(bug) as raised, reading("a.json"):
        raise bug("x")
    assert not isinstance(raised.value, InputError)


def test_errors_of_input_name_the_file(tmp_path):
    with pytest.raises(InputError, match=r"^a: No such file"), reading("a"):
        (tmp_path / "a").read_text()
    with pytest.raises(InputError, match=r"^a: 'x' is missing"), reading("a", *WRONG_STRUCTURE):
        {}["x"]
