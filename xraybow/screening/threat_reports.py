"""A verdict as a DICOS Threat Detection Report (TDR)."""

import re
import zlib
from collections.abc import Sequence
from contextlib import suppress
from datetime import datetime, timedelta
from pathlib import Path
from typing import Any

from xraybow import __version__
from xraybow._runtime import storage
from xraybow.core.boxes import Box
from xraybow.core.errors import InputError
from xraybow.core.scan import Detection
from xraybow.datasets import dicos
from xraybow.datasets.images import image_shape
from xraybow.screening.verdict import CLEAR, FLAGGED, OPAQUE, Verdict

_DX_CLASS = "1.2.840.10008.5.1.4.1.1.501.2.1"
_DATE_TIME = "%Y%m%d%H%M%S.%f%z"
# Required tags that pydicom has no names for.
_FILE_VERSION, _STARTED, _ENDED, _MILLISECONDS = 0x00020004, 0x40101080, 0x40101081, 0x40101082
_PLAIN_NAME = re.compile(r"\w[\w .-]{0,99}")


def write_report(
    folder: Path,
    verdict: Verdict,
    alarms: Sequence[Detection],
    paths: Sequence[Path],
    seconds: float = 0.0,
) -> None:
    """Write `<scan>.dcs`, with a threat for each of `alarms`.

    `paths` has a file of each view, and `seconds` is how long screening took. Only a bag that is
    clear gets the decision CLEAR. One that was not screened, or not judged, gets ALARM, the abort
    flag, and one anomaly that gives the reason.
    """
    pydicom = dicos.library()
    headers = [dicos.header_of(path) for path in paths]
    images = [_image_reference(header) for header in headers or [None]]
    source = next(filter(None, headers), None)
    now = datetime.now().astimezone()
    date, time = now.strftime("%Y%m%d"), now.strftime("%H%M%S.%f")
    judged = verdict.status in (CLEAR, FLAGGED)
    report = _dataset(
        SpecificCharacterSet="ISO_IR 192",
        SOPClassUID=dicos.TDR_CLASS,
        SOPInstanceUID=pydicom.uid.generate_uid(None),
        Modality="TDR",
        DICOSVersion="V03",
        InstanceNumber=1,
        **{f"{event}Date": date for event in ("InstanceCreation", "Study", "Series", "Content")},
        **{f"{event}Time": time for event in ("InstanceCreation", "Study", "Series", "Content")},
        # The object of inspection takes the patient's place.
        PatientID=_short_text((source and source.bag) or verdict.name),
        IssuerOfPatientID="unknown",
        TypeOfPatientID="TEXT",
        OOIType="BAGGAGE",
        StudyInstanceUID=(source and source.study) or pydicom.uid.generate_uid(None),
        StudyID="unknown",
        SeriesInstanceUID=pydicom.uid.generate_uid(None),
        FrameOfReferenceUID=pydicom.uid.generate_uid(None),
        PositionReferenceIndicator="",
        ReferencedStudySequence=images,
        TotalProcessingTime=1000 * seconds,
        AcquisitionStatus="SUCCESSFUL",
        ScanType="OPERATIONAL",
        Manufacturer="xraybow",
        ManufacturerModelName="xraybow",
        SoftwareVersions=__version__,
        InstitutionName="unknown",
        InstitutionAddress="unknown",
        StationName="unknown",
        DeviceSerialNumber="unknown",
        DateOfLastCalibration=date,
        TimeOfLastCalibration=time,
        TDRType="MACHINE",
        ThreatDetectionAlgorithmAndVersion=["xraybow", __version__, f"-status={verdict.status}"],
        AlarmDecision="CLEAR" if verdict.status == CLEAR else "ALARM",
        AlarmDecisionTime=now.strftime(_DATE_TIME),
        AbortFlag="SUCCESS" if judged else "ABORT",
        AdditionalScreeningPerformed="NO",
    )
    report.add_new("ImageScaleRepresentation", "FD", 1.0)  # not DS, as DICOM has it
    threats = [_threat(found, images) for found in alarms]
    # A classifier's alarms, and a failure, are about the whole image.
    unboxed = [label for label in verdict.alarms if all(label != d.label for d in alarms)]
    for label in unboxed:
        found = Detection(verdict.name, label, verdict.scores[label] or 0, _whole_image(paths))
        threats.append(_threat(found, images))
    if not judged:
        report.AbortReason = "NOT_REVIEWED"
        reason = _escaped(f"{verdict.status}: {verdict.reason}")
        threats.append(
            _threat(Detection(verdict.name, reason, 1, _whole_image(paths)), images, False)
        )
    for number, threat in enumerate(threats):
        threat.PotentialThreatObjectID = number
        threat.add_new(_STARTED, "DT", (now - timedelta(seconds=seconds)).strftime(_DATE_TIME))
        threat.add_new(_ENDED, "DT", now.strftime(_DATE_TIME))
        threat.add_new(_MILLISECONDS, "FL", 1000 * seconds)
    report.NumberOfTotalObjects = report.NumberOfAlarmObjects = len(threats)
    if threats:
        report.ThreatSequence = threats
    report.file_meta = pydicom.dataset.FileMetaDataset()
    report.file_meta.TransferSyntaxUID = pydicom.uid.ExplicitVRLittleEndian
    report.file_meta.add_new(_FILE_VERSION, "CS", report.DICOSVersion)
    with storage.replacing(folder / _file_name(verdict.name)) as temporary:
        report.save_as(temporary, enforce_file_format=True)


def _threat(found: Detection, images: Sequence[Any], judged: bool = True) -> Any:
    shield = found.label == OPAQUE
    assessment = _dataset(
        ThreatCategory="ANOMALY" if shield or not judged else "PI",  # a prohibited item
        ThreatCategoryDescription=found.label,
        ATDAbilityAssessment="SHIELD" if shield else "NO_INTERFERENCE",
        ATDAssessmentFlag="THREAT" if judged else "UNKNOWN",
        ATDAssessmentProbability=min(max(found.score, 0.0), 1.0),
    )
    views = []
    for view, (x0, y0, x1, y1) in found.boxes.items():
        region = _dataset(
            ThreatROIBase=[x0, y0, 0.0],
            ThreatROIExtents=[x1 - x0, y1 - y0, 1.0],
            ThreatROIBitmap=None,
        )
        views.append(
            _dataset(ReferencedInstanceSequence=[images[view]], ThreatROIVoxelSequence=[region])
        )
    return _dataset(ATDAssessmentSequence=[assessment], PTORepresentationSequence=views)


def _whole_image(paths: Sequence[Path]) -> dict[int, Box]:
    """The box of the first view, which is empty if that cannot be read."""
    height = width = 0
    with suppress(InputError):
        height, width = image_shape(paths[0]) if paths else (0, 0)
    return {0: (0, 0, width, height)}


def _image_reference(header: dicos.Header | None) -> Any:
    """An image that is not DICOS has no UID, and gets a new one."""
    return _dataset(
        ReferencedSOPClassUID=(header and header.sop_class) or _DX_CLASS,
        ReferencedSOPInstanceUID=(header and header.sop_instance)
        or dicos.library().uid.generate_uid(None),
    )


def _dataset(**elements: Any) -> Any:
    dataset = dicos.library().Dataset()
    dataset.update(elements)
    return dataset


def _escaped(text: str) -> str:
    return text.encode(errors="backslashreplace").decode()


def _short_text(text: str) -> str:
    """DICOM's long string: 64 characters, and no backslash."""
    return _escaped(text).replace("\\", "/")[-64:]


def _file_name(scan: str) -> str:
    """Distinct scans get distinct names, and none leads out of the folder."""
    if not _PLAIN_NAME.fullmatch(scan) or len(scan.encode()) > 200:
        plain = re.sub(r"[^\w.-]", "_", scan)[-48:].lstrip(".")
        return f"{plain}-{zlib.crc32(ascii(scan).encode()):08x}.dcs"
    return scan if scan.endswith(".dcs") else f"{scan}.dcs"
