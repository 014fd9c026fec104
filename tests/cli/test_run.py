"""`otelvoice run` and `instrument()`, as wrappers of any process."""

import os
import pty
import signal
import subprocess
import sys
import textwrap

import pytest

from support.cli import read_lines

TURN = """
import otelvoice
def one_turn(id):
    with otelvoice.turn(id) as turn:
        turn.endpoint(silence_ms=300)
        turn.mark("playback_start")
"""
RUN = [sys.executable, "-m", "otelvoice", "run", "--out", "run", "--"]


def start(folder, code, wrapper=RUN, **options):
    (folder / "bot.py").write_text(TURN + textwrap.dedent(code))
    streams = {"stdout": subprocess.PIPE, "stderr": subprocess.PIPE}
    command = [*wrapper, sys.executable, "bot.py", "--out", "--", "x y"]
    return subprocess.Popen(command, cwd=folder, text=True, **(streams | options))


def test_arguments_output_and_exit_code_pass_through_and_the_report_follows(tmp_path):
    for _ in range(2):
        app = start(tmp_path, "import sys; print(sys.argv[1:]); one_turn(1); sys.exit(3)")
        out, err = app.communicate(timeout=60)
        assert (app.returncode, out.splitlines()[0]) == (3, "['--out', '--', 'x y']")
        assert "only 1 answered turn" in out
    assert "earlier runs" in err


@pytest.mark.parametrize("in_app", [False, True])
def test_child_processes_are_traced(tmp_path, in_app):
    code = f"""
        import multiprocessing, subprocess, sys
        if __name__ == "__main__":
            if {in_app}:
                otelvoice.instrument("run")
            subprocess.run([sys.executable, "-c", "import bot; bot.one_turn('subprocess')"])
            for method in ("fork", "spawn", "forkserver"):
                child = multiprocessing.get_context(method).Process(target=one_turn, args=[method])
                child.start()
                child.join()
    """
    _, err = start(tmp_path, code, [] if in_app else RUN).communicate(timeout=60)
    ids = sorted(record["id"] for record in read_lines(tmp_path / "run/turns.jsonl"))
    assert (ids, err) == (["fork", "forkserver", "spawn", "subprocess"], "")


@pytest.mark.parametrize("number", [signal.SIGTERM, signal.SIGINT])
def test_signals_reach_the_app(tmp_path, number):
    code = "import time; one_turn(1); print(flush=True); time.sleep(60)"
    app = start(tmp_path, code, start_new_session=True, preexec_fn=default_sigint)
    app.stdout.readline()
    app.send_signal(number)
    out, _ = app.communicate(timeout=60)
    assert (app.returncode, "only 1 answered turn" in out) == (128 + number, True)


def default_sigint():
    signal.signal(signal.SIGINT, signal.SIG_DFL)  # a shell makes background jobs ignore it


def test_ctrl_c_at_a_terminal_reaches_the_app_once(tmp_path):
    code = """
        import signal, time
        seen = []
        signal.signal(signal.SIGINT, lambda *_: seen.append(1))
        print(flush=True)
        time.sleep(1.5)
        print(len(seen))
    """
    keyboard, terminal = pty.openpty()

    def take_terminal():
        os.close(os.open(os.ttyname(0), os.O_RDWR))

    app = start(tmp_path, code, stdin=terminal, start_new_session=True, preexec_fn=take_terminal)
    app.stdout.readline()
    os.write(keyboard, b"\x03")
    out, err = app.communicate(timeout=60)
    assert (out, app.returncode, "no turn was traced" in err) == ("1\n", 0, True)


def test_the_apps_own_folder_and_sitecustomize_still_work(tmp_path):
    (tmp_path / "site").mkdir()
    (tmp_path / "site/sitecustomize.py").write_text("ran = True")
    code = "import sitecustomize; assert sitecustomize.ran; otelvoice.configure('own'); one_turn(1)"
    app = start(tmp_path, code, env=os.environ | {"PYTHONPATH": str(tmp_path / "site")})
    assert app.communicate(timeout=60)[1] == ""
    assert (
        read_lines(tmp_path / "own/turns.jsonl") == read_lines(tmp_path / "run/turns.jsonl") != []
    )


def test_a_command_that_is_missing(cli, tmp_path):
    assert "give the app's command" in cli.error("run", "--out", tmp_path)
    assert "cannot run" in cli.error("run", "--out", tmp_path, "--", tmp_path / "absent")
