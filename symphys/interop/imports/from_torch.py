"""Follows a PyTorch module by running it once, and mirroring each operation on signals."""

from collections.abc import Callable, Iterator
from contextlib import contextmanager
from typing import Any

import numpy as np
import torch

from symphys.errors import ModelError
from symphys.interop.imports import layers
from symphys.interop.imports.layers import FUNCTIONS, Original, rescaled, unknown
from symphys.interop.imports.signals import Signal, joined, rearranged
from symphys.symbolic.atoms import Array

_KNOWN = "dense layers, their usual activations, normalisation, dropout and arithmetic"
_ABOUT_SHAPE = {"dim", "size", "numel", "__len__", "shape", "ndim", "dtype", "device", "is_nested"}
_MOVES = """
    view view_as reshape flatten ravel unflatten squeeze unsqueeze getitem cat concat concatenate
    stack hstack column_stack split chunk unbind select narrow t transpose permute
"""


def _batch_norm(x: Signal, centre: Any, variance: Any, **options: Any) -> Signal:
    if options["training"]:
        raise ModelError("A BatchNorm that keeps no running statistics depends on the whole batch.")
    standard = layers.standardised(x, centre, variance, options["eps"])
    return rescaled(standard, options["weight"], options["bias"])


def _layer_norm(
    x: Signal, _: Any, weight: Any = None, bias: Any = None, eps: float = 1e-5
) -> Signal:
    return rescaled(layers.layer_norm(x, eps), weight, bias)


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
    "prelu": layers.leaky_relu,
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


def _numbers(tensor: Any) -> Array:
    return tensor.detach().cpu().double().numpy()


class _Mirror(torch.overrides.TorchFunctionMode):
    """Keeps a signal for each tensor that depends on the inputs."""

    def __init__(self, tensor: Any, signal: Signal) -> None:
        super().__init__()
        self.signals = {tensor: signal}
        self.inside: list[str] = []

    def __torch_function__(self, func: Any, types: Any, args: Any = (), kwargs: Any = None) -> Any:
        kwargs, followed = kwargs or {}, []
        _replaced((args, kwargs), lambda t: followed.append(t) if t in self.signals else None)
        name = func.__self__.__name__ if func.__name__ == "__get__" else func.__name__
        if not followed or name in _ABOUT_SHAPE:
            return func(*args, **kwargs)
        what = f"the PyTorch operation {name} in {self.inside[-1]}"
        if name.strip("_") in _MOVES.split():
            return self._move(func, args, kwargs, followed)
        if name.strip("_") not in _RULES:
            unknown(what, _KNOWN)
        values, options = _replaced((args, kwargs), lambda t: self.signals.get(t) or _numbers(t))
        options.pop("inplace", None)
        try:
            signal = _RULES[name.strip("_")](*values, **options)
        except (TypeError, AttributeError):
            unknown(f"{what} with these arguments", _KNOWN)
        result = func(*args, **kwargs)
        if not result.is_floating_point():
            unknown(f"{what}, which rounds to whole numbers", _KNOWN)
        self.signals[result] = signal
        return result

    def _move(self, func: Any, args: Any, kwargs: Any, followed: list[Any]) -> Any:
        def each(result: Any) -> Any:
            return [result] if isinstance(result, torch.Tensor) else result

        def arrange(places: list[np.ndarray]) -> list[Array]:
            numbered = dict(zip(followed, places, strict=True))

            def swap(tensor: Any) -> Any:
                if tensor not in numbered and tensor.is_floating_point():
                    unknown(f"{func.__name__} of a constant in {self.inside[-1]}", _KNOWN)
                return torch.tensor(numbered[tensor]) if tensor in numbered else tensor

            return list(map(_numbers, each(func(*_replaced(args, swap), **kwargs))))

        moved = rearranged([self.signals[tensor] for tensor in followed], arrange)
        result = func(*args, **kwargs)
        self.signals.update(zip(each(result), moved, strict=True))
        return result


@contextmanager
def _evaluating(module: Any) -> Iterator[None]:
    """Switch to eval mode, and leave every layer as it was."""
    modes = {layer: layer.training for layer in module.modules()}
    try:
        module.eval()
        with torch.no_grad():
            yield
    except RuntimeError as error:
        raise ModelError(f"The module fails on rows of these inputs: {error}") from error
    finally:
        for layer, training in modes.items():
            layer.training = training


def read(module: Any) -> Original:
    if isinstance(module, torch.jit.ScriptModule):
        raise ModelError(
            "A TorchScript module hides its layers. Convert the original, or its ONNX."
        )
    weight = next(module.parameters(), torch.zeros(1))
    dense = (layer.in_features for layer in module.modules() if isinstance(layer, torch.nn.Linear))

    def tensor(rows: Array) -> Any:
        return torch.tensor(rows, dtype=weight.dtype, device=weight.device)

    def follow(signal: Signal) -> Signal:
        mirror = _Mirror(start := tensor(np.ones(signal.shape)), signal)
        hooks = []
        for layer in module.modules():
            hooks += [
                layer.register_forward_pre_hook(
                    lambda m, _: mirror.inside.append(type(m).__name__)
                ),
                layer.register_forward_hook(lambda *_: mirror.inside.pop() and None),
            ]
        try:
            with _evaluating(module), mirror:
                result = module(start)
        except TypeError as error:
            raise ModelError(f"The module must take one tensor of rows: {error}") from error
        finally:
            for hook in hooks:
                hook.remove()
        outputs = _outputs(result)
        if not all(isinstance(t, torch.Tensor) and t in mirror.signals for t in outputs):
            raise ModelError("The module's output is not a tensor computed from its input.")
        return joined([mirror.signals[output] for output in outputs])

    def predict(rows: Array) -> Array:
        with _evaluating(module):
            outputs = _outputs(module(tensor(rows)))
        return np.hstack([_numbers(output).reshape(len(rows), -1) for output in outputs])

    single = np.float32 if weight.element_size() == 4 else np.float16
    dtype = np.float64 if weight.element_size() == 8 else single
    return Original(follow, predict, dtype, next(dense, None), is_sure=False)


def _outputs(result: Any) -> list[Any]:
    return list(result) if isinstance(result, list | tuple) else [result]
