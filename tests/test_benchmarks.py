"""The benchmarks still run, on a sliver of their work, and still notice wrong output."""

import shutil
from dataclasses import replace
from xml.etree import ElementTree

import pytest

from benchmarks import backends, page, results, turns, work
from benchmarks.__main__ import BENCHMARKS, run
from benchmarks.asgi import source
from benchmarks.contenders import OURS
from benchmarks.history import conversation
from benchmarks.readers import Reading, lost
from benchmarks.timing import Settings, Trial


@pytest.mark.programs
def test_every_benchmark_runs_and_fills_the_pages():
    measured = dict(run(list(BENCHMARKS), Settings(scale=0.002, rounds=1)))
    targets = [target for result in measured.values() for target in result.report.targets]
    assert [t.measured for t in targets if t.what.startswith("Deltas")] == [0, 0, 0]

    scorecard, manual, chart = page.render(measured).values()
    assert all(result.report.title in scorecard for result in measured.values())
    assert all(target.what in scorecard for target in targets)
    assert measured["turns"].report.title in manual
    assert "from a quick run" in manual
    assert OURS.name in ElementTree.fromstring(chart).itertext()


def test_the_pages_show_the_kept_results():
    for path, text in page.render(results.load()).items():
        assert path.read_text(encoding="utf-8") == text, f"{path.name} was edited between its marks"


def test_one_section_is_replaced_and_the_others_stay(tmp_path):
    file, before = shutil.copy(results.FILE, tmp_path / "results.json"), results.load()
    again = {"turns": replace(before["turns"], seconds=-1.0)}
    results.save(again, BENCHMARKS, file)
    assert list(results.load(file).items()) == list((before | again).items())


async def test_a_backend_that_forgets_the_chat_is_noticed(tmp_path):
    model = turns.Model()
    async with backends.two_inserts(f"{tmp_path}/db", model.deltas, conversation(4)) as app:
        with pytest.raises(work.WrongOutput, match="two turns saw"):
            await turns.check_memory("cheat", app, model, 4)


@pytest.mark.parametrize(("dropped", "flaw"), [(2, "deltas"), (5, "calls"), (6, "results")])
def test_doing_less_is_noticed(dropped, flaw):
    events = [*work.text(3), *work.calls(2)]
    fewer = events[:dropped] + events[dropped + 1 :]
    with pytest.raises(work.WrongOutput, match=flaw):
        Trial("cheat", lambda: OURS.respond(source(fewer)), events)


def test_a_refused_reader_has_lost_every_delta():
    assert lost([Reading(b"HTTP/1.1 503 Service Unavailable\r\n\r\n", 0.0)], tokens=7) == 7
