"""GPTQ's desc_act scatters each group's columns, which no packed kernel takes. Sorting them by
group makes an ordinary matrix, whose inputs must then come in the same order."""

from dataclasses import replace

import torch
from torch import Tensor

from ..matrix import Matrix
from .planes import merge_nibbles, split_nibbles


def _order_of(matrix: Matrix) -> Tensor | None:
    """None also where the groups have other sizes than the config states."""
    if matrix.group_index is None or matrix.block[0] != 1 or matrix.block[1] < 1:
        return None
    groups, order = matrix.group_index.sort(stable=True)
    regular = torch.arange(order.shape[-1], device=order.device) // matrix.block[1]
    return order if (groups == regular).all() else None


def _with_columns(matrix: Matrix, order: Tensor) -> Matrix:
    def reorder(data: Tensor, columns: Tensor) -> Tensor:
        if matrix.type == "u4":
            return merge_nibbles(split_nibbles(data)[:, columns])
        return data[:, columns].contiguous()

    if matrix.experts:
        data = torch.stack(list(map(reorder, matrix.data, order)))
    else:
        data = reorder(matrix.data, order)
    return replace(matrix, data=data, group_index=None)


def _with_rows(stack: Matrix, order: Tensor) -> Matrix:
    experts = torch.arange(len(order), device=order.device)[:, None]
    names = stack.tensors().keys() - {"global_scale", "group_index"}
    return replace(stack, **{name: getattr(stack, name)[experts, order] for name in names})


def sort_groups(matrix: Matrix) -> tuple[Matrix, Tensor | None]:
    order = _order_of(matrix)
    return (matrix, None) if order is None else (_with_columns(matrix, order), order.int())


def sort_experts(sides: list[Matrix]) -> tuple[list[Matrix], Tensor | None]:
    """`sides` are the stacks of any gate, of up and of down. The order of down's inputs goes into
    the rows of the others. Theirs is returned: they see one input, so GPTQ gives them one order."""
    *first, down = sides
    if (inner := _order_of(down)) is not None and all(each.block[0] == 1 for each in first):
        first, down = [_with_rows(each, inner) for each in first], _with_columns(down, inner)
    order, *others = map(_order_of, first)
    if order is None or any(each is None or not torch.equal(each, order) for each in others):
        return [*first, down], None
    return [*(_with_columns(each, order) for each in first), down], order
