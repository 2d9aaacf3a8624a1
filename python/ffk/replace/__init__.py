"""ffk.accelerate(): finds the modules that ffk can run, proves each, and takes over its calls."""

import re
from collections.abc import Callable, Iterator
from dataclasses import dataclass, field
from functools import partial

import torch
from torch import nn

from ..quantized import Experts
from .experts import ExpertsPlan, is_experts, register_experts
from .mlp import MlpPlan, roles_of
from .plan import Mismatch, Plan, proving
from .router import RouterPlan
from .takeover import Takeover, give_back, take_over

__all__ = ["Report", "accelerate", "register_experts", "restore"]

# Beyond this an H100 runs float layers as fast on PyTorch's kernels, or faster.
MAX_TOKENS = 128


@dataclass(repr=False)
class Report:
    """By the names of the modules: what each now runs as, and why each other one was left."""

    replaced: dict[str, str] = field(default_factory=dict)
    left: dict[str, str] = field(default_factory=dict)
    notes: list[str] = field(default_factory=list)

    def __repr__(self) -> str:
        return f"<ffk.Report: {len(self.replaced)} replaced, {len(self.left)} left>"

    def __str__(self) -> str:
        lines = []
        for verb, modules in (("replaced", self.replaced), ("left", self.left)):
            alike: dict[tuple[str, str], list[str]] = {}
            for name, text in modules.items():
                pattern = re.sub(r"(?<![^.])\d+(?![^.])", "*", name)
                alike.setdefault((pattern, text), []).append(name or "the module")
            for (pattern, text), names in alike.items():
                which = names[0] if len(names) == 1 else f"{len(names)} x {pattern}"
                lines.append(f"{verb} {which}: {text}")
        lines = lines or ["found no MLP and no experts in this model"]
        return "\n".join(f"ffk: {line}" for line in lines + self.notes)


def _candidates(model: nn.Module) -> Iterator[tuple[str, nn.Module, Callable[..., Plan]]]:
    for name, module in model.named_modules():
        children = dict(module.named_children())
        if is_experts(module):
            yield name, module, ExpertsPlan
        elif roles := roles_of(module):
            yield name, module, partial(MlpPlan, roles=roles)
        if any(is_experts(each) or isinstance(each, Experts) for each in children.values()):
            for child in ("gate", "router"):
                if child in children:
                    yield f"{name}.{child}".lstrip("."), children[child], RouterPlan


def _replace(module: nn.Module, plan: Plan) -> None:
    try:
        plan.attach(module)
        plan.prove(module)
    except BaseException:
        plan.detach(module)
        raise
    take_over(module, plan)


def accelerate(
    model: nn.Module, *, max_tokens: int | None = MAX_TOKENS, verbose: bool = True
) -> Report:
    """Runs the model's MLPs, experts and routers on ffk, in place and on the same parameters.

    A module is replaced only if ffk gives its answers. Its own code still serves the calls that ffk
    cannot: those that need gradients, and those in training mode, under autocast, or after a hook
    or an adapter was added. Float MLPs also keep batches of over `max_tokens` tokens.
    """
    if not isinstance(model, nn.Module):
        raise TypeError(f"accelerate() takes a torch.nn.Module, not {type(model).__name__}")
    if max_tokens is not None and max_tokens < 1:
        raise ValueError(f"max_tokens is {max_tokens}; it must be positive, or None for no limit")
    restore(model)
    report = Report()
    for name, module, make_plan in list(_candidates(model)):
        try:
            with proving(module):
                plan = make_plan(module, max_tokens)
                _replace(module, plan)
            report.replaced[name] = str(plan)
        except Mismatch as reason:
            report.left[name] = str(reason)
    if any(each.training for each in model.modules() if isinstance(each, Takeover)):
        report.notes.append("the model is in training mode; ffk runs once you call model.eval()")
    if verbose:
        print(report)
    return report


def restore(model: nn.Module) -> None:
    """Undoes accelerate(). Quantised layers stay on ffk, which alone reads them."""
    with torch.no_grad():
        for module in model.modules():
            if isinstance(module, Takeover):
                give_back(module).detach(module)
