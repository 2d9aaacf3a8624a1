"""ffk_dequantize() against PyTorch's conversion, through ctypes. It needs torch alone."""

import pytest
import torch
from binding import same_bits


@pytest.mark.parametrize("dtype", [torch.float32, torch.float16, torch.bfloat16], ids=str)
@pytest.mark.parametrize("cols", [256, 259], ids=["aligned", "ragged"])
def test_every_code_matches_bit_for_bit(library, dtype, cols):
    # The last three reach f16's subnormals, f16's overflow and f32's subnormals.
    factors = torch.tensor([1.0, -0.7310586, 3.1e-4, 1.3e-6, 517.3, 1.1e-38])
    rows = 128 * len(factors)
    codes = ((torch.arange(cols) + torch.arange(rows)[:, None]) % 256).to(torch.uint8)
    codes = codes.view(torch.float8_e4m3fn)
    scales = factors[:, None].repeat(1, -(-cols // 128))
    wanted = (codes.float() * factors.repeat_interleave(128)[:, None]).to(dtype)

    assert same_bits(library.dequantize(codes, scales, dtype), wanted)
