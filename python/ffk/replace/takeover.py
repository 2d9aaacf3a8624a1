"""Sends a module's calls to a plan, by giving it a subclass of its own class.

The module keeps its identity, its children and its parameters, so state_dict(), tied weights and
isinstance() see no change. A `forward` on the instance would make a cycle, which would keep a
deleted model's memory until the next garbage collection.
"""

from collections.abc import Callable
from functools import cache
from typing import Any

from torch import Tensor, nn

from .plan import Plan


class Takeover(nn.Module):
    ffk_plan: Plan

    def forward(self, *args: Any, **kwargs: Any) -> Any:
        plan = self.ffk_plan
        result = None if kwargs or len(args) != plan.arguments else plan.call(self, *args)
        return super().forward(*args, **kwargs) if result is None else result

    def extra_repr(self) -> str:
        return "\n".join(filter(None, [super().extra_repr(), f"ffk: {self.ffk_plan}"]))

    def _apply(self, fn: Callable[[Tensor], Tensor], recurse: bool = True) -> nn.Module:
        super()._apply(fn, recurse)
        self.ffk_plan.settle(self)
        return self

    def __reduce_ex__(self, protocol: Any) -> tuple[Any, ...]:
        """pickle finds classes by name, and the subclass has none of its own."""
        return _blank, (type(self).__bases__[1],), self.__getstate__()


@cache
def _subclass(original: type) -> type:
    return type(original.__name__, (Takeover, original), {"__module__": original.__module__})


def _blank(original: type) -> Any:
    return object.__new__(_subclass(original))


def take_over(module: nn.Module, plan: Plan) -> None:
    module.ffk_plan = plan
    module.__class__ = _subclass(module.__class__)


def give_back(module: Takeover) -> Plan:
    plan = module.ffk_plan
    del module.ffk_plan
    module.__class__ = type(module).__bases__[1]
    # Accelerate's hooks wrap the forward() that they found, which was the subclass's.
    if "_old_forward" in vars(module):
        module._old_forward = type(module).forward.__get__(module)
    return plan
