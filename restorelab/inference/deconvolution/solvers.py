"""Least squares from the normal equations A x = b, given a function that applies A."""

from collections.abc import Callable

from torch import Tensor

LinearOperator = Callable[[Tensor], Tensor]


def solve_conjugate_gradients(
    operator: LinearOperator,
    b: Tensor,
    x: Tensor,
    iterations: int,
    preconditioner: Tensor | float = 1,
) -> Tensor:
    """Improve the estimate `x`. `preconditioner` approximates the inverse of A's diagonal."""
    residual = b - operator(x)
    direction = residual * preconditioner
    energy = (residual * direction).sum()
    for _ in range(iterations):
        product = operator(direction)
        step_size = energy / ((direction * product).sum() + 1e-20)
        x = x + step_size * direction
        residual = residual - step_size * product
        preconditioned = residual * preconditioner
        previous_energy = energy
        energy = (residual * preconditioned).sum()
        direction = preconditioned + energy / (previous_energy + 1e-20) * direction
    return x


def solve_non_negative(
    operator: LinearOperator, b: Tensor, x: Tensor, iterations: int, max_eigenvalue: Tensor
) -> Tensor:
    """Improve the estimate `x` subject to x ≥ 0, by projected gradients with Nesterov momentum."""
    lookahead = x
    for i in range(iterations):
        previous = x
        x = (lookahead - (operator(lookahead) - b) / max_eigenvalue).relu()
        lookahead = x + i / (i + 3) * (x - previous)
    return x
