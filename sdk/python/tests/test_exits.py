"""Recording never changes how its host ends, and keeps its steps however that is."""

import os
import signal

import pytest
from brink_fixtures import free_port
from brink_scripts import python, script, steps_in

from brink import batch

RECORD = "env = recorder()\nplay(env, 20)\n"
# Locking a mutex for the second time sleeps in C for ever, through any signal.
STUCK = """
def stick(library):
    mutex, host = ctypes.create_string_buffer(64), os.getpid()
    library.pthread_mutex_lock(mutex)
    waiting, waited = os.pipe()
    if os.fork() == 0:
        os.read(waiting, 1)
        time.sleep(0.3)
        os.kill(host, signal.SIGTERM)
        os._exit(0)
    os.write(waited, b".")
    library.pthread_mutex_lock(mutex)
"""


@pytest.mark.parametrize(
    ("ending", "code"),
    [
        ("pass", 0),
        ("sys.exit(7)", 7),
        ("raise RuntimeError", 1),
        ("os.kill(os.getpid(), signal.SIGINT)", -signal.SIGINT),
        ("os.kill(os.getpid(), signal.SIGTERM)\nprint('went on')", -signal.SIGTERM),
        (STUCK + "stick(ctypes.CDLL(None))", -signal.SIGTERM),
        (STUCK + "signal.set_wakeup_fd(-1)\nstick(ctypes.CDLL(None))", -signal.SIGTERM),
    ],
    ids=["end", "exit", "error", "interrupt", "terminate", "stuck in C", "stuck without the wakeup file"],
)
def test_the_log_is_written_and_the_exit_code_is_kept(ending, code, tmp_path):
    done = script(tmp_path, "signal.signal(signal.SIGINT, signal.default_int_handler)\n" + RECORD + ending)
    assert (done.returncode, done.stdout) == (code, "")
    assert steps_in(tmp_path) == [20]


def test_c_that_keeps_the_interpreters_lock_still_ends_by_sigterm(tmp_path):
    done = script(tmp_path, RECORD + STUCK + "env.flush()\nstick(ctypes.PyDLL(None))")
    assert done.returncode == -signal.SIGTERM
    python(tmp_path, "-m", "brink", "recover", "run.npz.partial")
    assert steps_in(tmp_path) == [20]


def test_a_handler_of_the_program_stays_in_charge_even_if_it_calls_the_one_before(tmp_path):
    body = """
def handle(*arguments):
    if callable(previous):
        previous(*arguments)
    print("handled")

previous = signal.signal(signal.SIGTERM, handle)
for _ in range(2):
    time.sleep(0.25)
    os.kill(os.getpid(), signal.SIGTERM)
ctypes.PyDLL(None).usleep(2_300_000)  # long enough for the watchdog to act, if it thought that it should
play(env, 1)
"""
    done = script(tmp_path, RECORD + body)
    assert (done.returncode, done.stdout) == (0, "handled\n" * 2)
    assert steps_in(tmp_path) == [21]


def test_nothing_of_the_recorder_shows_in_signals_or_children(tmp_path):
    body = """
signal.pthread_sigmask(signal.SIG_BLOCK, {signal.SIGTERM})
os.kill(os.getpid(), signal.SIGTERM)
time.sleep(0.3)
assert signal.sigwait({signal.SIGTERM}) == signal.SIGTERM
ctypes.CDLL(None).signal(signal.SIGTERM, None)  # a C library puts the default back, which is no SIGTERM
time.sleep(0.3)
env.close()
assert signal.getsignal(signal.SIGTERM) is signal.SIG_DFL and signal.set_wakeup_fd(-1) == -1
try:
    os.waitpid(-1, os.WNOHANG)
except ChildProcessError:
    print("no children")
"""
    # NumPy's own threads would take the signal.
    with pytest.MonkeyPatch.context() as patch:
        patch.setenv("OPENBLAS_NUM_THREADS", "1")
        done = script(tmp_path, RECORD + body)
    assert (done.returncode, done.stdout, done.stderr) == (0, "no children\n", "")


def test_a_child_that_is_terminated_as_it_starts_ends(tmp_path):
    body = """
for _ in range(20):
    child = multiprocessing.get_context("fork").Process(target=time.sleep, args=(600,))
    child.start(), child.terminate(), child.join()
    assert child.exitcode == -signal.SIGTERM
"""
    assert script(tmp_path, RECORD + body).returncode == 0
    assert steps_in(tmp_path) == [20]


def test_sigterm_does_not_wait_for_an_absent_server(tmp_path, spool):
    body = f"""
env = recorder(brink.Client("http://127.0.0.1:{free_port()}").model("absent"), close_timeout=3600)
play(env, 20)
os.kill(os.getpid(), signal.SIGTERM)
"""
    assert script(tmp_path, body).returncode == -signal.SIGTERM
    assert sum(s.steps for path in spool.glob("v1/*/*.batch") for s in batch.decode(path.read_bytes())) == 20


def test_a_pool_that_terminates_its_workers_loses_nothing(tmp_path):
    """`make test-pool` repeats this. All rounds share one interpreter, whose start would be most of their cost."""
    rounds = int(os.environ.get("BRINK_POOL_ROUNDS", 3))
    body = f"""
import brink.gym
kept = []
def work(folder, steps):
    kept.append(recorder(f"{{folder}}/run.npz"))
    play(kept[-1], steps)

for folder in range({rounds}):
    signal.alarm(20)  # a round that hangs fails, before the last resort of exits.py can hide it
    with multiprocessing.get_context("fork").Pool(2) as pool:
        workers = multiprocessing.active_children()
        pool.starmap(work, [(folder, steps) for steps in (7, 8, 9)])
    assert {{worker.exitcode for worker in workers}} <= {{0, -signal.SIGTERM}}
"""
    done = script(tmp_path, body)
    assert done.returncode == 0, done.stderr
    assert [steps_in(tmp_path / str(folder)) for folder in range(rounds)] == [[7, 8, 9]] * rounds
