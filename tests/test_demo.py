import json

import pytest

from fewbits.cli import main


def test_the_demo_beats_raw_events_sees_the_shift_and_saves_its_figure(tmp_path, capsys):
    with pytest.raises(SystemExit, match="0"):
        main(["demo", "--json", "-o", str(tmp_path / "demo.png")])
    shown = json.loads(capsys.readouterr().out)
    assert shown["histogram"]["errors"]["fewbits"] < shown["histogram"]["errors"]["raw events"] / 2
    assert [result["verdict"] for result in shown["detection"].values()] == ["no shift", "shift"]
    assert (tmp_path / "demo.png").read_bytes().startswith(b"\x89PNG")
