import pytest

from xraybow import InputError, load_dataset

GUN = ("gun", 20, 10, 60, 50)


@pytest.mark.parametrize(
    "lists",
    [
        {"trainval": "a\nb\nc", "train": "a\nb", "val": "c"},
        {"gun_train": "a.png  1\nb.png -1", "gun_val": "c.png -1"},
        {"train": "a\nb\nc", "test": "c"},
        {"val": "c"},
    ],
)
def test_lists_give_the_splits_and_tested_images_never_train(build, voc_xml, splits_of, lists):
    files = {f"Annotations/{stem}.xml": voc_xml(GUN) for stem in "abc"}
    files |= {f"ImageSets/Main/{name}.txt": text for name, text in lists.items()}
    data = load_dataset(build("JPEGImages/a JPEGImages/b JPEGImages/c", files))
    assert splits_of(data) == ("a b", "c")
    assert any("listed for both" in note for note in data.notes) == ("test" in lists)


def test_an_image_without_xml_is_clean_only_if_the_user_says_so(build, voc_xml, labels_of):
    folder = build("a b", {"a.xml": voc_xml(GUN)})
    data = load_dataset(folder, split=False)
    assert labels_of(data)["b"] is None and "--unlabelled-clean" in data.notes[0]
    assert labels_of(load_dataset(folder, split=False, unlabelled_clean=True))["b"] == []


@pytest.mark.parametrize("encoding", ["GB2312", "UTF-16", "Shift_JIS"])
def test_a_declared_encoding_is_honoured(build, voc_xml, encoding):
    text = f'<?xml version="1.0" encoding="{encoding}"?>' + voc_xml(("刀", 1, 2, 30, 40))
    assert load_dataset(build("a", {"a.xml": text.encode(encoding)}), split=False).classes == (
        "刀",
    )


def test_a_renamed_file_pairs_by_filename(build, voc_xml, labels_of):
    files = {"Annotations/1.xml": voc_xml(GUN, start="<filename>a.png</filename>")}
    assert labels_of(load_dataset(build("a", files), split=False)) == {"a": [("gun", GUN[1:])]}


def test_a_missing_image_is_not_replaced_by_its_namesake(build, voc_xml, labels_of):
    files = {"test/1.xml": voc_xml(GUN), "train/2.xml": "", "test/3.xml": ""}
    data = load_dataset(build("train/1 train/2 test/3", files))
    assert labels_of(data)["1"] is None and "its split has no image" in data.notes[0]


def test_entities_are_refused(build):
    entities = "".join(f'<!ENTITY e{k + 1} "{f"&e{k};" * 10}">' for k in range(9))
    text = f'<!DOCTYPE a [<!ENTITY e0 "ha">{entities}]><annotation>&e9;</annotation>'
    with pytest.raises(InputError, match=r"a\.xml: XML that defines entities is refused"):
        load_dataset(build("a", {"a.xml": text}))
