"""The devices that a sweep runs on, and how much work suits each."""

import math
import os
from collections.abc import Sequence
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
import numpy as np

from jaxcollapse import checks

_TILES_PER_CORE = 8  # A CPU core's tiles that one of a GPU's multiprocessors is given.
_DEFAULT_CORES = 64  # For a device that does not count its own, as a TPU does not.
_EXTRAS = {"gpu": "cuda", "cuda": "cuda", "tpu": "tpu"}


class Platform(NamedTuple):
    """The kind of device that a kernel is tuned for.

    Attributes:
        name: ``cpu``, ``gpu`` or ``tpu``.
        scale: How many times more runs than a CPU core it needs at once, to be kept busy.
        memory: An accelerator's bytes. A CPU's tiles fit its caches instead.
    """

    name: str = "cpu"
    scale: int = 1
    memory: float = math.inf

    @property
    def is_cpu(self) -> bool:
        return self.name == "cpu"


class Hardware(NamedTuple):
    """This host's devices. ``workers`` has one for each thread: a thread for each core or card."""

    workers: list[Any]
    platform: Platform = Platform()


def describe(devices: Sequence[Any]) -> Hardware:
    if devices[0].platform == "cpu":
        return Hardware([devices[i % len(devices)] for i in range(max(_cores(), len(devices)))])
    cores = min(getattr(device, "core_count", _DEFAULT_CORES) for device in devices)
    memory = min((device.memory_stats() or {}).get("bytes_limit", math.inf) for device in devices)
    return Hardware(list(devices), accelerator(devices[0].platform, cores, memory))


def accelerator(name: str, cores: int, memory: float) -> Platform:
    return Platform(name, 2 ** math.ceil(math.log2(_TILES_PER_CORE * cores)), memory)


def host_cpu() -> Hardware | None:
    """This host's cores, unless ``JAX_PLATFORMS`` leaves them out."""
    try:
        return describe(jax.local_devices(backend="cpu"))
    except RuntimeError:
        return None


def zeros(shapes: Any, device: Any) -> Any:
    """A pytree of zeros on a device. An accelerator fills its own, since they can be gigabytes."""
    if device.platform == "cpu":
        return jax.device_put(jax.tree.map(lambda x: np.zeros(x.shape, x.dtype), shapes), device)
    return jax.tree.map(lambda x: jnp.zeros(x.shape, x.dtype, device=device), shapes)


def choose(device: Any) -> tuple[tuple[Any, ...], bool]:
    """This host's share of a ``device`` argument, and whether other hosts take part."""
    if device is None or isinstance(device, str):
        try:
            return tuple(jax.local_devices(backend=device)), jax.process_count(device) > 1
        except RuntimeError:
            extra = _EXTRAS.get(str(device))
            hint = f" To use one, pip install 'jaxcollapse[{extra}]'." if extra else ""
            raise ValueError(
                f"device {device!r} is not available. JAX finds {jax.default_backend()}.{hint}"
            ) from None
    devices = tuple(device) if isinstance(device, list | tuple) else (device,)
    if not devices or not all(isinstance(d, jax.Device) for d in devices):
        raise TypeError(
            f'device must be "cpu", "gpu", "tpu" or JAX devices, got {checks.show(device)}.'
        )
    if len(platforms := sorted({d.platform for d in devices})) > 1:
        raise ValueError(f"device mixes {' and '.join(platforms)}. Give devices of one kind.")
    hosts, here = {d.process_index for d in devices}, jax.process_index(platforms[0])
    if hosts != {here} and len(hosts) < jax.process_count(platforms[0]):
        raise ValueError(
            f"device has those of processes {sorted(hosts)}. Give this process's devices alone, "
            "or some of every process."
        )
    return tuple(d for d in devices if d.process_index == here), len(hosts) > 1


def _cores() -> int:
    """The cores that this process may use, which a cluster's scheduler restricts."""
    return len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count() or 1
