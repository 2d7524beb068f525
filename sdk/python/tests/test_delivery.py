"""Recording to a server that comes and goes."""

import multiprocessing
import os
import socket
import stat
import subprocess
import sys
import threading
import time

from brink_episodes import FATAL, Counter, crashed, make, play, witnessed
from brink_fixtures import DEADLINE, free_port, run_json, wait_until

import brink

COUNTS = ("transitions", "episodes", "fatal_episodes")


def counts(status):
    return [status[name] for name in COUNTS]


def counts_of(episodes):
    return [sum(len(e["rewards"]) for e in episodes), len(episodes), sum(e["end"] == FATAL for e in episodes)]


def command(*arguments, **env):
    line = [sys.executable, "-m", "brink", *arguments]
    return subprocess.run(line, env=os.environ | env, capture_output=True, text=True, timeout=DEADLINE)


def test_a_server_and_a_file_give_the_same_model(server, model_name, tmp_path, spool):
    model, plain = brink.Client(server.url).model(model_name), witnessed()
    options = {"fatal": crashed, "features": ["x", "speed", "angle", "spin"], "flush_interval": 0.01}
    to_file = brink.gym.Recorder(plain, to=tmp_path / "run.npz", **options)
    with brink.gym.Recorder(to_file, to=model, settings={"epsilon": 0}, close_timeout=DEADLINE, **options) as env:
        play(env, 1000)
    status, summary = model.wait(), run_json("analyze", to_file.path, "--epsilon", 0)
    assert counts(status) == counts_of(plain.episodes)
    for name in (*COUNTS, "features", "nodes", "edges", "fatal_nodes"):
        assert status[name] == summary[name]
    assert not list(spool.glob("v1/*"))


def test_steps_with_and_without_columns_and_probabilities_are_taken(server, model_name, tmp_path):
    model = brink.Client(server.url).model(model_name)
    for to in (model, tmp_path / "run.npz"):
        with brink.gym.Recorder(Counter([4]), to, crashed, columns=["cost"], close_timeout=DEADLINE) as env:
            env.reset()
            for step in range(6):
                if step % 2:
                    env.set_probabilities([0.5, 0.5])
                env.step(0)
    assert counts(model.wait()) == counts(run_json("analyze", env.path)) == [4, 2, 1]
    assert model.status().settings["columns"] == ["cost"]


def test_steps_arrive_without_a_flush_and_the_model_is_made_once_the_server_is_up(new_server, spool, caplog):
    server = new_server(start=False)
    model = brink.Client(server.url, token="t" * 32).model("late")
    with brink.gym.Recorder(Counter(), to=model, fatal=crashed) as env:
        play(env, 15)
        wait_until(lambda: list(spool.glob("v1/*/*.batch")) and "no answer" in caplog.text, "a spooled batch")
        for path in [spool, *spool.rglob("*")]:
            assert stat.S_IMODE(path.stat().st_mode) & 0o077 == 0
            assert path.is_dir() or b"tttt" not in path.read_bytes()
        server.start()
        wait_until(lambda: [status for status in model.client.models() if status.transitions == 15], "the steps")
    assert not list(spool.glob("v1/*"))


def test_closing_waits_out_a_restart(new_server, spool):
    server = new_server(start=False)
    model = brink.Client(server.url).model("patient")
    env = brink.gym.Recorder(Counter(), model, crashed, close_timeout=DEADLINE)
    play(env, 14)
    closing = threading.Thread(target=env.close)
    closing.start()
    wait_until(lambda: env.recording.problems.counts["send unreachable"] > 5, "several attempts")
    server.start()
    closing.join()
    assert counts(model.wait()) == [14, 3, 2] and not list(spool.glob("v1/*"))


def test_a_process_waits_for_an_absent_server_once(spool):
    model = brink.Client(f"http://127.0.0.1:{free_port()}").model("absent")
    brink.sender._away_since[model.client.url] = time.monotonic() - 7200
    with brink.gym.Recorder(Counter(), model, crashed, close_timeout=DEADLINE) as env:
        play(env, 6)
    assert list(spool.glob("v1/*/*.batch")) and env.recording.problems.counts["send unreachable"] < 100


def test_a_later_run_or_a_command_sends_what_was_left(new_server, spool, caplog):
    server = new_server(start=False)
    client = brink.Client(server.url)
    for name in ("adopted", "sent"):
        with brink.gym.Recorder(Counter(), to=client.model(name), fatal=crashed, close_timeout=0.1) as env:
            play(env, 14)
    assert "14 steps wait in" in caplog.text
    assert f"adopted at {server.url}" in command("spool").stdout
    assert command("send", BRINK_URL=server.url).returncode == 1
    server.start()
    with brink.gym.Recorder(Counter(), client.model("adopted"), crashed, close_timeout=DEADLINE) as env:
        play(env, 6)
    assert [status.name for status in client.models()] == ["adopted"]
    assert counts(client.model("adopted").wait()) == [20, 4, 3]
    assert command("send", BRINK_URL=server.url).returncode == 0
    assert counts(client.model("sent").wait()) == [14, 3, 2]
    assert not list(spool.glob("v1/*"))


def test_a_full_spool_is_loud_and_makes_no_step_across_the_loss(new_server, monkeypatch, caplog):
    monkeypatch.setattr(brink.sender, "MEMORY_BYTES", 0)
    server = new_server(start=False)
    model = brink.Client(server.url).model("full")
    with brink.gym.Recorder(Counter(), model, crashed, settings={"epsilon": 0}, spool_bytes=2 * 4096) as env:
        env.reset()
        for _ in range(4):
            env.step(0)
            assert not env.flush(timeout=0)
        assert "STEPS ARE BEING LOST: the spool" in caplog.text and env.lost_steps == 2
        server.start()
        assert env.flush(DEADLINE)
        env.step(0), env.step(0)
        assert env.flush(DEADLINE)
    status = model.wait()
    assert (status.transitions, status.nodes, status.edges, status.fatal_episodes) == (4, 6, 4, 1)


def test_without_a_usable_spool_steps_wait_in_memory(new_server, tmp_path, caplog):
    (tmp_path / "file").touch()
    server = new_server(start=False)
    model = brink.Client(server.url).model("memory")
    with brink.gym.Recorder(Counter(), model, crashed, spool=tmp_path / "file" / "spool") as env:
        for _ in range(3):
            play(env, 6)
            env.flush(timeout=0)
        server.start()
        assert env.flush(DEADLINE)
    assert counts(model.wait()) == [18, 3, 3] and "waiting in memory" in caplog.text


def test_a_server_that_never_answers_holds_up_neither_steps_nor_close(spool):
    with socket.create_server(("127.0.0.1", 0)) as silent:
        model = brink.Client(f"http://127.0.0.1:{silent.getsockname()[1]}", timeout=3600).model("silent")
        with brink.gym.Recorder(Counter(), model, crashed, flush_interval=0.001, close_timeout=0.1) as env:
            play(env, 3000)
    spooled = [brink.batch.decode(path.read_bytes()) for path in spool.glob("v1/*/*.batch")]
    assert sum(segment.steps for segments in spooled for segment in segments) == 3000


def test_a_model_with_other_features_is_left_alone_and_nothing_is_lost(server, model_name, caplog):
    model = brink.Client(server.url).model(model_name)
    model.create(["height", "speed"])
    with brink.gym.Recorder(Counter(), model, crashed, features=["speed", "depth"], close_timeout=DEADLINE) as env:
        play(env, 6)
    assert "pass the same names" in caplog.text and model.wait().transitions == 0
    model.delete()
    assert command("send", BRINK_URL=server.url).returncode == 0
    assert counts(model.wait()) == [6, 1, 1]


def test_a_refused_batch_is_set_aside_and_the_next_goes_on(server, model_name, spool, caplog):
    model = brink.Client(server.url).model(model_name)
    model.create(["a", "b"])
    with brink.gym.Recorder(Counter(), model, crashed) as env:
        play(env, 6)
        assert env.flush(DEADLINE)
        model.delete()
        model.create(["a", "b", "c"])
        play(env, 5)
        wait_until(lambda: env.flush(1) and env.lost_steps, "the refusal")
        model.delete()
        play(env, 4)
        assert env.flush(DEADLINE)
    assert "REFUSED" in caplog.text and list(spool.glob("v1/*/*.refused"))
    assert model.wait().transitions == 4


def test_a_spawned_worker_is_a_producer_of_its_own(server, model_name):
    model = brink.Client(server.url).model(model_name)
    with brink.gym.Recorder(Counter(), model, crashed, close_timeout=DEADLINE) as env:
        play(env, 6)
        assert env.flush(DEADLINE)
        worker = multiprocessing.get_context("spawn").Process(target=play, args=(env, 14))
        worker.start()
        worker.join(DEADLINE)
    assert counts(model.wait()) == [20, 4, 3]


STEPS = 250  # of each worker, between two restarts
PHASES = 5


def work(env, seed, barrier):
    """Record without ever closing, as a careless worker does."""
    env.action_space.seed(seed)
    env.reset(seed=seed)
    for _ in range(PHASES):
        if barrier:
            barrier.wait(DEADLINE)
        for step in range(STEPS):
            if any(env.step(env.action_space.sample())[2:4]):
                env.reset()
            if barrier and step % 10 == 0:
                env.flush(timeout=0.01)
    if barrier:
        barrier.wait(DEADLINE)
        assert env.flush(DEADLINE)
        env.reset()
        env.step(0)  # left to the exit


def test_eight_workers_deliver_every_step_once_while_the_server_is_killed(new_server, spool):
    server, context = new_server(), multiprocessing.get_context("fork")
    model = brink.Client(server.url).model("fleet")
    env = brink.gym.Recorder(make(), model, crashed, settings={"epsilon": 0}, close_timeout=DEADLINE)
    play(env, 10, seed=99)  # so that the workers inherit a producer in mid-flight
    assert env.flush(DEADLINE)
    barrier = context.Barrier(9)
    workers = [context.Process(target=work, args=(env, seed, barrier), daemon=True) for seed in range(8)]
    for worker in workers:
        worker.start()
    for phase in range(PHASES):
        position = None if phase % 2 else model.status().position
        barrier.wait(DEADLINE)
        if phase % 2:
            wait_until(lambda: list(spool.glob("v1/*/*.batch")), "the workers to spool")
            server.start()
        else:
            wait_until(lambda: model.status().position > position + 4, "batches in flight")  # noqa: B023
            server.kill()
    server.start()
    barrier.wait(DEADLINE)
    for worker in workers:
        worker.join(DEADLINE)
    env.close()
    assert [worker.exitcode for worker in workers] == [0] * 8

    plain = witnessed()
    play(plain, 10, seed=99)
    for seed in range(8):
        work(plain, seed, None)
        plain.reset()
        plain.step(0)
    status = model.wait()
    assert counts(status) == counts_of(plain.episodes)
    # At epsilon 0 each state is a node and each step an edge, so a step lost cannot hide behind one counted twice.
    assert status.edges == status.transitions == 10 + 8 * (PHASES * STEPS + 1)
    assert status.nodes == status.transitions + status.episodes
    assert status["fragments"] == 0 and not list(spool.glob("v1/*"))
