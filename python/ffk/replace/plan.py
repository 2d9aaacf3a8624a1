"""What MLPs, experts and routers share: when ffk may stand in for a module, and the proof."""

import copy
import warnings
from abc import ABC, abstractmethod
from collections.abc import Iterator
from contextlib import contextmanager
from itertools import chain
from typing import Any

import torch
from torch import Tensor, nn

from ..registration import obstacle

FLOATS = (torch.float32, torch.float16, torch.bfloat16)
PROOF_TOKENS = 4
_registry = torch.nn.modules.module


class Mismatch(Exception):
    """Why a module is left as it is."""


@contextmanager
def proving(module: nn.Module) -> Iterator[None]:
    """Plain inference, in which a failure of the model's code or of ffk's is a Mismatch."""
    modes = [(each, each.training) for each in module.modules()]
    module.eval()
    try:
        with (
            torch.no_grad(),
            torch.autocast("cpu", enabled=False),
            torch.autocast("cuda", enabled=False),
        ):
            yield
    except Mismatch:
        raise
    except Exception as error:  # A model's code raises whatever it likes.
        text = str(error).partition("\n")[0]
        raise Mismatch(f"trying it raised {type(error).__name__}: {text}") from error
    finally:
        for each, training in modes:
            each.training = training


def seeded(*shape: int) -> Tensor:
    """In f32 on the CPU. The caller's random numbers stay as they would have been."""
    generator = torch.Generator().manual_seed(len(shape) + sum(shape))
    return torch.randn(shape, generator=generator, device="cpu", dtype=torch.float32)


def require_close(got: Tensor, wanted: Any, tolerance: float | None = None) -> None:
    """By default it allows for PyTorch's roundings: to 16 bits after each step, or to TF32."""
    if not isinstance(wanted, Tensor) or (wanted.shape, wanted.dtype) != (got.shape, got.dtype):
        raise Mismatch("its result has another shape or type than ffk's")
    tolerance = tolerance or (3e-3 if got.dtype == torch.float32 else 3e-2)
    error, size = (got.double() - wanted.double()).norm(), wanted.double().norm()
    if not error <= tolerance * size:
        raise Mismatch(f"ffk's answer differs from its own by {(error / size).item():.1e}")


def tensors_of(module: nn.Module) -> dict[str, Tensor]:
    return dict(chain(module.named_parameters(), module.named_buffers()))


def is_plain(tensor: Tensor) -> bool:
    """Subclasses, such as sharded or quantised tensors, have no rows that ffk could read."""
    return type(tensor) is nn.Parameter or type(tensor) is Tensor


def require_usable(name: str, tensor: Tensor) -> None:
    if not is_plain(tensor):
        raise Mismatch(f"{name} is a {type(tensor).__name__}, not a plain tensor")
    if tensor.dtype not in FLOATS:
        raise Mismatch(f"{name} is {tensor.dtype}; ffk.from_pretrained() loads quantised models")
    if tensor.numel() == 0:
        raise Mismatch(f"{name} is empty")
    if reason := obstacle(tensor.device):
        raise Mismatch(reason)


def lay_out_transposed(weight: Tensor, for_ffk: bool) -> None:
    """ffk reads [outputs, inputs]. A weight of [inputs, outputs] keeps its shape and its values,
    and gets the strides of its transpose, so that there is still one copy."""
    with torch.inference_mode(False):
        weight.data = weight.data.mT.contiguous().mT if for_ffk else weight.data.contiguous()


def _may_have_a_kernel(module: nn.Module) -> bool:
    """transformers may give an activation a forward() from its hub, for the same function."""
    return hasattr(module, "kernel_layer_name") and not tensors_of(module)


def stand_in_for(module: nn.Module) -> nn.Module:
    """A copy on the same tensors, whose children can be changed and run their classes' code."""
    stand_in = copy.copy(module)
    vars(stand_in).pop("forward", None)
    children = module._modules.items()
    stand_in._modules = {k: stand_in_for(v) if _may_have_a_kernel(v) else v for k, v in children}
    return stand_in


def _require_no_hooks(module: nn.Module) -> None:
    for name, each in module.named_modules():
        hooks = [*each._forward_hooks.values(), *each._forward_pre_hooks.values()]
        if each is module:  # transformers' own only record the result, and still will.
            own = "transformers.utils.output_capturing"
            hooks = [hook for hook in hooks if getattr(hook, "__module__", None) != own]
        if hooks or ("forward" in vars(each) and (each is module or not _may_have_a_kernel(each))):
            raise Mismatch(f"{name or 'it'} has a hook")


class Plan(ABC):
    """How ffk runs one module. It holds no tensor, so it follows whatever the module's become."""

    arguments = 1  # That the module is called with.

    def __init__(self, module: nn.Module) -> None:
        _require_no_hooks(module)
        # Classes go by their full names. Before every call, compiled code checks a tuple of plain
        # values at once, but each class in a tuple, or attribute of a class, on its own.
        self._children = tuple(
            (name, str(type(child)), _may_have_a_kernel(child))
            for name, child in module.named_children()
        )
        self._most_values: int | None = None  # Of x. -1 where ffk cannot run.

    @abstractmethod
    def run(self, module: nn.Module, x: Tensor, *more: Tensor) -> Any:
        """ffk's answer, or None if the module's tensors or these are not of a kind it takes."""

    @abstractmethod
    def prove(self, module: nn.Module) -> None:
        """Compares run() with the module's forward(), on its own weights and device."""

    @abstractmethod
    def most_values(self, weight: Tensor) -> int | None:
        """The size of the largest x for which ffk is the faster, if there is one."""

    @abstractmethod
    def sample_weight(self, module: nn.Module) -> Tensor:
        """Any that has the device and the type of the module."""

    def transposed_weights(self, module: nn.Module) -> list[Tensor]:
        return []

    def attach(self, module: nn.Module) -> None:
        for weight in self.transposed_weights(module):
            lay_out_transposed(weight, True)
        self.settle(module)

    def detach(self, module: nn.Module) -> None:
        for weight in self.transposed_weights(module):
            lay_out_transposed(weight, False)

    def settle(self, module: nn.Module) -> None:
        """Decides what depends on the device and the type, so that no call has to."""
        weight = self.sample_weight(module)
        usable = weight.dtype in FLOATS and not obstacle(weight.device)
        self._most_values = self.most_values(weight) if usable else -1

    def call(self, module: nn.Module, x: Tensor, *more: Tensor) -> Any:
        """None leaves the call to the module's own code. This is on the path of every token."""
        if (
            module.training
            or not is_plain(x)
            or x.is_nested
            or (self._most_values is not None and x.numel() > self._most_values)
            or torch._C._is_any_autocast_enabled()
            or _registry._global_forward_hooks
            or _registry._global_forward_pre_hooks
        ):
            return None
        children = module._modules
        for name, kind, exempt in self._children:
            child = children[name]
            _ = child.forward  # Compiled code notices a new forward() only if it has read the old.
            if (
                str(type(child)) != kind
                or child._forward_hooks
                or child._forward_pre_hooks
                or ("forward" in child.__dict__ and not exempt)
            ):
                return None
        if torch.is_grad_enabled() and _needs_gradients(module, x, *more):
            return None
        return self.run(module, x, *more)


def _needs_gradients(module: nn.Module, *inputs: Tensor | None) -> bool:
    needed = any(
        each is not None and each.requires_grad for each in (*inputs, *module.parameters())
    )
    if needed and not torch.compiler.is_compiling():
        message = "ffk leaves calls that record gradients to PyTorch; use torch.no_grad()"
        warnings.warn(message, stacklevel=1)
    return needed
