"""The benchmarks still run, on a sliver of their work, and still notice wrong output."""

import shutil
from xml.etree import ElementTree

import pytest

from benchmarks import page, work
from benchmarks.__main__ import BENCHMARKS, run
from benchmarks.asgi import source
from benchmarks.contenders import OURS
from benchmarks.readers import Reading, lost
from benchmarks.timing import Settings, Trial

pytestmark = pytest.mark.programs


def test_every_benchmark_runs_and_fills_the_page(tmp_path):
    reports = run(list(BENCHMARKS), Settings(scale=0.002, rounds=1))
    targets = [target for report in reports.values() for target in report.targets]
    assert [t.measured for t in targets if t.what.startswith("Deltas")] == [0, 0, 0]

    copy = shutil.copy(page.PAGE, tmp_path / "performance.md")
    page.write(copy, reports, load_before=0.0)
    assert all(report.title in copy.read_text(encoding="utf-8") for report in reports.values())
    assert OURS.name in ElementTree.parse(copy.with_suffix(".svg")).getroot().itertext()


@pytest.mark.parametrize(("dropped", "flaw"), [(2, "deltas"), (5, "calls"), (6, "results")])
def test_doing_less_is_noticed(dropped, flaw):
    events = [*work.text(3), *work.calls(2)]
    fewer = events[:dropped] + events[dropped + 1 :]
    with pytest.raises(work.WrongOutput, match=flaw):
        Trial("cheat", lambda: OURS.respond(source(fewer)), events)


def test_a_refused_reader_has_lost_every_delta():
    assert lost([Reading(b"HTTP/1.1 503 Service Unavailable\r\n\r\n", 0.0)], tokens=7) == 7
