"""Follows a PyTorch module by running it once, and mirroring each operation on signals."""

from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any

import numpy as np
import torch

from symphys.errors import ModelError
from symphys.interop.imports.layers import Original, unknown
from symphys.interop.imports.signals import Signal, joined
from symphys.interop.imports.torch_mirror import KNOWN, Mirror, Watch, numbers_of, tensors_in
from symphys.symbolic.atoms import Array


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
    if any(isinstance(layer, torch.jit.ScriptModule) for layer in module.modules()):
        raise ModelError(
            "A TorchScript module hides its layers. Convert the original, or its ONNX."
        )
    weight = next(module.parameters(), torch.zeros(1))
    dense = (layer.in_features for layer in module.modules() if isinstance(layer, torch.nn.Linear))

    def tensor(rows: Array) -> Any:
        return torch.tensor(rows, dtype=weight.dtype, device=weight.device)

    def follow(signal: Signal) -> Signal:
        mirror = Mirror(start := tensor(np.ones(signal.shape)), signal, type(module).__name__)
        hooks, watch, seed = [], Watch(mirror), torch.get_rng_state()
        for layer in module.modules():
            hooks += [
                layer.register_forward_pre_hook(
                    lambda m, _: mirror.inside.append(type(m).__name__)
                ),
                layer.register_forward_hook(lambda *_: mirror.inside.pop() and None),
            ]
        try:
            with _evaluating(module), watch, mirror:
                result = module(start)
        except TypeError as error:
            raise ModelError(f"The module must take one tensor of rows: {error}") from error
        finally:
            for hook in hooks:
                hook.remove()
        if watch.missed:
            unknown(watch.missed[0], KNOWN)
        if not torch.equal(seed, torch.get_rng_state()):
            raise ModelError("The module draws random numbers in eval mode, so it is no function.")
        outputs = _outputs(result)
        mirror.followed(outputs)
        # The first call may settle the weights, as a clamp does. A second must change nothing.
        state = [t.clone() for t in _state(module)]
        predict(np.ones(signal.shape))
        if not all(map(torch.equal, state, _state(module))):
            raise ModelError("Each call changes the module's own tensors, so it is no function.")
        if not all(isinstance(t, torch.Tensor) and t in mirror.signals for t in outputs):
            raise ModelError("The module's output is not a tensor computed from its input.")
        return joined([mirror.signals[output] for output in outputs])

    def predict(rows: Array) -> Array:
        with _evaluating(module):
            outputs = _outputs(module(tensor(rows)))
        return np.hstack([numbers_of(output).reshape(len(rows), -1) for output in outputs])

    single = np.float32 if weight.element_size() == 4 else np.float16
    dtype = np.float64 if weight.element_size() == 8 else single
    return Original(follow, predict, dtype, next(dense, None), is_sure=False)


def _state(module: Any) -> list[Any]:
    plain = tensors_in([list(vars(layer).values()) for layer in module.modules()])
    return [t.detach().nan_to_num() for t in plain if t.layout == torch.strided]


def _outputs(result: Any) -> list[Any]:
    return list(result) if isinstance(result, list | tuple) else [result]
