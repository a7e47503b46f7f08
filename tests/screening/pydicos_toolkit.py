"""pydicos as a program, for Python 3.11: `FUNCTION PATH ...` prints the result as JSON."""

import json
import sys


def write_image(pixels_path, path):
    import numpy as np
    import pyDICOS
    from pydicos import DXLoader

    image = pyDICOS.DX(pyDICOS.OBJECT_OF_INSPECTION_TYPE.enumTypeBaggage)
    DXLoader.set_data(image, np.load(pixels_path))
    image.SetKVP(140)
    image.SetXRayTubeCurrent(1)
    DXLoader.write(image, path)


def read_decision(path):
    from pydicos import TDRLoader

    report = TDRLoader(path)
    return {"decision": report.GetAlarmDecision().name, "alarms": report.GetNumAlarmObjects()}


def read_report(path):
    from pydicos import TDRLoader

    threats = [
        {
            "base_and_extent": [each[part][axis] for part in ("Base", "Extent") for axis in "xy"],
            "description": each["Assessment"]["description"],
            "probability": each["Assessment"]["probability"],
            "ability": each["Assessment"]["ability"].name,
        }
        for each in TDRLoader(path).get_data()["PTOs"]
    ]
    return read_decision(path) | {"threats": threats}


if __name__ == "__main__":
    print(json.dumps(globals()[sys.argv[1]](*sys.argv[2:])))
