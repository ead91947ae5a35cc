"""A blocked Cholesky factor whose leading corners can be solved in place.

LAPACK, through SciPy, would copy each corner and hold the interpreter lock while solving. Matrix products do neither.
"""

import numpy as np
from scipy.linalg import lapack

from farcast.runtime import batches

BLOCK = 96


class Cholesky:
    def __init__(self, matrix: np.ndarray, diagonal: float) -> None:
        """Factor `matrix` plus a constant on its diagonal, reading only its lower triangle."""
        self.lower, self.inverses = np.empty(matrix.shape), []
        for block in batches(len(matrix), BLOCK):
            done, size = block.start, block.stop - block.start
            column = matrix[done:, block] - self.lower[done:, :done] @ self.lower[block, :done].T
            corner = np.linalg.cholesky(column[:size] + diagonal * np.eye(size))
            self.inverses.append(lapack.dtrtri(corner, lower=True)[0])
            self.lower[block.stop :, block] = column[size:] @ self.inverses[-1].T

    def forward(self, right: np.ndarray) -> np.ndarray:
        """Solve L x = right."""
        x = np.empty(right.shape)
        for block, inverse in zip(batches(len(x), BLOCK), self.inverses, strict=True):
            x[block] = inverse @ (right[block] - self.lower[block, : block.start] @ x[: block.start])
        return x

    def backward(self, right: np.ndarray) -> np.ndarray:
        """Solve L' x = right, with the corner of L that is as large as `right`."""
        x = np.empty(right.shape)
        for block, inverse in list(zip(batches(len(x), BLOCK), self.inverses, strict=False))[::-1]:
            size = block.stop - block.start
            x[block] = inverse[:size, :size].T @ (
                right[block] - self.lower[block.stop : len(x), block].T @ x[block.stop :]
            )
        return x
