import json

import numpy as np
from PIL import Image

from xraybow.cli import main

ROWS = """file,class,x0,y0,x1,y1,split
a.png,Gun,20,10,60,50,train
a.png,gun,20,10,260,50,train
a.png,Gun,60,10,20,50,train
a.png,Gun,300,10,320,50,train
gone.png,Gun,1,1,2,2,train
a.png,Gun,1,x,2,2,train
copy.jpg,,,,,,test
"""


def test_inspect_lists_every_problem_at_once(tmp_path, capsys, rng):
    folder = tmp_path / "set"
    folder.mkdir()
    image = Image.fromarray(rng.integers(0, 256, (5, 10, 3), np.uint8))
    image.resize((200, 100)).save(folder / "a.png")
    image.resize((300, 150)).save(folder / "copy.jpg")
    image.rotate(180).save(folder / "bare.png")
    (folder / "boxes.csv").write_text(ROWS)
    out = ["--out", str(tmp_path / "out"), "--jobs", "1"]
    assert main(["inspect", str(folder), "--json", "--unlabelled-clean", *out]) == 1
    printed = json.loads(capsys.readouterr().out)
    train = printed["splits"]["train"]
    assert (train["boxes"], train["clean"]) == ({"Gun": 2}, 1)
    expected = {
        "3 of 5 boxes cannot be read": True,
        "line 4: the box 60 10 20 50 is empty or inverted": True,
        "line 7: a coordinate must be a number": True,
        "line 5: the box lies outside": True,
        "line 6: there is no image named 'gone.png'": False,
        "line 3: 'gun' differs only in case": False,
        "line 3: the box overhangs": False,
        "copy.jpg: a duplicate of the training image": False,
    }
    assert len(printed["problems"]) == len(expected)
    for problem, (text, fatal) in zip(printed["problems"], expected.items()):
        assert text in problem["message"] and problem["fatal"] == fatal
    assert (tmp_path / "out/contact-sheet.jpg").exists()
