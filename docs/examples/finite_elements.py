"""A lattice of elastic bars, clamped at one end, sags: python finite_elements.py"""

import itertools

import numpy as np

import dsparse as ds


def bar_triplets(nodes):
    """Each node has a bar to each of its 26 neighbours, which adds four 3x3 blocks."""
    numbers = np.arange(np.prod(nodes)).reshape(nodes)
    for step in list(itertools.product((-1, 0, 1), repeat=3))[14:]:
        starts = numbers[tuple(slice(s < 0, -1 if s > 0 else None) for s in step)].reshape(-1, 1, 1)
        ends = starts + np.dot(step, numbers.strides) // numbers.itemsize
        stiffness = np.outer(step, step) / np.linalg.norm(step) ** 3
        down, across = np.indices((3, 3))
        for row, col in itertools.product((starts, ends), repeat=2):
            block = stiffness if row is col else -stiffness
            yield np.broadcast_arrays(block, 3 * row + down, 3 * col + across)


def main(nodes=(40, 12, 12)):
    data, row, col = (
        np.concatenate(part).ravel() for part in zip(*bar_triplets(nodes), strict=True)
    )
    size, fixed = 3 * np.prod(nodes), 3 * np.prod(nodes[1:])

    K = ds.from_coo(data, row, col, (size, size)).tobsr(3)[fixed:, fixed:]
    weight = np.tile([0, 0, -1e-4], K.shape[0] // 3)
    return K, weight, ds.linalg.cg(K, weight, rtol=1e-8, M="block_jacobi")


if __name__ == "__main__":
    *_, solution = main()
    sag = -ds.to_host(solution.x).min().compute()
    print(f"{solution.iterations} iterations; it sags by {sag:.4f}")
