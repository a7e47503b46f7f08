import json
import os
import subprocess
from pathlib import Path

import numpy as np
import pytest

from xraybow import Detection, Geometry, InputError
from xraybow.datasets.images import image_shape, read_image
from xraybow.screening.input_spec import InputSpec
from xraybow.screening.inputs import scans_in
from xraybow.screening.threat_reports import write_report
from xraybow.screening.verdict import CLEAR, FLAGGED, NO_THRESHOLD, NOT_SCREENED, Verdict

pydicom = pytest.importorskip("pydicom", reason="the dicos extra is not installed")
pytestmark = pytest.mark.filterwarnings("ignore::UserWarning:pydicom")


@pytest.fixture
def toolkit():
    """Calls a function of `pydicos_toolkit.py`, under the older Python that pydicos needs."""
    python = os.environ.get("XRAYBOW_PYDICOS_PYTHON")
    if not python:
        pytest.skip("XRAYBOW_PYDICOS_PYTHON names no Python with pydicos; see .ci/run")

    def call(*arguments):
        command = [python, "-I", Path(__file__).with_name("pydicos_toolkit.py"), *arguments]
        return json.loads(subprocess.check_output(command).splitlines()[-1])

    return call


@pytest.fixture
def pixels(rng):
    return rng.integers(1, 4096, (30, 50), np.uint16)


def write(path, pixels, shown="MONOCHROME2", **elements):
    tags = pydicom.Dataset()
    tags.set_pixel_data(pixels, shown, 12 if pixels.itemsize == 2 else 8)
    tags.update({"SOPClassUID": "1.2.840.10008.5.1.4.1.1.501.2.1", **elements})
    tags.save_as(path, enforce_file_format=True)
    return path


def test_we_read_the_toolkits_image_and_it_reads_our_report(toolkit, pixels, tmp_path):
    np.save(tmp_path / "bag.npy", pixels)
    toolkit("write_image", tmp_path / "bag.npy", tmp_path / "bag.dcs")
    assert np.array_equal(read_image(tmp_path / "bag.dcs"), pixels)
    assert image_shape(tmp_path / "bag.dcs") == pixels.shape

    alarms = [Detection("bag", "gun", 0.75, {0: (4, 5, 24, 15)})]
    alarms.append(Detection("bag", "opaque", 1.0, {0: (1, 2, 9, 8)}))
    verdict = Verdict("bag.dcs", ("bag.dcs",), FLAGGED, alarms=("gun", "opaque"))
    write_report(tmp_path / "tdr", verdict, alarms, [tmp_path / "bag.dcs"])
    report = toolkit("read_report", tmp_path / "tdr/bag.dcs")
    assert report["decision"] == "enumAlarm"
    gun, shield = report["threats"]
    assert gun["base_and_extent"] == [4, 5, 20, 10]
    assert (gun["description"], gun["probability"]) == ("gun", 0.75)
    assert shield["ability"] == "enumShield"
    (view,) = pydicom.dcmread(tmp_path / "tdr/bag.dcs").ThreatSequence[0].PTORepresentationSequence
    uid = view.ReferencedInstanceSequence[0].ReferencedSOPInstanceUID
    assert uid == pydicom.dcmread(tmp_path / "bag.dcs").SOPInstanceUID

    content = (tmp_path / "bag.dcs").read_bytes()  # the toolkit writes lossless JPEG
    for part in (content[:-500], content[:-500] + bytes(500)):
        (tmp_path / "bag.dcs").write_bytes(part)
        with pytest.raises(InputError, match="incomplete"):
            read_image(tmp_path / "bag.dcs")


@pytest.mark.parametrize("status", [CLEAR, FLAGGED, NOT_SCREENED, NO_THRESHOLD])
@pytest.mark.parametrize("views", [0, 2])
def test_only_a_clear_bag_gets_a_clear_report(toolkit, tmp_path, status, views):
    alarms = ("刀",) * (status == FLAGGED)
    verdict = Verdict("../é/a\\b.png", (), status, "why", {"刀": 3.0}, alarms=alarms)
    write_report(tmp_path / "tdr", verdict, [], [tmp_path / "a.png"] * views)
    (path,) = (tmp_path / "tdr").iterdir()
    report = toolkit("read_decision", path)
    assert report["decision"] == ("enumClear" if status == CLEAR else "enumAlarm")
    # The toolkit does not read the abort flag back, even from its own files.
    assert (pydicom.dcmread(path).AbortFlag == "SUCCESS") == (status in (CLEAR, FLAGGED))
    assert report["alarms"] == (status != CLEAR)


def test_air_is_bright_however_the_pixels_are_stored(pixels, tmp_path, rng):
    path = tmp_path / "a.dcs"
    assert np.array_equal(read_image(write(path, 4095 - pixels, "MONOCHROME1")), pixels)
    write(path, 4095 - pixels, PixelIntensityRelationshipSign=-1)
    assert np.array_equal(read_image(path), pixels)
    write(path, pixels, RescaleSlope=2, RescaleIntercept=1)
    assert np.array_equal(read_image(path), 2 * pixels + 1)
    colours = rng.integers(1, 256, (30, 50, 3), np.uint8)
    assert np.array_equal(read_image(write(path, colours, "RGB")), colours)
    palette = {}
    for channel, name in enumerate(("Red", "Green", "Blue")):
        palette[f"{name}PaletteColorLookupTableDescriptor"] = [50, 0, 16]
        entries = colours[0, :, channel].astype("<u2") * 257
        palette[f"{name}PaletteColorLookupTableData"] = entries.tobytes()
    indices = rng.integers(1, 50, (30, 50), np.uint8)
    write(path, indices, "PALETTE COLOR", **palette)
    assert np.array_equal(read_image(path), colours[0][indices])


def test_a_part_of_a_file_or_a_volume_is_refused(pixels, tmp_path):
    path = write(tmp_path / "a.dcs", pixels)
    content = path.read_bytes()
    for part in (content[:140], content[:-1050], content[:-1050] + bytes(1050)):
        path.write_bytes(part)
        with pytest.raises(InputError, match=r"incomplete|no image"):
            read_image(path)
    with pytest.raises(InputError, match="holds 2 frames"):
        read_image(write(path, np.stack([pixels, pixels])))


def test_headers_group_files_into_bags_views_and_energies(pixels, tmp_path):
    names = iter("hgfedcbalkji")
    for bag, study in (("A", "1.1"), ("B", "1.2"), ("B", "1.3")):
        for view in (1, 2):
            for band in ("LOW", "HIGH"):
                own = {"PatientID": bag, "StudyInstanceUID": study, "InstanceNumber": view}
                kind = ["ORIGINAL", f"{band} ENERGY"]
                write(tmp_path / f"{next(names)}.dcs", pixels, ImageType=kind, **own)
    write_report(tmp_path, Verdict("report", (), CLEAR), [], [])
    for views in (1, 2):
        spec = InputSpec(["colour"], (views, views), Geometry().to_dict(), True, None)
        items = list(scans_in([tmp_path], spec))
        assert [(item.scan.name, item.fault) for item in items] == [
            (name, None) for name in ("A", "B 1.2", "B 1.3")
        ]
        files = [{b: path.stem for b, path in view.files.items()} for view in items[0].scan.views]
        assert files == [{"low": "h", "high": "g"}, {"low": "f", "high": "e"}]
