"""Crashes, interruptions, resumption and workers, with cases that cost nothing."""

import errno
import json
import os
import signal
import socket
import subprocess
import sys
import threading
import time
from dataclasses import dataclass
from pathlib import Path

import numpy as np
import pytest
import xarray as xr
from hypothesis import given
from hypothesis import strategies as st

from tests.command import run
from validation.core.user_code import load_object, source_of
from validation.runs.cases import Runner
from validation.runs.folder import Finished, Record, RunFolder, file_stem, sole_use, to_json
from validation.runs.workers import Workers


class Panic(BaseException):
    pass


def cases(log, faults=(), seed=0, count=4, pause=0.0):
    @dataclass
    class Cheap:  # local, so that it travels by value as a user's code does
        name: str
        fault: object

        def inputs(self):
            return {"seed": seed}

        def run(self):
            with open(log, "a") as file:
                print(self.name, os.getpid(), file=file)
            time.sleep(pause)
            if self.fault == "exit":
                os._exit(9)
            if self.fault:
                raise self.fault
            return Record(
                {"verdict": "pass", "value": np.random.default_rng(int(self.name)).random()}
            )

    return [Cheap(str(i), dict(faults).get(i)) for i in range(count)]


def ran(log):
    return [line.split()[0] for line in log.read_text().splitlines()]


def values(entries):
    return [entry.get("value") for entry in entries]


def finish(folder, planned, **options):
    with folder, Workers(**{"jobs": 1} | options) as workers:
        return folder.finish(Finished(Runner(folder, workers).run(planned)))["cases"]


def test_an_interrupted_run_resumes_with_only_what_is_missing(tmp_path):
    log, out = tmp_path / "log", tmp_path / "run"
    with pytest.raises(KeyboardInterrupt):
        finish(RunFolder.create(out, "validate"), cases(log, {2: KeyboardInterrupt}))
    with pytest.raises(ValueError, match="unfinished"):
        RunFolder.open(out)
    with pytest.raises(ValueError, match=r"has changed \(seed\)"):
        finish(RunFolder.open(out, unfinished=True), cases(log, seed=1))
    with pytest.raises(ValueError, match="no longer asked for"):
        finish(RunFolder.open(out, unfinished=True), cases(log, count=1))
    resumed = finish(RunFolder.open(out, unfinished=True), cases(log))
    assert ran(log) == ["0", "1", "2", "2", "3"]
    assert resumed == finish(RunFolder.create(tmp_path / "whole", "validate"), cases(log))
    assert [path.name for path in out.iterdir()] == ["results.json"]


def test_a_full_disk_leaves_whole_files(tmp_path, monkeypatch):
    log, out, write = tmp_path / "log", tmp_path / "run", Path.write_bytes

    def filling(path, content):
        if len(ran(log)) < 3:
            return write(path, content)
        write(path, content[:10])
        raise OSError(errno.ENOSPC, "No space left on device")

    folder = RunFolder.create(out, "validate")
    with monkeypatch.context() as patch:
        patch.setattr(Path, "write_bytes", filling)
        with pytest.raises(OSError, match="No space"):
            finish(folder, cases(log))
    assert [bool(json.loads(path.read_text())) for path in out.iterdir()] == [True] * 3
    assert None not in values(finish(RunFolder.open(out, unfinished=True), cases(log)))


@pytest.mark.slow
@pytest.mark.parametrize(("jobs", "fault"), [(1, Panic("index out of bounds")), (2, "exit")])
def test_a_crash_is_recorded_while_the_others_finish(tmp_path, jobs, fault):
    log, out = tmp_path / "log", tmp_path / "run"
    entries = finish(RunFolder.create(out, "validate"), cases(log, {1: fault}), jobs=jobs)
    assert [entry["verdict"] for entry in entries] == ["pass", "inconclusive", "pass", "pass"]
    assert RunFolder.open(out).document["verdict"] == "inconclusive"
    retried = finish(RunFolder.open(out), cases(log))
    assert sorted(ran(log)) == ["0", "1", "1", "2", "3"]
    assert values(retried) == [np.random.default_rng(i).random() for i in range(4)]


def test_no_run_overwrites_anything_unasked(tmp_path):
    (tmp_path / "notes.txt").write_text("mine")
    finish(RunFolder.create(tmp_path, "validate"), cases(tmp_path / "log"))
    with pytest.raises(ValueError, match="already holds a run"):
        RunFolder.create(tmp_path, "validate")
    assert RunFolder.create(tmp_path, "validate", overwrite=True).finished_cases() == {}
    assert (tmp_path / "notes.txt").read_text() == "mine"
    for name in ("index.html", "results.json"):
        (theirs := tmp_path / name[0]).mkdir()
        (theirs / name).write_text("{}")
        with pytest.raises(ValueError, match="not a run's"):
            RunFolder.create(theirs, "validate", overwrite=True)
        assert (theirs / name).read_text() == "{}"


def test_default_folders_never_collide(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    assert len({RunFolder.create(None, "fit").path for _ in range(3)}) == 3


@pytest.mark.slow
@given(st.text(), st.text())
def test_any_name_gives_a_safe_file_name_of_its_own(name, other):
    assert file_stem(name).replace("-", "").isalnum()
    assert file_stem(name).isascii()
    assert (file_stem(name) == file_stem(other)) == (name == other)


def test_json_is_strict():
    assert json.loads(to_json({"a": np.array([1, np.nan]), "b": (np.inf,)})) == {
        "a": [1, None],
        "b": [None],
    }


@pytest.mark.slow
def test_dask_survives_the_loss_of_a_worker(tmp_path):
    pytest.importorskip("distributed")
    with socket.socket() as probe:
        probe.bind(("127.0.0.1", 0))
        port = probe.getsockname()[1]
    address, dask = f"tcp://127.0.0.1:{port}", [sys.executable, "-m", "dask"]
    local = ["--host", "127.0.0.1", "--no-dashboard", "--dashboard-address", "127.0.0.1:0"]
    worker = [*dask, "worker", address, "--no-nanny", "--nthreads", "1", *local]
    commands = [[*dask, "scheduler", "--port", str(port), *local], worker, worker]
    processes = [
        subprocess.Popen(command, cwd=tmp_path, stderr=subprocess.DEVNULL) for command in commands
    ]
    log, folder, killed = tmp_path / "log", RunFolder.create(tmp_path / "run", "validate"), []

    def kill_a_busy_worker(entry):
        if not killed:
            time.sleep(0.1)
            killed.append(int(log.read_text().split()[-1]))
            os.kill(killed[0], signal.SIGKILL)

    try:
        for _ in range(600):
            with socket.socket() as probe:
                if probe.connect_ex(("127.0.0.1", port)) == 0:
                    break
            time.sleep(0.1)
        with Workers(scheduler=address) as workers:
            workers._client.wait_for_workers(2, timeout=90)
            entries = Runner(folder, workers, kill_a_busy_worker).run(
                cases(log, count=8, pause=0.4)
            )
    finally:
        for process in processes:
            process.kill()
            process.wait()
    assert killed[0] in [process.pid for process in processes[1:]]
    assert values(entries) == [np.random.default_rng(i).random() for i in range(8)]


def test_an_overwritten_run_is_kept_until_its_successor_is_complete(tmp_path):
    RunFolder.create(tmp_path, "validate").finish(Finished([{"name": "old"}]))
    with (
        pytest.raises(ValueError, match="typo"),
        RunFolder.create(tmp_path, "validate", overwrite=True),
    ):
        raise ValueError("a typo")
    assert list(RunFolder.open(tmp_path).finished_cases()) == ["old"]
    RunFolder.create(tmp_path, "validate", overwrite=True).finish(Finished([{"name": "new"}]))
    assert [path.name for path in tmp_path.iterdir()] == ["results.json"]


def test_a_complete_run_outlasts_any_number_of_killed_successors(tmp_path):
    log, out = tmp_path / "log", tmp_path / "run"
    first = finish(RunFolder.create(out, "validate"), cases(log))
    for _ in range(3):  # never entered, so that nothing is cleared up, as after a kill
        RunFolder.create(out, "validate", overwrite=True).store(Record({"name": "half"}))
        assert RunFolder.open(out / ".replaced-run").document["cases"] == first
    with pytest.raises(ValueError, match="still in"):
        RunFolder.open(out)
    with pytest.raises(KeyboardInterrupt):
        finish(
            RunFolder.create(out, "validate", overwrite=True), cases(log, {0: KeyboardInterrupt})
        )
    assert RunFolder.open(out).document["cases"] == first


DAMAGE = {
    "cut": lambda content: content[: len(content) // 2],
    "empty": lambda content: b"",
    "changed": lambda content: content.replace(b"1.5", b"2.5").replace(b"\xf8?", b"\xf9?"),
}


@pytest.mark.parametrize("damage", DAMAGE)
@pytest.mark.parametrize("suffix", [".nc", ".case.json"])
def test_a_damaged_case_is_not_trusted_and_is_not_in_the_way(tmp_path, suffix, damage):
    folder = RunFolder.create(tmp_path, "validate")
    trace = xr.DataTree.from_dict({"posterior": xr.Dataset({"w": ("draw", np.full(99, 1.5))})})
    for name in "ab":
        folder.store(Record({"name": name, "value": 1.5}, trace))
    path = tmp_path / (file_stem("a") + suffix)
    path.write_bytes(DAMAGE[damage](path.read_bytes()))
    assert list(RunFolder.open(tmp_path, unfinished=True).finished_cases()) == ["b"]
    RunFolder.create(tmp_path, "validate", overwrite=True).finish(Finished([]))
    assert [path.name for path in tmp_path.iterdir()] == ["results.json"]


@pytest.mark.slow
def test_a_folder_has_one_user_at_a_time(tmp_path, capsys):
    command = "fit", "diabetes", "--formula=y~bmi", "--no-report", "--out", tmp_path / "run"
    with sole_use(tmp_path / "run"):
        assert "another process" in run(capsys, *command).err
    assert run(capsys, *command).status == 0
    assert [path.name for path in (tmp_path / "run").iterdir()] == ["results.json"]


def test_running_out_is_no_internal_error(tmp_path, capsys, monkeypatch):
    (entry, _) = finish(
        RunFolder.create(tmp_path / "a", "validate"),
        cases(tmp_path / "log", {0: MemoryError}, count=2),
    )
    assert entry["error"]["bad_input"]
    assert "out of memory" in entry["reason"]

    def full(_):
        raise OSError(errno.ENOSPC, "No space left on device")

    monkeypatch.setattr(os, "fsync", full)
    outcome = run(capsys, "fit", "diabetes", "--formula=y~bmi", "--out", tmp_path / "b")
    assert outcome.status == 2
    assert f"no room to write {str(tmp_path / 'b' / 'results.json')!r}" in outcome.err


@pytest.mark.slow
def test_a_scheduler_with_no_workers_is_remarked_on(caplog):
    distributed = pytest.importorskip("distributed")
    with distributed.LocalCluster(n_workers=0, host="127.0.0.1", dashboard_address=None) as cluster:
        threading.Timer(1.5, cluster.scale, [1]).start()
        with Workers(scheduler=cluster.scheduler_address) as workers:
            assert workers.results(abs, [-2]) == [2]
    assert caplog.text.count("has no workers") == 1


@pytest.mark.slow
def test_a_users_file_is_known_by_the_neighbours_it_imports_too(tmp_path):
    (tmp_path / "twin.py").write_text("from prior_widths import WIDTH")
    (tmp_path / "prior_widths.py").write_text("WIDTH = 10")
    reference = f"{tmp_path}/twin.py:WIDTH"
    assert load_object(reference) == 10
    before = source_of(reference)
    (tmp_path / "prior_widths.py").write_text("WIDTH = 1")
    assert source_of(reference) != before
