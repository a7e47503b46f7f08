from xraybow import load_dataset


def shape(points, **fields):
    return {"label": "gun", "points": points, **fields}


def test_every_shape_gives_its_bounding_box(build, labels_of):
    files = {
        "day1/a.json": {"shapes": [shape([[50, 50], [53, 54]], shape_type="circle")]},
        "day1/b.json": {"shapes": [shape([[x, 5], [x + 9, 20]], group_id=1) for x in (10, 50)]},
        "day2/c.json": {"shapes": [shape([[5, 5]], shape_type="point")]},
        "day2/d.json": {"shapes": [], "flags": {"gun": True, "knife": False}},
        "day2/old.json": {"shapes": [shape([[1, 2], [30, 40]])], "imagePath": "..\\e.png"},
    }
    data = load_dataset(build("day1/a day1/b day2/c day2/d day2/e", files), split=False)
    boxes = [objects[0][1] for objects in labels_of(data).values()]
    assert boxes == [(45, 45, 55, 55), (10, 5, 59, 20), None, None, (1, 2, 30, 40)]
    assert data.classes == ("gun",)


def test_stcray_has_its_clean_bags_and_masks_in_folders(build, labels_of):
    images, files = [], {}
    for part, stem in (("STCray_TrainSet", "a"), ("STCray_TestSet", "b")):
        images += [f"{part}/{kind}/Class 2_Gun/{stem}" for kind in ("Images", "Segmentation")]
        images += [f"{part}/Images/Class 22_Non Threat/{stem}0"]
        files[f"{part}/Json_BB/Class 2_Gun/{stem}.json"] = {"shapes": [shape([[1, 2], [30, 40]])]}
        files[f"{part}/Json/Class 2_Gun/{stem}.json"] = {"shapes": [shape([[5, 5], [9, 9]])]}
    data = load_dataset(build(images, files))
    assert labels_of(data.test) == {"b": [("gun", (1, 2, 30, 40))], "b0": []}
    assert all("Images" in scan.views[0].files["colour"].parts for scan in data)
