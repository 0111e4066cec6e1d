"""Runs a driver in this process, and sends the process a signal when the driver prints a given text.

A parent that read the output and then sent the signal would race with the end of the run.

Usage: python signal_on_output.py SIGNAL_NUMBER TRIGGER_TEXT {dbt,command} ARGUMENT...
"""

import signal
import sys
import threading

HANDLER_TIMEOUT_SECONDS = 60


class SignallingStream:
    """Wraps `stream`. The first write that contains `trigger_text` returns only after the signal has taken effect."""

    def __init__(self, stream, signal_number, trigger_text):
        self._stream, self._signal_number, self._trigger_text = stream, signal_number, trigger_text
        self._interrupted = threading.Event()
        # This also overrides SIG_IGN, which a shell gives to its background jobs.
        signal.signal(signal.SIGINT, self._raise_interrupt)

    def __getattr__(self, name):
        return getattr(self._stream, name)

    def write(self, text):
        character_count = self._stream.write(text)
        if self._trigger_text in text and not self._interrupted.is_set():
            signal.pthread_kill(threading.main_thread().ident, self._signal_number)
            self._interrupted.wait(HANDLER_TIMEOUT_SECONDS)
        return character_count

    def _raise_interrupt(self, *_):
        self._interrupted.set()
        raise KeyboardInterrupt


def run_dbt(arguments):
    from dbt.cli.main import cli

    cli(arguments)


def run_command(arguments):
    """Like dbt, this prints the name of each model as it starts."""
    from lab_impute.cli import main
    from lab_impute.drivers.runner import Runner

    build_model = Runner.build_model

    def print_and_build_model(runner, name):
        print(f"START {name} ")
        build_model(runner, name)

    Runner.build_model = print_and_build_model
    sys.exit(main(arguments))


if __name__ == "__main__":
    signal_number, trigger_text, driver, *driver_arguments = sys.argv[1:]
    sys.stdout = sys.stderr = SignallingStream(sys.stdout, int(signal_number), trigger_text)
    {"dbt": run_dbt, "command": run_command}[driver](driver_arguments)
