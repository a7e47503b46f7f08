import numpy as np
import pytest

from xraybow import InputError
from xraybow._runtime import storage
from xraybow.cli import main
from xraybow.core.calibration import calibrate
from xraybow.core.geometry import FanBeam, Geometry
from xraybow.datasets.markers import read_markers
from xraybow.datasets.multiview import read_geometry
from xraybow.simulation import scanner

FLAT = [
    FanBeam((-100, -700), ((-450, 420), (500, 420)), 800),
    FanBeam((-900, 100), ((330, 600), (330, -100)), 600),
]


@pytest.fixture
def csv_text(rng):
    lines = ["bead,view,x_mm,y_mm,column,row"]
    for bead, (x, y) in enumerate(rng.uniform((-200, 20), (200, 300), (24, 2)).round(1)):
        for view, beam in enumerate(FLAT):
            column = beam.project((x, y)) + rng.normal(0, 0.3)
            lines.append(f"{bead},{view},{x},{y},{column:.2f},{50 + 9 * bead + 3.5 * view}")
    return "\n".join(lines) + "\n"


def markers(tmp_path, text):
    (tmp_path / "m.csv").write_bytes(text.encode())
    return read_markers(tmp_path / "m.csv")


def test_calibration_recovers_a_scanner_and_writes_it(csv_text, tmp_path, capsys, rng):
    (tmp_path / "m.csv").write_text(csv_text)
    command = ["calibrate", str(tmp_path / "m.csv"), "--out", str(tmp_path / "g.json")]
    assert main(command) == 0
    assert "left-out RMS" in capsys.readouterr().out
    geometry, xy = read_geometry(tmp_path / "g.json"), rng.uniform((-200, 20), (200, 300), (50, 2))
    assert geometry.offsets == (0, 3.5)
    for fitted, beam in zip(geometry.views, FLAT):
        assert fitted.project(xy) == pytest.approx(beam.project(xy), abs=0.8)
    assert main(command) == 1


@pytest.mark.parametrize(
    "save",
    [
        lambda text: "\ufeff" + text.replace("\n", "\r\n\r\n"),
        lambda text: "Beads, March;;\n;;\n" + text.replace(",", ";").replace(".", ","),
        lambda text: text.upper().replace(",", "\t").replace("X_MM", "X (mm)"),
    ],
)
def test_a_spreadsheets_file_reads_like_a_clean_one(csv_text, tmp_path, save):
    assert all(map(np.array_equal, markers(tmp_path, save(csv_text)), markers(tmp_path, csv_text)))


def test_bad_markers_are_named(csv_text, tmp_path):
    with pytest.raises(InputError, match="line 50: x_mm must be a number"):
        markers(tmp_path, csv_text + "1,0,?,1,1,1\n")
    with pytest.raises(InputError, match="7 or more places"):
        calibrate(markers(tmp_path, "\n".join(csv_text.splitlines()[:9])))


def test_geometry_files_round_trip_and_refuse_nonsense(tmp_path):
    storage.write_json(tmp_path / "g.json", scanner().to_dict())
    assert read_geometry(tmp_path / "g.json") == scanner()
    for content in ({"belt_axis": "z"}, {"belt": "rows"}, {"version": 2}, {"views": [{}]}, [1]):
        storage.write_json(tmp_path / "g.json", content)
        with pytest.raises(InputError, match=r"g\.json"):
            read_geometry(tmp_path / "g.json")
    assert Geometry("columns").to_belt([1, 2, 3, 4]).tolist() == [2, 1, 4, 3]


def test_real_beads_that_were_left_out_are_predicted_within_3_pixels(real_data):
    _, residuals = calibrate(read_markers(real_data / "nine-view/beads.csv"))
    assert len(residuals) == 9
    assert all(each.fitted < each.left_out < 3 for each in residuals)
