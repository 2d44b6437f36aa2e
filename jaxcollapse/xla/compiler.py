"""The platform that code is being traced for, and the options that XLA gets there."""

from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any

import jax

OPTIONS: dict[str, dict[str, Any]] = {
    "cpu": {
        "xla_cpu_prefer_vector_width": 512,
        # Each core has its own tile, so threads inside an operation only get in the way.
        "xla_cpu_multi_thread_eigen": False,
        # Code motion would lift the work out of cond_in_place, and adds many tiny kernels.
        # Hoisting takes a loop around other loops for a small one, and compiles it to slower code.
        # JAX 0.10 would drop optimization barriers before it fuses.
        "xla_disable_hlo_passes": (
            "cpu-parallel-task-assigner,while-loop-invariant-code-motion,small-while-loop-hoisting,"
            "cse_barrier_expander"
        ),
        # Miscompiles a product followed by a sum in jaxlib 0.10.2: jax-ml/jax#39103.
        "xla_cpu_experimental_ynn_fusion_type": "",
    },
    "gpu": {
        # Timing candidates slows compiling, and would let rounding differ between two processes.
        "xla_gpu_autotune_level": 0,
        # XLA's default list, and WHILE: a whole loop is one CUDA graph, with no wait for the host.
        "xla_gpu_enable_command_buffer": (
            "CONDITIONAL,CUBLAS,CUBLASLT,CUDNN,CUSTOM_CALL,DYNAMIC_SLICE_FUSION,FUSION,WHILE"
        ),
    },
    "tpu": {},
}

_platform = jax.make_user_context("cpu")  # Part of the key of JAX's tracing caches.


def for_cpu() -> bool:
    """Whether the code being traced is to be tuned for a CPU, and not for an accelerator."""
    return _platform.value == "cpu"


@contextmanager
def tracing_for(platform: str) -> Iterator[None]:
    """Also makes matrix products exact in float32, which on an accelerator is not the default.

    On a CPU they are anyway, and in JAX 0.12 asking for it makes some products 20 times as slow.
    """
    precision = None if platform == "cpu" else "highest"
    with _platform(platform), jax.default_matmul_precision(precision):
        yield


def build(lowered: jax.stages.Lowered, platform: str, narrow: bool = False) -> jax.stages.Compiled:
    """Compile with the platform's options, less any that this release of XLA has dropped.

    ``narrow`` says that inner loops are short. At its highest level LLVM would unroll them, and
    then not vectorise them.
    """
    options = dict(OPTIONS[platform])
    if narrow and platform == "cpu":
        options.setdefault("xla_backend_optimization_level", 2)
    while True:
        try:
            return lowered.compile(options)
        except (jax.errors.JaxRuntimeError, ValueError) as error:
            if not (unknown := [name for name in options if name in str(error)]):
                raise
            del options[unknown[0]]
