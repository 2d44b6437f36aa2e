"""Counting launches and memory traffic in the text of a program that XLA has compiled for a GPU."""

import math
import re
from collections.abc import Iterator
from typing import NamedTuple

_LAUNCHED = {"fusion", "custom-call", "copy", "sort"}
_PARTIAL_READS = {"slice", "dynamic-slice", "gather"}
_IN_PLACE = {"dynamic-update-slice", "scatter"}
_LINE = re.compile(r"\s*(?:ROOT )?%(\S+) = (.*?) ([a-z-]+)\(([^)]*)\)(.*)")
_ARRAY = re.compile(r"\b(?:pred|[a-z]+?(\d+))\[([\d,]*)\]")


class Instruction(NamedTuple):
    name: str
    arrays: list[tuple[int, int]]  # The elements and bytes of each result.
    opcode: str
    operands: list[str]
    attributes: str

    @property
    def size(self) -> int:
        return sum(size for _, size in self.arrays)

    def attribute(self, name: str) -> str:
        found = re.search(rf'\b{name}=[%"]([^",\s]+)', self.attributes)
        return found[1] if found else ""


class Body(NamedTuple):
    """One pass through the program or through a loop, without the loops inside it.

    Attributes:
        scopes: For each loop around it, outermost first, the last name that the engine gave it.
        threads: The elements that each launch computes.
    """

    scopes: tuple[str, ...]
    launches: int
    traffic: int
    threads: list[int]


def bodies(text: str) -> list[Body]:
    computations = {}
    for block in text.split("\n\n"):
        if header := re.search(r"^(ENTRY )?%(\S+) .*\{$", block, re.MULTILINE):
            lines = filter(None, map(_LINE.match, block[header.end() :].split("\n")))
            computations[header[1] or header[2]] = [_instruction(line) for line in lines]

    def visit(name: str, scopes: tuple[str, ...], condition: str = "") -> Iterator[Body]:
        own = computations[name] + computations.get(condition, [])
        launched = [x for x in own if x.opcode in _LAUNCHED]
        sizes = {x.name: x.size for x in own}
        costs = [_cost(x, sizes, computations.get(x.attribute("calls"))) for x in launched]
        yield Body(scopes, len(launched), sum(c[0] for c in costs), [c[1] for c in costs])
        for x in own:
            if x.opcode == "while":
                path = x.attribute("op_name").rpartition("/while/body/")[2].removesuffix("while")
                yield from visit(x.attribute("body"), (*scopes, path), x.attribute("condition"))
            elif x.opcode == "call":
                yield from visit(x.attribute("to_apply"), scopes)

    return list(visit("ENTRY ", ()))


def _instruction(line: re.Match) -> Instruction:
    name, result, opcode, operands, attributes = line.groups()
    arrays = []
    for bits, shape in _ARRAY.findall(result):
        elements = math.prod(int(n) for n in shape.split(",") if n)
        arrays.append((elements, elements * int(bits or 8) // 8))
    found = [operands] if opcode == "parameter" else re.findall(r"%([^,\s]+)", operands)
    return Instruction(name, arrays, opcode, found, attributes)


def _cost(launch: Instruction, sizes: dict[str, int], fused: list | None) -> tuple[int, int]:
    """A launch's bytes and threads. Each array counts once, and only the part that is touched."""
    elements = max(count for count, _ in launch.arrays)
    if fused is None:
        return launch.size + sum(sizes[name] for name in set(launch.operands)), elements
    named, written = {x.name: x for x in fused}, launch.size

    def users(name: str) -> Iterator[tuple[Instruction, str]]:
        for x in fused:
            if name in x.operands:
                yield from users(x.name) if x.opcode == "bitcast" else [(x, name)]

    for x in fused:
        if x.opcode in _IN_PLACE and x.size >= max(size for _, size in launch.arrays):
            update = named[x.operands[-1 if x.opcode == "scatter" else 1]]
            written, elements = max(written - x.size, 0) + update.size, update.arrays[0][0]
    read = 0
    for parameter in (x for x in fused if x.opcode == "parameter"):
        touched = 0
        for x, name in users(parameter.name):
            if x.operands[0] != name or x.opcode not in _IN_PLACE | _PARTIAL_READS:
                touched = parameter.size
            elif x.opcode in _PARTIAL_READS:
                touched += x.size
        read += min(touched, parameter.size)
    return written + read, elements
