"""`xraybow predict`."""

import json
import signal
import sys
import threading
from argparse import Namespace
from collections import Counter
from collections.abc import Iterator
from contextlib import closing, contextmanager, suppress
from itertools import chain
from pathlib import Path
from typing import Any

import numpy as np

from xraybow import __version__
from xraybow._runtime.cache import digest
from xraybow.cli import folders
from xraybow.cli.models import open_model
from xraybow.cli.predict_outputs import TABLES, Outputs
from xraybow.core.errors import InputError
from xraybow.core.scan import Detection, Scan, View
from xraybow.datasets import dicos
from xraybow.screening.inputs import require_present, scans_in
from xraybow.screening.journal import Journal, Screener
from xraybow.screening.verdict import (
    NO_THRESHOLD,
    NOT_SCREENED,
    Thresholds,
    Verdict,
    resolve_thresholds,
)

_FAULTS_SHOWN = 20


def run(options: Namespace) -> int:
    screener = _screener(options)
    name = f"journal-{_job(options, screener)[:16]}.sqlite"
    folder = folders.output_folder(options, TABLES, resume=name if options.watch else None)
    outputs = Outputs(folder, options, screener)
    litter: Counter[str] = Counter()
    if options.watch:
        counts = _watch(options, screener, folder / name, outputs)
    else:
        counts = _screen_once(options, screener, folder / name, outputs, litter)
    stream = sys.stderr if options.watch else sys.stdout  # there it holds only lines of JSON
    for line in _summary(options, screener, counts, litter, folder):
        print(line, file=stream)
    return int(counts[NOT_SCREENED] > 0)


def _screener(options: Namespace) -> Screener:
    """The model and its settings, once they are known to suit the options."""
    model = open_model(options.model)
    thresholds = resolve_thresholds(model, _given_thresholds(options.threshold))
    require_present(options.inputs)
    if options.watch and (files := [path for path in options.inputs if not path.is_dir()]):
        raise InputError(f"{files[0]}: --watch takes folders")
    if options.labels and not hasattr(model, "detect"):
        raise InputError(f"{options.model}: a classifier finds no boxes for --labels")
    if options.labels and None in thresholds.values():
        raise InputError("--labels needs a threshold for every class; give one with --threshold")
    if options.tdr:
        dicos.library()
    return Screener(model, thresholds, options.scale, options.min_score)


def _given_thresholds(given: list[tuple[str | None, float]] | None) -> Thresholds:
    if not given:
        return None
    named = {label: score for label, score in given if label}
    if named and len(named) < len(given):
        raise InputError("--threshold: name a different class with every score, or name none")
    return named or [score for _, score in given]


def _job(options: Namespace, screener: Screener) -> str:
    """A digest of all that the results depend on, apart from the scans."""
    inputs = [path.resolve() for path in options.inputs]
    settings = (screener.thresholds, screener.scale, screener.min_score)
    modes = (options.overlays, options.tdr, options.watch)
    return digest(__version__, options.model.read_bytes(), inputs, settings, modes)


def _screen_once(
    options: Namespace, screener: Screener, path: Path, outputs: Outputs, litter: Counter[str]
) -> Counter[str]:
    items = scans_in(options.inputs, screener.model.input_spec_, litter)
    if (first := next(items, None)) is None:
        raise InputError(f"{', '.join(map(str, options.inputs))}: there are no images")
    outputs.start(path)
    with Journal(path) as journal:
        faults = 0
        for new in journal.run(screener, chain([first], items), options.jobs):
            outputs.write_bag(new)
            if (
                new.result.verdict.status == NOT_SCREENED
                and (faults := faults + 1) <= _FAULTS_SHOWN
            ):
                print(f"xraybow: {NOT_SCREENED}: {new.result.verdict.reason}", file=sys.stderr)
        return outputs.finish(journal)


def _watch(options: Namespace, screener: Screener, path: Path, outputs: Outputs) -> Counter[str]:
    from xraybow.screening.watching import Inbox

    outputs.start(path)
    inbox = Inbox(options.inputs, screener.model.input_spec_, options.patience)
    with Journal(path) as journal, _stop_signal() as stop:
        outputs.write_scans(journal)
        _warm_up(screener.model)
        print(f"Watching {', '.join(map(str, options.inputs))}; Ctrl-C stops", file=sys.stderr)
        with closing(inbox.screened(journal, screener, stop, options.jobs)) as bags:
            for new in bags:
                verdict = new.result.verdict
                outputs.write_bag(new)
                outputs.append_scan(verdict)
                print(_json_line(verdict, outputs.alarms(verdict)), flush=True)
        return outputs.finish(journal)


@contextmanager
def _stop_signal() -> Iterator[threading.Event]:
    """An event that Ctrl-C or a request to terminate sets. A second one ends the process."""
    stop = threading.Event()
    earlier = {number: signal.getsignal(number) for number in (signal.SIGINT, signal.SIGTERM)}

    def restore() -> None:
        for number, handler in earlier.items():
            signal.signal(number, handler)

    def on_signal(*_: object) -> None:
        stop.set()
        restore()

    if threading.current_thread() is not threading.main_thread():
        yield stop
        return
    for number in earlier:
        signal.signal(number, on_signal)
    try:
        yield stop
    finally:
        restore()


def _warm_up(model: Any) -> None:
    """Load the compiled kernels now, so that the first bag does not wait for them."""
    noise = np.random.default_rng(0).integers(0, 256, (128, 128, 3), np.uint8)
    images = {"colour": noise, "low": noise[..., 0], "high": noise[..., 1]}
    views = (View("", lambda _: images, tuple(images)),) * model.input_spec_.views[1]
    with suppress(InputError):
        model.assess(Scan("", views, model.input_spec_.geometry))


def _json_line(verdict: Verdict, alarms: list[Detection]) -> str:
    boxes = [
        {"class": found.label, "score": found.score, "view": view, "box": list(box)}
        for found in alarms
        for view, box in found.boxes.items()
    ]
    fields = {"scan": verdict.name, "status": verdict.status, "reason": verdict.reason}
    return json.dumps(fields | {"scores": verdict.scores, "files": verdict.files, "boxes": boxes})


def _summary(
    options: Namespace, screener: Screener, counts: Counter[str], litter: Counter[str], folder: Path
) -> Iterator[str]:
    statuses = ", ".join(f"{count:,} {status}" for status, count in sorted(counts.items()))
    yield f"{counts.total():,} in all: {statuses or 'none'}. Results are in {folder}"
    if litter.total():
        passed = " and ".join(f"{n:,} {kind}{'s' * (n > 1)}" for kind, n in litter.items() if n)
        yield f"Passed over {passed}: annotations, notes, results or the system's own."
    if counts[NO_THRESHOLD]:
        yield "The model had too few scans to fit every threshold; give one with --threshold."
    if options.overlays:
        from xraybow.report.class_labels import legend

        yield from filter(None, [legend(screener.model.classes_)])
