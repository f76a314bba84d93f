"""Start console scripts and `python -P -c` by forking a server that has imported the third-party libraries.

Those imports take most of a short command's time. The product and Luigi are still imported by each process.
"""

import atexit
import gc
import os
import runpy
import signal
import subprocess
import sys
import tempfile
import traceback
from contextlib import suppress
from functools import cache
from importlib import import_module
from multiprocessing.connection import Client, Listener
from pathlib import Path

PRELOADED_MODULES = (
    *("pandas", "pyarrow.csv", "scipy.sparse.linalg", "sklearn.cluster", "networkx", "numba", "pydantic"),
    *("matplotlib.figure", "matplotlib.backends.backend_agg", "torch._dynamo", "pytorch_lightning"),
    *("mlflow.pyfunc", "mlflow.store.tracking.sqlalchemy_store", "mlflow.store.model_registry.sqlalchemy_store"),
)
# What a command sets before it imports those libraries.
IMPORT_ENVIRONMENT = {
    "MLFLOW_DISABLE_TELEMETRY": "true",
    "MLFLOW_DISABLE_AGENT_HINT": "1",
    "MLFLOW_LOGGING_LEVEL": "ERROR",
    **dict.fromkeys(["OMP_NUM_THREADS", "OPENBLAS_NUM_THREADS", "MKL_NUM_THREADS"], "1"),
}


class ForkedProcess:
    """The part of `subprocess.Popen` that the tests use."""

    def __init__(self, arguments, directory, environment, output_paths):
        self._connection = Client(start_server())
        self._connection.send((arguments, directory, environment, output_paths))
        self.pid, self.returncode = self._connection.recv(), None

    def poll(self, timeout=0):
        if self.returncode is None and self._connection.poll(timeout):
            self.returncode = self._connection.recv()
            self._connection.close()
        return self.returncode

    def wait(self, timeout=None):
        return self.poll(timeout)

    def kill(self):
        os.kill(self.pid, signal.SIGKILL)


@cache
def start_server():
    """Return the server's address. It runs until this process exits."""
    address = Path(tempfile.mkdtemp()) / "socket"
    server = subprocess.Popen(
        [sys.executable, "-P", __file__, address], env=os.environ | IMPORT_ENVIRONMENT, stdout=subprocess.PIPE
    )

    @atexit.register
    def stop_server():
        with server:
            server.kill()
        address.unlink()
        address.parent.rmdir()

    assert server.stdout.readline() == b"ready\n"
    return str(address)


def run_command(connection, arguments, directory, environment, output_paths):
    os.setsid()
    connection.send(os.getpid())
    connection.close()
    os.chdir(directory)
    os.environ.clear()
    os.environ.update(environment)
    os.dup2(os.open(os.devnull, os.O_RDONLY), 0)
    for descriptor, path in enumerate(output_paths, 1):
        os.dup2(os.open(path, os.O_WRONLY | os.O_APPEND), descriptor)
    sys.path[:0] = environment["PYTHONPATH"].split(os.pathsep)
    # As in a new interpreter, so that a use of an unseeded generator is detected.
    sys.modules["numpy"].random.seed()
    sys.modules["torch"].default_generator.seed()
    exit_code = 0
    try:
        if arguments[1:3] == ["-P", "-c"]:
            sys.argv = ["-c", *arguments[4:]]
            exec(arguments[3], {"__name__": "__main__"})
        else:
            sys.argv = arguments
            runpy.run_path(arguments[0], run_name="__main__")
    except SystemExit as error:
        exit_code = error.code or 0
    except BaseException as error:
        sys.excepthook(type(error), error, error.__traceback__)
        exit_code = 1
    atexit._run_exitfuncs()
    sys.stdout.flush()
    return exit_code


def supervise_command(connection):
    signal.signal(signal.SIGCHLD, signal.SIG_DFL)
    request = connection.recv()
    if not (pid := os.fork()):
        return run_command(connection, *request)
    with suppress(BrokenPipeError):
        connection.send(os.waitstatus_to_exitcode(os.waitpid(pid, 0)[1]))
    return 0


def serve(address):
    gc.disable()
    for name in PRELOADED_MODULES:
        import_module(name)
    sys.modules["numba"].njit(lambda: None)()  # loads the compiler
    gc.freeze()
    gc.enable()
    signal.signal(signal.SIGCHLD, signal.SIG_IGN)
    listener = Listener(address)
    print("ready", flush=True)
    while True:
        with listener.accept() as connection:
            if not os.fork():
                try:
                    os._exit(supervise_command(connection))
                except BaseException:
                    traceback.print_exc()
                    os._exit(1)


if __name__ == "__main__":
    serve(sys.argv[1])
