import csv
import json

import numpy as np
import pytest

import fewbits as fb
from fewbits.cli import main
from fewbits.lab import studies
from fewbits.lab.studies import detection, estimation


def departures(exponents):
    """The exponents that are further from their theorem's than lower-order terms explain."""
    return [
        (each.series, each.against)
        for each in exponents
        if abs(each.measured - each.theorem) > 0.1 + 4.4 * each.standard_error
    ]


def test_the_exponents_of_paper_a(monkeypatch):
    monkeypatch.setitem(detection.MOST_READINGS, True, 0)
    monkeypatch.setitem(detection.RUNS, True, 80)
    found = studies.detection_rates(True, np.random.default_rng(0)).exponents
    # Pooled cohorts make the first bits worth more than Theorem 17 promises.
    assert len(found) == 9 and departures(found) == [("rotation", "bits")]
    assert found[1].measured < found[1].upper_half < -0.5


def test_the_phase_transition_of_paper_b(monkeypatch):
    monkeypatch.setitem(estimation.MOST_ENTRIES, True, 0)
    few, some, many = found = studies.phase_transition(True, np.random.default_rng(0)).exponents
    assert departures(found) == []
    assert max(few.measured, many.measured) < -0.4 and some.measured > -0.25


def test_the_command_writes_tables_and_figures(tmp_path, capsys):
    folder = tmp_path / "new" / "folder"
    with pytest.raises(SystemExit) as stop:
        main(["reproduce", "-o", str(folder), "--quick", "--only", "fluctuations", "--json"])
    assert stop.value.code == 0
    assert set(json.loads(capsys.readouterr().out)["files"]) == {p.name for p in folder.iterdir()}
    assert (folder / "fluctuations.png").read_bytes().startswith(b"\x89PNG")
    rows = list(csv.DictReader((folder / "fluctuations.csv").read_text("utf-8").splitlines()))
    induced = [row for row in rows if row["sweep"] == "induced"]
    bound = {row["bits"]: float(row["high"]) for row in induced if "bound" in row["series"]}
    assert len(induced) > len(bound) and all(float(r["high"]) <= bound[r["bits"]] for r in induced)


def test_bad_requests_are_named(tmp_path):
    (tmp_path / "file").write_text("kept")
    with pytest.raises(fb.InputError, match="is a file"):
        fb.reproduce(tmp_path / "file")
    with pytest.raises(fb.InputError, match="no study is called 'all'"):
        fb.reproduce(tmp_path, only=["all"])
