"""Mirrors on signals each operation that PyTorch runs, or refuses it."""

from collections.abc import Callable
from typing import Any

import numpy as np
import torch
from torch.utils._python_dispatch import TorchDispatchMode

from symphys.errors import ModelError
from symphys.interop.imports import layers
from symphys.interop.imports.layers import FUNCTIONS, rescaled, unknown
from symphys.interop.imports.signals import Signal, rearranged
from symphys.symbolic.atoms import Array

KNOWN = "dense layers, their usual activations, normalisation, dropout and arithmetic"
_ABOUT_SHAPE = {"dim", "size", "numel", "__len__", "shape", "ndim", "dtype", "device", "is_nested"}
_MOVES = """
    view view_as reshape flatten ravel unflatten squeeze unsqueeze getitem cat concat concatenate
    stack hstack column_stack split chunk unbind select narrow t transpose permute
"""


def _batch_norm(x: Signal, centre: Any, variance: Any, **options: Any) -> Signal:
    if options["training"]:
        raise ModelError("A BatchNorm that keeps no running statistics depends on the whole batch.")
    channels = centre, variance, options["weight"], options["bias"]
    return layers.batch_norm(x, 1, options["eps"], *channels)


def _layer_norm(
    x: Signal, shape: Any, weight: Any = None, bias: Any = None, eps: float = 1e-5
) -> Signal:
    return rescaled(layers.layer_norm(x, range(-np.size(shape), 0), eps), weight, bias)


def _dropout(x: Signal, p: float = 0.5, training: bool = True) -> Signal:
    if training and p:
        raise ModelError("A dropout stays on in eval mode, so the network's output is random.")
    return x


def _softplus(x: Signal, beta: float = 1.0, threshold: float = 20.0) -> Signal:
    if threshold < 20:
        raise ModelError(f"A Softplus with the threshold {threshold} has a jump there.")
    return (x * beta).activated("softplus") / beta


_RULES: dict[str, Callable[..., Signal]] = {
    **FUNCTIONS,
    **dict.fromkeys(("contiguous", "clone", "detach", "cpu"), FUNCTIONS["identity"]),
    **dict.fromkeys(("to", "type_as", "float", "double"), lambda x, *_, **__: x),
    **dict.fromkeys(("dropout", "dropout1d", "alpha_dropout"), _dropout),
    **dict.fromkeys(("clamp", "clip"), lambda x, min=None, max=None: layers.clip(x, min, max)),
    "linear": lambda x, weight, bias=None: rescaled(x @ weight.T, None, bias),
    "matmul": lambda x, matrix: x @ matrix,
    "mm": lambda x, matrix: x @ matrix,
    "add": lambda a, b, alpha=1: a + b * alpha,
    "sub": lambda a, b, alpha=1: a - b * alpha,
    "rsub": lambda a, b: b - a,
    "mul": lambda a, b: a * b,
    "div": lambda a, b: a / b,
    "rdiv": lambda a, b: b / a,
    "pow": layers.power,
    "rpow": lambda a, b: (a * np.log(b)).mapped("exp"),
    "batch_norm": _batch_norm,
    "layer_norm": _layer_norm,
    "softplus": _softplus,
    "leaky_relu": lambda x, negative_slope=0.01: layers.leaky_relu(x, negative_slope),
    "prelu": lambda x, weight: layers.leaky_relu(x, layers.along(x, 1, weight)),
    "hardtanh": lambda x, min_val=-1.0, max_val=1.0: layers.clip(x, min_val, max_val),
    "elu": layers.elu,
    "gelu": lambda x, approximate="none": layers.gelu(x, approximate == "tanh"),
}


def _replaced(value: Any, swap: Callable[[Any], Any]) -> Any:
    """Return arguments with another value for each tensor in them."""
    if isinstance(value, dict):
        return {key: _replaced(item, swap) for key, item in value.items()}
    if type(value) in (list, tuple):
        return type(value)(_replaced(item, swap) for item in value)
    return swap(value) if isinstance(value, torch.Tensor) else value


def numbers_of(tensor: Any) -> Array:
    return tensor.detach().cpu().double().numpy()


def tensors_in(value: Any) -> list[Any]:
    found: list[Any] = []
    _replaced(value, found.append)
    return found


def _memory(tensor: Any) -> int:
    """Return a number that a tensor shares with its views, or 0 if it has no plain memory."""
    return tensor.untyped_storage().data_ptr() if tensor.layout == torch.strided else 0


class Mirror(torch.overrides.TorchFunctionMode):
    """Keeps a signal for each tensor that depends on the inputs.

    A tensor with no signal is a constant, unless it lies in memory that depends on the inputs.
    """

    def __init__(self, tensor: Any, signal: Signal, name: str) -> None:
        super().__init__()
        self.signals = {tensor: signal}
        # Holding each tensor keeps its memory from being given to a constant.
        self.memory = {_memory(tensor): tensor}
        self.inside = [name]
        self.is_busy = False
        self._least_bytes = min(4, tensor.element_size())

    def __torch_function__(self, func: Any, types: Any, args: Any = (), kwargs: Any = None) -> Any:
        was_busy, self.is_busy = self.is_busy, True
        try:
            kwargs = kwargs or {}
            return func(*args, **kwargs) if was_busy else self._follow(func, args, kwargs)
        finally:
            self.is_busy = was_busy

    def followed(self, value: Any) -> list[Any]:
        """Return the tensors among some arguments that depend on the inputs."""
        tensors = tensors_in(value)
        if any(t not in self.signals and _memory(t) in self.memory for t in tensors):
            raise ModelError(
                f"{self.inside[-1]} reads a tensor that was changed in place through a view, or "
                "that shares another's memory. Write the step without that, as in "
                "torch.cat([h[:, :1].clamp(max=1), h[:, 1:]], 1)."
            )
        return [tensor for tensor in tensors if tensor in self.signals]

    def _keep(self, tensor: Any, signal: Signal, what: str) -> None:
        if not tensor.is_floating_point():
            unknown(f"{what}, which rounds to whole numbers", KNOWN)
        if tensor.element_size() < self._least_bytes:
            unknown(f"{what}, which rounds to {tensor.dtype}", KNOWN)
        if tuple(tensor.shape) != signal.shape:
            unknown(f"{what} with these shapes", KNOWN)
        self.signals[tensor] = signal
        if _memory(tensor):
            self.memory[_memory(tensor)] = tensor

    def _follow(self, func: Any, args: Any, kwargs: Any) -> Any:
        name = func.__self__.__name__ if func.__name__ == "__get__" else func.__name__
        if name in _ABOUT_SHAPE or not (followed := self.followed((args, kwargs))):
            return func(*args, **kwargs)
        what = f"the PyTorch operation {name} in {self.inside[-1]}"
        if kwargs.get("out") is not None or any(
            isinstance(a, torch.dtype) for a in (*args, *kwargs.values()) if name == "view"
        ):
            unknown(f"{what} with these arguments", KNOWN)
        if name.strip("_") in _MOVES.split():
            return self._move(func, args, kwargs, followed, what)
        if name.strip("_") not in _RULES:
            unknown(what, KNOWN)
        values, options = _replaced((args, kwargs), lambda t: self.signals.get(t) or numbers_of(t))
        options.pop("inplace", None)
        try:
            signal = _RULES[name.strip("_")](*values, **options)
        except (TypeError, AttributeError):
            unknown(f"{what} with these arguments", KNOWN)
        result = func(*args, **kwargs)
        if not isinstance(signal, Signal):  # A constant took the type of a signal.
            return result
        if not values or signal is not values[0]:
            # Any other tensor in the result's memory has just been overwritten.
            written = _memory(result)
            self.signals = {t: s for t, s in self.signals.items() if _memory(t) != written}
        self._keep(result, signal, what)
        return result

    def _move(self, func: Any, args: Any, kwargs: Any, followed: list[Any], what: str) -> Any:
        def each(result: Any) -> Any:
            return [result] if isinstance(result, torch.Tensor) else result

        def arrange(places: list[np.ndarray]) -> list[Array]:
            numbered = dict(zip(followed, places, strict=True))

            def swap(tensor: Any) -> Any:
                if tensor not in numbered and tensor.is_floating_point():
                    unknown(f"{func.__name__} of a constant in {self.inside[-1]}", KNOWN)
                return torch.tensor(numbered[tensor]) if tensor in numbered else tensor

            places, options = _replaced((args, kwargs), swap)
            return list(map(numbers_of, each(func(*places, **options))))

        moved = rearranged([self.signals[tensor] for tensor in followed], arrange)
        result = func(*args, **kwargs)
        for tensor, signal in zip(each(result), moved, strict=True):
            self._keep(tensor, signal, what)
        return result


class Watch(TorchDispatchMode):
    """Notes the kernels that get at the inputs past the mirror, as those of TorchScript do."""

    def __init__(self, mirror: Mirror) -> None:
        super().__init__()
        self._mirror = mirror
        self.missed: list[str] = []

    def __torch_dispatch__(self, func: Any, types: Any, args: Any = (), kwargs: Any = None) -> Any:
        mirror = self._mirror
        was_busy, mirror.is_busy = mirror.is_busy, True
        try:
            if not was_busy and any(
                _memory(t) in mirror.memory for t in tensors_in((args, kwargs))
            ):
                self.missed.append(f"the compiled operation {func} in {mirror.inside[-1]}")
            return func(*args, **(kwargs or {}))
        finally:
            mirror.is_busy = was_busy
