"""The quant example's returns, on invented prices."""

import runpy
import shutil
import sys

import pytest

from standin import ROOT

DAYS = ["2026-01-08", "2026-01-09", "2026-01-12"]  # a Thursday, a Friday and a Monday


@pytest.mark.parametrize(
    ("as_of", "opens_and_closes", "profit"),
    [
        pytest.param("2026-01-08", ["100,100", "110,110", "110,110"], 0, id="overnight"),
        pytest.param("2026-01-08", ["100,110", "110,110", "110,110"], 0, id="on the cutoff day"),
        pytest.param("2026-01-08", ["100,100", "100,110", "110,110"], 0.05, id="on the next day"),
        pytest.param("2026-01-09", ["100,100", "100,100", "110,110"], 0, id="over the weekend"),
        pytest.param("2026-01-10", ["100,100", "100,100", "200,220"], 0.05, id="after a Saturday's signal"),
    ],
)
def test_a_signal_earns_only_what_moves_after_the_next_open(
    tmp_path, monkeypatch, capsys, as_of, opens_and_closes, profit
):
    script = shutil.copy(ROOT / "examples/quant/returns.py", tmp_path)
    prices = [f"{day},VFER,{each}" for day, each in zip(DAYS, opens_and_closes, strict=True)]
    (tmp_path / "prices.csv").write_text("\n".join(["date,ticker,open,close", *prices]))
    signals = tmp_path / "signals.csv"
    signals.write_text(f"ticker,as_of,clean,stop,side,conviction\nVFER,{as_of},True,answered,long,0.5")
    monkeypatch.setattr(sys, "argv", [script, str(signals)])
    runpy.run_path(script)
    ticker, days, earned = capsys.readouterr().out.splitlines()[-1].split()
    assert (ticker, days, float(earned)) == ("VFER", "1", profit)
