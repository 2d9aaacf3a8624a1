"""ggml's block formats against the gguf package, which also writes the files that ffk reads."""

import pytest
import torch
from binding import BLOCK_TYPES, same_bits

gguf = pytest.importorskip("gguf")
np = pytest.importorskip("numpy")
Type = gguf.GGMLQuantizationType


def random_blocks(name, rows, blocks):
    """Random bytes reach every code, and scales that are subnormal, infinite and NaN."""
    _, size = gguf.GGML_QUANT_SIZES[Type[name]]
    return np.random.default_rng(0).integers(0, 256, (rows, blocks * size), dtype=np.uint8)


def write(path, tensors, **options):
    writer = gguf.GGUFWriter(path, "llama", **options)
    writer.add_token_list(["a", "bc", "é"])
    for name, (data, kind) in tensors.items():
        writer.add_tensor(name, data, raw_dtype=kind)
    writer.write_header_to_file()
    writer.write_kv_data_to_file()
    writer.write_tensors_to_file()
    writer.close()


@pytest.mark.parametrize("dtype", [torch.float32, torch.float16, torch.bfloat16], ids=str)
@pytest.mark.parametrize("blocks", [8, 5], ids=["aligned", "ragged"])
@pytest.mark.parametrize("name", BLOCK_TYPES)
def test_decodes_bit_for_bit(library, name, blocks, dtype):
    data = random_blocks(name, 1031, blocks)
    with np.errstate(all="ignore"):
        wanted = torch.from_numpy(gguf.dequantize(data, Type[name])).to(dtype)

    got = library.dequantize_blocks(torch.from_numpy(data), name, wanted.shape[1], dtype)

    assert same_bits(got, wanted)


def test_knows_the_size_of_every_stored_type(ffk, tmp_path):
    # Q8_1 is ggml's scratch type for activations, and the package's size for it is not ggml's.
    stored = [kind for kind in Type if kind != Type.Q8_1]
    write(tmp_path / "all.gguf", {k.name: (random_blocks(k.name, 1, 2), k) for k in stored})
    rows = [line.split() for line in ffk("inspect", tmp_path / "all.gguf").splitlines()]
    listed = {row[-1]: " ".join(row[:-1]) for row in rows if row}
    # A newer package may have types that ffk lists by number.
    for kind in [kind for kind in stored if kind <= 41]:
        values, size = gguf.GGML_QUANT_SIZES[kind]
        assert listed[kind.name] == f"{kind.name} 1 x {2 * values} {2 * size} B"


def test_runs_a_split_file(ffk, layer_error, tmp_path):
    random = np.random.default_rng(0)
    layout = {"gate": ((96, 64), Type.Q4_1), "up": ((96, 64), Type.Q5_0)}
    layout["down"] = ((64, 96), Type.MXFP4)
    tensors = {
        f"blk.0.ffn_{name}.weight": (gguf.quantize(random.normal(0, 0.1, shape), kind), kind)
        for name, (shape, kind) in layout.items()
    }
    write(tmp_path / "m.gguf", tensors, split_max_tensors=1, small_first_shard=True)
    gate, up, down = (torch.from_numpy(gguf.dequantize(*t)).double() for t in tensors.values())
    x = torch.from_numpy(random.normal(0, 1, (5, 64)))
    wanted = (torch.nn.functional.silu(x @ gate.T) * (x @ up.T)) @ down.T

    assert "3 tensors in 4 files" in ffk("inspect", tmp_path)
    assert layer_error(tmp_path / "m-00003-of-00004.gguf", x.float(), wanted) < 1e-2


def test_runs_nvfp4_with_its_global_scales(layer_error, tmp_path):
    random, tensors, matrices = np.random.default_rng(0), {}, []
    for name, rows, cols in [("gate", 192, 128), ("up", 192, 128), ("down", 128, 192)]:
        blocks = random.integers(0, 256, (rows, cols // 64, 36), dtype=np.uint8)
        blocks[..., :4] = random.integers(0x60, 0x7F, (rows, cols // 64, 4))
        scale = random.uniform(1e-4, 4e-4, 1).astype(np.float32)
        tensors[f"blk.0.ffn_{name}.weight"] = (blocks.reshape(rows, -1), Type.NVFP4)
        tensors[f"blk.0.ffn_{name}.scale"] = tensors[f"blk.0.ffn_{name}.input_scale"] = (
            scale,
            None,
        )
        matrices.append(gguf.dequantize(blocks.reshape(rows, -1), Type.NVFP4) * scale)
    write(tmp_path / "m.gguf", tensors)
    gate, up, down = (torch.from_numpy(matrix).double() for matrix in matrices)
    x = torch.from_numpy(random.normal(0, 1, (5, 128)))
    wanted = (torch.nn.functional.silu(x @ gate.T) * (x @ up.T)) @ down.T

    assert layer_error(tmp_path / "m.gguf", x.float(), wanted, "--check") < 1e-2
