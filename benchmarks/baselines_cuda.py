"""Hand-written CUDA for three processes, through CuPy. A thread plays one seed."""

from collections.abc import Callable
from functools import cache
from typing import Any

import numpy as np

Estimate = tuple[np.ndarray, np.ndarray]

MEAN, WALK, BLEND = range(3)
THREADS = 128
MOST_ALPHAS = 32  # More are run in several launches.

SOURCE = r"""
__device__ inline uint4 philox(unsigned group, unsigned seed, unsigned site) {
    uint4 c = make_uint4(group, seed, site, 0);
    #pragma unroll
    for (unsigned i = 0; i < 10; i++)
        c = make_uint4(__umulhi(0xCD9E8D57u, c.z) ^ c.y ^ i * 0x9E3779B9u, 0xCD9E8D57u * c.z,
                       __umulhi(0xD2511F53u, c.x) ^ c.w ^ i * 0xBB67AE85u, 0xD2511F53u * c.x);
    return c;
}

__device__ inline float uniform(unsigned word) { return ((word >> 8) + 0.5f) * 5.9604645e-8f; }

__device__ inline void normals(unsigned a, unsigned b, float* pair) {
    float radius = sqrtf(fmaxf(-2 * __logf(uniform(a)), 0)), angle = 6.2831853f * uniform(b);
    pair[0] = radius * __cosf(angle);
    pair[1] = radius * __sinf(angle);
}

__device__ inline void add(double* sum, float x) {
    for (int lanes = 16; lanes; lanes /= 2) x += __shfl_down_sync(0xFFFFFFFFu, x, lanes);
    if (threadIdx.x % 32 == 0) atomicAdd(sum, (double)x);
}

extern "C" __global__ void run(const float* alphas, const int* record, int stops, double* sums) {
    unsigned seed = blockIdx.x * blockDim.x + threadIdx.x;
    float alpha[ALPHAS], state[ALPHAS];
    #pragma unroll
    for (int a = 0; a < ALPHAS; a++) alpha[a] = alphas[a], state[a] = 0;

    for (int t = 0, stop = 0, next = record[0]; stop < stops;) {
        uint4 words = philox(t / 4, seed, 0);
        float draws[4] = {uniform(words.x), uniform(words.y), uniform(words.z), uniform(words.w)};
        if (!WALK) normals(words.x, words.y, draws), normals(words.z, words.w, draws + 2);
        float more[4];
        if (BLEND) {
            words = philox(t / 4, seed, 1);
            normals(words.x, words.y, more), normals(words.z, words.w, more + 2);
        }
        if (BLEND && t == 0) more[0] = draws[0];  // Round 1 is the natural draw at any weight.
        #pragma unroll
        for (int k = 0; k < 4; k++) {
            float gain = __frcp_rn(++t);
            #pragma unroll
            for (int a = 0; a < ALPHAS; a++) {
                if (BLEND) {
                    float synthetic = state[a] + more[k];
                    state[a] = synthetic + alpha[a] * (draws[k] - synthetic);
                } else if (!WALK) state[a] += gain * (draws[k] - (1 - alpha[a]) * state[a]);
                else if (state[a] > 0 || t == 1) state[a] += draws[k] < alpha[a] ? 1 : -1;
            }
            if (t != next) continue;
            #pragma unroll
            for (int a = 0; a < ALPHAS; a++) {
                float x = WALK ? state[a] > 0 : state[a] * state[a];
                add(sums + stop * ALPHAS + a, x);
                add(sums + (stops + stop) * ALPHAS + a, x * x);
            }
            next = ++stop < stops ? record[stop] : 0;
        }
    }
}
"""


@cache
def _kernel(process: int, alphas: int) -> Any:
    import cupy

    macros = {"WALK": process == WALK, "BLEND": process == BLEND, "ALPHAS": alphas}
    return cupy.RawKernel(SOURCE, "run", options=tuple(f"-D{k}={v:d}" for k, v in macros.items()))


def _baseline(process: int) -> Callable[..., Estimate]:
    def run(alphas: np.ndarray, record: np.ndarray, seeds: int) -> Estimate:
        import cupy

        blocks, rounds, parts = -(-seeds // THREADS), cupy.asarray(record, np.int32), []
        for part in np.split(alphas, range(MOST_ALPHAS, len(alphas), MOST_ALPHAS)):
            parts.append(cupy.zeros((2, len(record), len(part))))
            arguments = cupy.asarray(part, np.float32), rounds, np.int32(len(record)), parts[-1]
            _kernel(process, len(part))((blocks,), (THREADS,), arguments)
        mean, square = cupy.concatenate(parts, -1).get() / (runs := blocks * THREADS)
        return mean.T, np.sqrt(np.maximum(square - mean**2, 0) / runs).T

    return run


mean_cuda, walk_cuda, blend_cuda = map(_baseline, (MEAN, WALK, BLEND))
