from xraybow import load_dataset


def test_one_subset_of_sixray_is_read(build, voc_xml, labels_of, splits_of):
    header = "name,Gun,Knife,Wrench\n"
    files = {
        "ImageSet/10/train.csv": header + "P1,1,1,-1\nN1,-1,-1,-1",
        "ImageSet/10/test.csv": header + "P2,-1,1,0",
        "ImageSet/100/train.csv": header + "P2,-1,1,-1\nN2,-1,-1,-1",
        "ImageSet/100/test.csv": header + "P1,1,1,-1",
        "Annotation/P1.xml": voc_xml(("Gun", 20, 10, 60, 50)),
    }
    folder = build([f"JPEGImage/{stem}" for stem in ("P1", "P2", "N1", "N2")], files)
    data = load_dataset(folder)
    assert labels_of(data.train) == {"P1": [("Gun", (20, 10, 60, 50)), ("Knife", None)], "N1": []}
    assert [data.test[0].holds(c) for c in ("Gun", "Knife", "Wrench")] == [False, True, None]
    assert splits_of(load_dataset(folder / "ImageSet/100")) == ("N2 P2", "P1")


def test_roboflows_table_of_classes(build, labels_of):
    files = {"train/_classes.csv": "filename, gun, Unlabeled\na.png, 1, 0\nb.png, 0, 1"}
    files["valid/_classes.csv"] = "gun,filename,remarks\n1,c.png,checked"
    data = load_dataset(build("train/a train/b valid/c", files))
    assert labels_of(data.train) == {"a": [("gun", None)], "b": []}
    assert labels_of(data.test) == {"c": [("gun", None)]}
