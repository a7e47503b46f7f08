import pytest

from xraybow import InputError, load_dataset


def test_a_table_without_boxes_labels_bags_but_half_a_box_is_refused(build):
    folder = build("a b", {"labels.csv": "file,class,split\na.png,Gun,train\nb.png,,test"})
    assert [scan.holds("Gun") for scan in load_dataset(folder)] == [True, False]
    with pytest.raises(InputError, match="line 2: a box needs four columns"):
        load_dataset(build("a b", {"labels.csv": "file,class,x0,y0,x1\na,G,1,1,9"}))


@pytest.mark.parametrize("row", ["a.png,50,60,20,10,gun", "a.png,gun,1,2,30,40"])
def test_ambiguous_columns_need_a_header(build, row):
    with pytest.raises(InputError, match=r"boxes\.csv.*header.*missing"):
        load_dataset(build("x/a y/b", {"boxes.csv": row}))


def test_the_images_of_one_scan_are_its_views(build):
    rows = "file,scan,view,class,x0,y0,x1,y1\na,bag,10,gun,1,2,30,40\nb,bag,2,,,,,"
    (scan,) = load_dataset(build("a b", {"boxes.csv": rows}), split=False)
    assert [view.file_name for view in scan.views] == ["b.png", "a.png"]


@pytest.mark.parametrize(
    ("size", "box"), [("100,50", (20, 20, 60, 80)), ("20,30", (10, 10, 30, 40))]
)
def test_width_and_height_are_the_images_or_the_boxs(build, labels_of, size, box):
    rows = f"filename,width,height,class,xmin,ymin,xmax,ymax\na.png,{size},gun,10,10,30,40"
    assert labels_of(load_dataset(build("a", {"x.csv": rows}), split=False))["a"] == [("gun", box)]


def test_a_quoted_cell_may_span_lines_but_must_be_closed(build):
    rows = 'file,class,remark\na,gun,"seen\ntwice"\nb,,\nc,gun,\n'
    assert len(load_dataset(build("a b c", {"labels.csv": rows}), split=False)) == 3
    with pytest.raises(InputError, match="line 2: a quotation mark is never closed"):
        load_dataset(build("a b c", {"labels.csv": rows.replace('twice"', "twice")}))


def test_a_splits_table_is_a_list_of_names_or_is_read_whole(build, splits_of):
    files = {"boxes.csv": "file,class\na,gun\nb,gun", "test.csv": "file\nb.png"}
    assert splits_of(load_dataset(build("a b", files))) == ("a", "b")
    files = {"train.csv": "file,class\na,gun", "test.csv": "b.png;gun"}
    with pytest.raises(InputError, match=r"test\.csv: a header such as"):
        load_dataset(build("a b", files, "other"))
