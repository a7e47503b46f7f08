import pytest

from xraybow import InputError, load_dataset


@pytest.mark.parametrize(
    ("element", "box"),
    [
        ('box xtl="80" ytl="40" xbr="120" ybr="60" rotation="90"', (90, 30, 110, 70)),
        ('ellipse cx="100" cy="50" rx="20" ry="10" rotation="90"', (90, 30, 110, 70)),
        ('mask rle="1, 2" left="5" top="6" width="20" height="10"', (5, 6, 25, 16)),
        ("tag", None),
    ],
)
def test_every_shape_gives_its_bounding_box(build, labels_of, element, box):
    text = f'<annotations><image name="a.png"><{element} label="gun"/></image></annotations>'
    data = load_dataset(build("images/a", {"annotations.xml": text}), split=False)
    assert labels_of(data) == {"a": [("gun", box)]}


def test_a_video_export_is_refused(build):
    with pytest.raises(InputError, match="export it as CVAT for images"):
        load_dataset(build("a", {"annotations.xml": "<annotations><track/></annotations>"}))
