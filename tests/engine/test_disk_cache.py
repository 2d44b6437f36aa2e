"""Kernels on disk may save time, and must never give another kernel's numbers."""

import os
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor
from types import SimpleNamespace

import jax
import jax.numpy as jnp
import numpy as np
import pytest
import xarray as xr
from support import Drift

import jaxcollapse as jc
from jaxcollapse import source
from jaxcollapse.engine import compiling
from jaxcollapse.xla import compiler, disk_cache

pytestmark = pytest.mark.unoptimised

TABLE = np.ones(5000, np.float32)  # JAX 0.12 leaves one so large out of a program's text.


@pytest.fixture(autouse=True)
def folder(tmp_path, monkeypatch):
    monkeypatch.setenv("JAXCOLLAPSE_CACHE_DIR", str(tmp_path))
    return tmp_path / "kernels"


def times(factor, key="key"):
    """The factor that the program under a key has, and whether it had to be compiled."""
    built = []

    def build():
        built.append(factor)
        return jax.jit(lambda x: factor * x).lower(np.float32(1)).compile()

    return int(disk_cache.compiled(key, jax.devices()[0], build)(np.float32(1))), bool(built)


def test_a_program_is_kept_privately_and_no_setting_of_jax_changes(folder):
    before = dict(jax.config.values)
    assert [times(2), times(3), times(3, "other")] == [(2, True), (2, False), (3, True)]
    assert folder.stat().st_mode & 0o077 == 0 and dict(jax.config.values) == before


@pytest.mark.parametrize(
    "damage",
    [
        lambda own, other: b"",
        lambda own, other: own[: len(own) // 2],
        lambda own, other: own[:-999] + bytes([own[-999] ^ 1]) + own[-998:],
        lambda own, other: other,
    ],
)
def test_a_damaged_file_is_replaced(damage, folder):
    times(2)
    (own,) = folder.iterdir()
    times(5, "other")
    (other,) = {*folder.iterdir()} - {own}
    own.write_bytes(damage(own.read_bytes(), other.read_bytes()))
    assert [times(3), times(4)] == [(3, True), (3, False)]


def test_another_cpu_release_or_setting_compiles_again(monkeypatch):
    times(2)
    other_cpu = SimpleNamespace(fingerprint=lambda: 1)
    for change in [
        lambda: monkeypatch.setattr(jax, "__version__", "0"),
        lambda: monkeypatch.setenv("XLA_FLAGS", os.environ.get("XLA_FLAGS", "") + " "),
        lambda: monkeypatch.setattr(
            disk_cache, "xla_client", SimpleNamespace(get_topology_for_devices=lambda _: other_cpu)
        ),
    ]:
        change()
        assert times(3) == (3, True)
    with jax.threefry_partitionable(False):
        assert times(4) == (4, True)


def test_it_is_left_alone_if_off_unusable_or_open_to_others(folder, monkeypatch):
    times(2)
    folder.chmod(0o777)
    assert times(3) == (3, True)
    folder.chmod(0o700)
    with monkeypatch.context() as patch:
        patch.setenv("JAXCOLLAPSE_CACHE_DIR", str(next(folder.iterdir())))  # A file.
        assert times(3) == (3, True)
        patch.undo()
        patch.setenv("JAXCOLLAPSE_CACHE_MB", "0")
        assert times(3) == times(3, "other") == (3, True) and len(os.listdir(folder)) == 1
        patch.setenv("JAXCOLLAPSE_CACHE_MB", "1G")
        with pytest.raises(
            ValueError, match="JAXCOLLAPSE_CACHE_MB must be a whole number, got '1G'"
        ):
            times(3)
    assert times(3) == (2, False)


def test_the_least_recently_used_go_when_it_is_full(folder, monkeypatch):
    times(2)
    monkeypatch.setenv("JAXCOLLAPSE_CACHE_MB", "1")
    os.utime(next(folder.iterdir()), (0, 0))
    for age, name in enumerate(["older.kernel", "newer.kernel", "unrelated.txt"], 1):
        (folder / name).write_bytes(bytes(600_000))
        os.utime(folder / name, (age, age))
    assert [times(3), times(3, "other"), times(3)] == [(2, False), (3, True), (2, False)]
    assert {"older.kernel", "newer.kernel", "unrelated.txt"} - {*os.listdir(folder)} == {
        "older.kernel"
    }


def sweep_anew(process, monkeypatch, **arguments):
    """As a new Python process would, and whether that compiled."""
    compiling.compile_for.cache_clear()
    built, build = [], compiler.build
    with monkeypatch.context() as patch:
        patch.setattr(compiler, "build", lambda *given: built.append(1) or build(*given))
        return jc.sweep(process, rounds=3, seeds=20, **arguments), bool(built)


class Reader(jc.Shortcut):
    def states(self, carry, t, tile):
        return tile.process.read(carry.states)


class Reads(Drift):
    """Only its shortcut calls ``read``, so no plain run sees the table."""

    def read(self, position):
        return jnp.asarray(TABLE)[position.astype(int) % len(TABLE)]

    def shortcut(self, rounds):
        return Reader()


def test_a_users_kernel_is_found_until_what_it_reads_changes(monkeypatch):
    for value, compiles in (3, True), (3, False), (4, True), (3, False):
        monkeypatch.setitem(globals(), "TABLE", np.full(5000, value, np.float32))
        result, built = sweep_anew(Reads(), monkeypatch)
        assert (result["position"] == value).all() and built == compiles


class Pair(Drift):
    a: float = 1.0
    b: float = 2.0
    which: str = "a"

    def observe(self, position, t):
        return {"value": getattr(self, self.which) + 0 * position}


def test_programs_that_differ_only_in_the_field_that_they_read_are_told_apart(monkeypatch):
    found = [sweep_anew(Pair(which=name), monkeypatch)[0]["value"].values[0] for name in "ab"]
    assert found == [1, 2]


def test_a_built_in_kernel_is_found_untraced_until_the_source_changes(monkeypatch):
    first, _ = sweep_anew(jc.RandomWalk(0.7), monkeypatch)
    with monkeypatch.context() as patch:
        patch.setattr(compiling, "trace", lambda *_: pytest.fail("It was traced."))
        xr.testing.assert_identical(sweep_anew(jc.RandomWalk(0.7), monkeypatch)[0], first)
    monkeypatch.setattr(source, "_IMPORTED", 0)  # Every file is newer than the import.
    assert source.edition() is None and sweep_anew(jc.RandomWalk(0.7), monkeypatch)[1]


@pytest.mark.slow
def test_two_processes_at_once_and_a_later_one_agree(folder):
    def run(_=None):
        command = [sys.executable, "-m", "jaxcollapse", "walk", "--rounds=9", "--seeds=20"]
        return subprocess.run(command, capture_output=True, check=True).stdout

    with ThreadPoolExecutor(2) as pool:
        first, second = pool.map(run, range(2))
    (written,) = (path.stat().st_ino for path in folder.iterdir())
    assert first == second == run() and [path.stat().st_ino for path in folder.iterdir()] == [
        written
    ]
