import logging
import time

from validation.cli import output


def test_a_long_stage_is_never_silent_and_the_reminders_end_with_the_command(monkeypatch, capsys):
    monkeypatch.setattr(output, "_SILENCE", 0.01)
    monkeypatch.setattr(output, "_FIRST_WORD", 0.01)

    def wait_for(words):
        heard, deadline = "", time.monotonic() + 30
        while words not in heard and time.monotonic() < deadline:
            time.sleep(0.01)
            heard += capsys.readouterr().err
        return words in heard

    with output.logging_to_stderr():
        assert wait_for("still loading")
        logging.getLogger("validation.stage").info("sampling")
        assert wait_for("still sampling (")
        with output.progress(3) as advance:
            advance("first")
            assert wait_for("2 of 3 cases to go")
    capsys.readouterr()
    time.sleep(0.05)
    assert capsys.readouterr() == ("", "")
