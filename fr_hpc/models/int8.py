"""Linear layers in 8-bit integers, which a CPU multiplies about twice as fast as floats.

A few channels of an encoder's activations are a hundred times larger than the rest, and plain
rounding to 8 bits wipes the rest out. So each block of channels is first turned by a Hadamard
matrix, which spreads the large ones evenly, and the weights are turned to match. Each token then
gets a scale of its own, so its answer does not depend on the others in its batch.
"""

import platform
from functools import cache, reduce

import torch
from torch import Tensor, nn

BLOCK = 32
# Without VNNI, a CPU adds two products in 16 bits. Smaller weights leave room in that sum.
LARGEST_WEIGHT = 100
_TURN = reduce(torch.kron, [torch.tensor([[1.0, 1.0], [1.0, -1.0]])] * 5) / BLOCK**0.5


@cache
def runs_here() -> bool:
    """Whether this CPU and this build of torch have the kernels, which are for x86."""
    if platform.machine().lower() not in ("x86_64", "amd64"):
        return False
    # Ordinary values, since extreme ones would overflow that sum where a model's hardly do.
    weights, values = torch.randn(2, 256, 256, generator=torch.Generator().manual_seed(0))
    linear = nn.utils.skip_init(nn.Linear, 256, 256, bias=False)
    linear.weight.data, exact = weights, values @ weights.T
    try:
        return bool((Int8Linear(linear)(values) - exact).norm() < 0.05 * exact.norm())
    except (AttributeError, RuntimeError):
        return False


def quantise(module: nn.Module) -> None:
    """Replace the linear layers inside `module`."""
    for name, child in module.named_children():
        if isinstance(child, nn.Linear) and child.in_features % BLOCK == 0:
            setattr(module, name, Int8Linear(child))
        else:
            quantise(child)


class Int8Linear(nn.Module):  # type: ignore[misc]
    def __init__(self, linear: nn.Linear) -> None:
        super().__init__()
        weights, steps = _in_steps(linear.weight.detach(), LARGEST_WEIGHT)
        self._weights = torch.ops.onednn.qlinear_prepack(weights.round_().to(torch.int8), None)
        self._steps = steps.flatten()
        self._zeros = torch.zeros(len(steps), dtype=torch.long)
        self._bias = self._zeros.float() if linear.bias is None else linear.bias.detach().clone()

    def forward(self, values: Tensor) -> Tensor:
        rows, steps = _in_steps(values, 127)
        # Unsigned around 128, as the CPU wants them. The half makes the cast round.
        unsigned = rows.add_(128.5).to(torch.int16).to(torch.uint8)
        products = torch.ops.onednn.qlinear_pointwise(
            *(unsigned, 1.0, 128),
            *(self._weights, self._steps, self._zeros, None),
            *(1.0, 0, torch.float32, "none", [], ""),
        )
        torch.addcmul(self._bias, products, steps, out=products)
        return products.view(*values.shape[:-1], -1)


def _in_steps(values: Tensor, largest: int) -> tuple[Tensor, Tensor]:
    """The turned rows, each divided by a step of its own so that it reaches to `largest`."""
    rows = (values.reshape(-1, BLOCK) @ _TURN).view(-1, values.shape[-1])
    steps = torch.maximum(rows.amax(1, True), -rows.amin(1, True)).clamp_(min=1e-12) / largest
    return rows.mul_(1 / steps), steps
