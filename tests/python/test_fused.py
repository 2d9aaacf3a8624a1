"""The Triton kernels that sort and sum for a peer. Without a GPU, Triton interprets them."""

import os

import pytest

torch = pytest.importorskip("torch")
DEVICE = os.environ.get("FFK_DEVICE", "cpu")
if DEVICE == "cpu":
    os.environ["TRITON_INTERPRET"] = "1"
pytest.importorskip("triton")

from suites import fused  # noqa: E402


@pytest.mark.parametrize(
    ("count", "experts", "tile"), [(1, 5, 8), (300, 32, 48), (5000, 3, 176), (9, 2, 200)]
)
def test_slots_are_sorted_by_expert_into_whole_tiles(count, experts, tile):
    ids = torch.randint(experts, (count,), generator=torch.Generator().manual_seed(1))
    order, owners = [], []
    for expert in range(experts):
        slots = (ids == expert).nonzero().flatten().tolist()
        slots += [count] * (-len(slots) % tile)
        order += slots
        owners += [expert] * (len(slots) // tile)
    result = fused.sort_by_expert(ids.int().to(DEVICE), experts, tile)
    assert result.num_tokens_padded.item() == len(order)
    assert result.sorted_ids[: len(order)].tolist() == order
    assert result.expert_ids[: len(owners)].tolist() == owners


def test_a_tokens_rows_are_summed_by_their_shares():
    rows = torch.arange(6 * 520.0, device=DEVICE).view(6, 520)
    shares = torch.tensor([[1, 2, 4], [0.5, 0, -1]], device=DEVICE)
    assert fused.combine(rows, shares).equal((rows.view(2, 3, -1) * shares[..., None]).sum(1))
