from xraybow import load_dataset


def test_lists_levels_and_the_papers_classes(build, labels_of):
    files = {
        "train/train_knife.txt": "001\r\n002",
        "train/train_annotation/001.txt": "001.jpg Scissor -2 4 20 30\n001.jpg\tscissor 1 2 3.5 4",
        "test/test_knife.txt": "003\n004\n005",
        "test/test_knife-1.txt": "003",
        "test/test_knife-3.txt": "004",
        "test/test_annotation/003.txt": "003.jpg Folding_Knife 5 6 7 8\n\n003.jpg Scissor 9 6 7",
        "test/test_annotation/004.txt": "",
    }
    images = "train/train_image/001.jpg train/train_image/002.JPG test/test_image/003"
    data = load_dataset(build(images + " test/test_image/004.TIFF", files))
    assert data.classes == ("Folding_Knife", "Scissor")
    assert [box for _, box in labels_of(data)["001"]] == [(0, 4, 20, 30), (1, 2, 3.5, 4)]
    assert [scan.holds("Scissor") for scan in data] == [True, None, False, False]
    assert [set(scan.subsets) for scan in data.test] == [{"OL1"}, {"OL3"}]
    assert "003.txt, line 3: expected" in data.notes[0] and "no image named '005'" in data.notes[1]
