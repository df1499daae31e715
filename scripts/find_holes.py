#!/usr/bin/env python3
"""Lists the identities that the rules miss, the largest saving first.

It enumerates small formulas over matrices and vectors, and groups those that agree on random data.
A group is joined if the search brings each member to the price of its cheapest. A variable occurs
once in a formula, since no rule may cancel one.
"""

import argparse
import itertools
from collections import defaultdict
from collections.abc import Iterator
from dataclasses import dataclass
from typing import Any

import isoform
import jax
import jax.numpy as jnp
import numpy as np

SIZE = 256
NEAR = 1.25
VARIABLES = {"A": 2, "B": 2, "u": 1, "v": 1}
CONSTANTS = {"eye": 2, "ones": 1}
# Each is a pattern, the ranks of its operands, and that of its result.
OPS = [
    ("{}.T", (2,), 2),
    ("diag({})", (1,), 2),
    ("diag({})", (2,), 1),
    ("trace({})", (2,), 0),
    ("{}.sum(0)", (2,), 1),
    ("{}.sum()", (1,), 0),
    ("{}[0]", (2,), 1),
    ("{}[::-1]", (2,), 2),
    ("outer({}, {})", (1, 1), 2),
    ("({} @ {})", (2, 2), 2),
    ("({} @ {})", (2, 1), 1),
    ("({} @ {})", (1, 2), 1),
    ("({} @ {})", (1, 1), 0),
    ("({} * {})", (2, 2), 2),
    ("({} * {})", (2, 1), 2),
    ("({} * {})", (1, 1), 1),
    ("({} + {})", (2, 2), 2),
    ("({} + {})", (1, 1), 1),
]


@dataclass(frozen=True)
class Formula:
    text: str
    rank: int
    variables: frozenset[str]

    def value(self, library: Any, size: int, arguments: dict[str, Any]) -> Any:
        names = {name: getattr(library, name) for name in ("diag", "trace", "outer")}
        constants = {"eye": library.eye(size), "ones": library.ones(size)}
        return eval(self.text, names | constants | arguments)

    def program(self) -> str:
        names = sorted(self.variables)
        shapes = [jax.ShapeDtypeStruct((SIZE,) * VARIABLES[name], np.float32) for name in names]
        function = jax.jit(lambda *xs: self.value(jnp, SIZE, dict(zip(names, xs, strict=True))))
        return str(function.lower(*shapes).as_text())


def formulas(most_ops: int) -> Iterator[Formula]:
    leaves = [Formula(name, rank, frozenset([name])) for name, rank in VARIABLES.items()]
    by_ops = [leaves + [Formula(name, rank, frozenset()) for name, rank in CONSTANTS.items()]]
    for count in range(1, most_ops + 1):
        by_ops.append([])
        for pattern, ranks, rank in OPS:
            splits = [(count - 1,)] if len(ranks) == 1 else enumerate(range(count - 1, -1, -1))
            for split in splits:
                pools = [
                    [f for f in by_ops[ops] if f.rank == wanted]
                    for ops, wanted in zip(split, ranks, strict=True)
                ]
                for operands in itertools.product(*pools):
                    used = [name for f in operands for name in f.variables]
                    if len(used) == len(set(used)):
                        text = pattern.format(*(f.text for f in operands))
                        by_ops[-1].append(Formula(text, rank, frozenset(used)))
    return itertools.chain.from_iterable(by_ops)


def groups(most_ops: int, most_members: int) -> list[list[Formula]]:
    """Of those that differ only in their variables' names, one."""
    size, rng = 5, np.random.default_rng(0)
    data = {name: rng.integers(1, 1000, (size,) * rank) for name, rank in VARIABLES.items()}
    by_value: dict[tuple[Any, ...], list[Formula]] = defaultdict(list)
    for formula in formulas(most_ops):
        if formula.variables:
            value = np.asarray(formula.value(np, size, data), float)
            by_value[formula.variables, value.shape, value.tobytes()].append(formula)
    distinct = {}
    for members in by_value.values():
        spelling = members[0].text.replace("B", "A").replace("v", "u")
        others = rng.permutation(len(members) - 1)[: most_members - 1] + 1
        if len(members) > 1 and spelling not in distinct:
            distinct[spelling] = [members[0], *(members[k] for k in others)]
    return list(distinct.values())


def optimized(program: str, disabled: tuple[str, ...] = ()) -> tuple[float, set[str]]:
    """Its price with the premises on trust, and the rules that it took."""
    report = isoform.optimize(program, assume_in_range=True, disabled_rules=disabled).report
    return report["cost"]["after"], {step["rule"] for step in report["steps"]}


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--ops", type=int, default=3, help="the most in a formula")
    parser.add_argument("--groups", type=int, default=300, help="how many to sample")
    parser.add_argument("--members", type=int, default=4, help="how many to try of each group")
    parser.add_argument("--show", type=int, default=20, help="how many holes to list")
    parser.add_argument("--redundant", action="store_true", help="list rules that others replace")
    args = parser.parse_args()

    everything = groups(args.ops, args.members)
    sample = np.random.default_rng(0).permutation(len(everything))[: args.groups]
    holes, uses = [], defaultdict(list)
    for members in (everything[k] for k in sample):
        prices = {}
        for formula in members:
            program = formula.program()
            prices[formula.text], rules = optimized(program)
            for rule in rules:
                uses[rule].append((program, prices[formula.text]))
        best, worst = (pick(prices, key=prices.__getitem__) for pick in (min, max))
        if prices[worst] > NEAR * prices[best] + 1e-6:
            holes.append((prices[worst] - prices[best], worst, best))

    for saving, worst, best in sorted(holes, reverse=True)[: args.show]:
        print(f"{saving * 1e6:9.1f} us  {worst}  =>  {best}")
    joined = len(sample) - len(holes)
    print(f"{joined} of {len(sample)} groups are joined ({joined / len(sample):.0%})")
    for rule, programs in sorted(uses.items()) if args.redundant else []:
        if all(optimized(text, (rule,))[0] <= price * 1.001 for text, price in programs):
            print(f"{rule} is not needed by any of the {len(programs)} formulas that use it")


if __name__ == "__main__":
    main()
