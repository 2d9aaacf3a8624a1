"""The table of types in docs/formats.md against ffk_type_describe()."""

import ffk


def row_of(info):
    scales = "Separate" if info.needs_scales else "None"
    if info.is_block:
        scales = f"For each {info.group_values}" + (", with an offset" if info.has_offset else "")
    # GGUF has no place for separate scales, so such a type cannot be its weights.
    in_gguf = info.gguf_id >= 0 and not info.needs_scales
    cells = [
        info.name.decode(),
        f"{info.code_bits}-bit {ffk.Code(info.code).name.lower()}",
        info.block_values,
        info.block_bytes,
        scales,
        info.gguf_id if in_gguf else "None",
    ]
    return f"| {' | '.join(map(str, cells))} |"


def test_the_table_has_each_type_of_weights_and_no_other(root, library_path):
    types = ffk.Library(library_path).types().values()
    section = (root / "docs/formats.md").read_text().split("## Types of weights")[1].split("##")[0]
    rows = [line for line in section.splitlines() if line.startswith("|")][2:]
    assert sorted(rows) == sorted(row_of(i) for i in types if i.is_weight)
