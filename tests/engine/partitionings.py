"""Random partitionings that follow the documented rules, and so must all give the same result."""

import math

from tile_engine import Partitioning


def random_partitioning(random, problem, most_leaf_cells=16):
    """Code grows with the leaf, and the time to compile it faster still."""
    sizes = problem.kept | problem.reduced
    shareable = list(problem.kept if problem.resumes else sizes)
    cut = [name for name in sizes if random.random() < 0.7 or sizes[name] > 4]
    leaf, whole = {}, math.prod(sizes[name] for name in sizes if name not in cut)
    for name in random.sample(cut, len(cut)):
        size = random.choice([1, 1, 2, 3, 4, 4, 5, 8, 16])
        leaf[name] = size if whole * math.prod(leaf.values()) * size <= most_leaf_cells else 1
    vector = _some(random, shareable, random.choice([0, 1, 1, 1, 2, 2]))
    sized = leaf | {name: "1 vector" for name in vector[:1] if leaf.get(name, 0) >= 4 and random.random() < 0.4}
    partitioning = Partitioning().leaf(**sized).vector(*vector, width=_width(random))

    kinds = ["walk", "units", "walk", "planes", "walk", "walk_every", "cubes"]
    if random.random() < 0.4:
        random.shuffle(kinds)
    chain, unclosed = [partitioning], list(cut)
    for kind in kinds:
        names = [name for name in unclosed if kind.startswith("walk") or name in shareable]
        if kind == "cubes":
            chain.append(_cubes(random, chain[-1], names, [name for name in cut if name in shareable], problem))
        elif (chosen := _some(random, names, random.randint(1, 2))) and random.random() < 0.55:
            chain.append(_level(random, chain[-1], kind, chosen))
        if kind in ("walk_every", "cubes"):
            closing = [level for level in chain[-1].levels if level.kind in ("walk_every", "cubes")]
            unclosed = [name for name in cut if not any(name in level.axes for level in closing)]
    if unclosed:
        chain.append(chain[-1].walk_every(*random.sample(unclosed, len(unclosed))))
    staged = _with_stages(random, chain, problem)
    return staged.budget(registers=random.choice([None, None, 1, 2, 5])).unroll(random.choice([1, 1, 2, 3]))


def _some(random, names, count):
    return random.sample(names, min(count, len(names)))


def _width(random):
    return random.choice([None, None, 1, 2, 3, 4, 4, 8, 16])


def _level(random, partitioning, kind, names):
    if kind == "walk_every":
        return partitioning.walk_every(*names)
    if kind == "walk":
        return partitioning.walk(**{name: random.randint(1, 3) for name in names})
    choices = [1, 2, 3] if kind == "planes" else [2, 4, 8, 32] if len(names) == 1 else [1, 2, 4]
    shared = getattr(partitioning, kind)(**{name: random.choice(choices) for name in names})
    return shared.interleaved(*_some(random, names, random.randint(0, 2)))


def _cubes(random, partitioning, unclosed, shareable, problem):
    across = {name: random.randint(1, 4) for name in shareable if random.random() < 0.25}
    whole = [name for name in unclosed if random.random() < (0.8 if name in problem.kept else 0.1)]
    whole = [name for name in random.sample(whole, len(whole)) if name not in across]
    names = [*whole, *across]
    return partitioning.cubes(*whole, across=across).interleaved(*_some(random, names, random.randint(0, 1)))


def _with_stages(random, chain, problem):
    """`chain[n]` has the first `n` levels. Each source may be staged at any of them, outside what reads it."""
    stages, levels = [], {}
    for source, axes in problem.stageable.items():
        if random.random() < 0.45:
            continue
        innermost = levels.get(problem.readers.get(source), 0)
        levels[source] = random.randint(innermost, len(chain) - 1)
        vector = _some(random, axes, random.randint(0, 2))
        options = {
            "depth": random.choice([1, 1, 2, 3]),
            "order": _some(random, axes, random.randint(0, 3)),
            "padding": random.choice([0, 0, 1, 4]),
            "align": random.choice([1, 1, 2, 3, 8]),
            "leaf": {name: random.randint(1, 4) for name in [*vector[1:], *_some(random, axes, random.randint(0, 1))]},
            "vector": vector,
            "width": _width(random),
        }
        stages += chain[levels[source]].stage(source, **options).stages
    return Partitioning(chain[-1].tile, chain[-1].levels, tuple(stages))
