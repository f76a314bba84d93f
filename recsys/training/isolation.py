"""Keep the process-wide state of torch and Lightning from entering or leaving a fit."""

import logging
import os
import signal
import threading
import warnings
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager

import torch

from recsys.errors import UserError

_LIGHTNING_PACKAGES = ("pytorch_lightning", "lightning_fabric", "lightning_utilities", "torchmetrics")
# torch's generator and thread count are global, so fits in two threads must not overlap.
_FIT_LOCK = threading.RLock()


def resolve_device(name: str) -> torch.device:
    """Return the device `name`, with an index unless it is the CPU. Raise UserError if this machine lacks it."""
    device = torch.device(name)
    if device.type == "cpu":
        return device
    if (device.index or 0) >= torch.get_device_module(device).device_count():
        raise UserError(f"torch finds no device '{name}' on this machine. Use `device='cpu'`.")
    return torch.device(device.type, device.index or 0)


def get_rng_states(device: torch.device) -> list[torch.Tensor]:
    """Return the states of the default generators of the CPU and of `device`."""
    device_states = [] if device.type == "cpu" else [torch.get_device_module(device).get_rng_state(device)]
    return [torch.get_rng_state(), *device_states]


def set_rng_states(states: list[torch.Tensor], device: torch.device) -> None:
    torch.set_rng_state(states[0])
    if device.type != "cpu":
        torch.get_device_module(device).set_rng_state(states[-1], device)


@contextmanager
def isolate_fit(seed: int, device: torch.device) -> Iterator[None]:
    """Run a block with torch seeded, torch on one thread and Lightning silent, and then restore the caller's state.

    One thread fixes the summation order. It also starts no OpenMP pool, which would deadlock a forked child.
    """
    with _FIT_LOCK, ExitStack() as stack, warnings.catch_warnings():
        # Lightning deletes WORLD_SIZE, and reseeds every global generator from PL_GLOBAL_SEED.
        stack.callback(_restore_environment, dict(os.environ))
        os.environ.pop("PL_GLOBAL_SEED", None)

        stack.callback(torch.set_num_threads, torch.get_num_threads())
        torch.set_num_threads(1)

        stack.callback(set_rng_states, get_rng_states(device), device)
        set_rng_states([torch.Generator(target).manual_seed(seed).get_state() for target in ("cpu", device)], device)

        for package in _LIGHTNING_PACKAGES:
            warnings.filterwarnings("ignore", module=rf"{package}\b")
            stack.callback(logging.getLogger(package).setLevel, logging.getLogger(package).level)
            logging.getLogger(package).setLevel(logging.ERROR)
        warnings.filterwarnings("ignore", module=r"torch\.cuda\b")  # Lightning probes for a GPU

        # After Ctrl-C, Lightning ignores SIGINT and exits. Luigi would take that for one failed task, and continue.
        stack.callback(restore_signal_handler, signal.SIGINT, signal.getsignal(signal.SIGINT))
        try:
            yield
        except SystemExit as error:
            if isinstance(error.__context__, KeyboardInterrupt):
                raise error.__context__ from None
            raise


def restore_signal_handler(signal_number: int, handler: signal._HANDLER) -> None:
    """Install a result of `signal.getsignal`. Lightning cannot have changed the handler from another thread."""
    if handler is not None and threading.current_thread() is threading.main_thread():
        signal.signal(signal_number, handler)


def _restore_environment(variables: dict[str, str]) -> None:
    for name in os.environ.keys() - variables.keys():
        del os.environ[name]
    os.environ.update(variables.items() - os.environ.items())
