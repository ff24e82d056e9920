"""A stand-in for CUDA that computes on the CPU, and raises where tensors would be on the wrong device."""

import torch
from torch.overrides import TorchFunctionMode
from torch.utils._pytree import tree_leaves, tree_map

CUDA = torch.device("cuda", 0)
MOVES = {"to", "cpu", "as_tensor", "tensor"}
#: These take tensors from both devices on a real GPU too.
MIXING = {"copy_", "__set__", "_has_compatible_shallow_copy_type"}
INDEXING = {"__getitem__", "__setitem__"}


def on_cuda(tensor):
    return getattr(tensor.untyped_storage(), "simulated_cuda", False)


def tensors_in(values):
    return [value for value in tree_leaves(values) if isinstance(value, torch.Tensor)]


def names_device(value):
    return isinstance(value, torch.device) or (isinstance(value, str) and value in ("cpu", "cuda"))


class SimulatedCuda(TorchFunctionMode):
    """The mark lies on the storage, which views and `Parameter.data` share."""

    operations = 0

    def __torch_function__(self, function, types, args=(), kwargs=None):
        name, call = function.__name__, (args, kwargs or {})
        if function in (torch.device, torch._C._nn._parse_to):
            return function(*args, **call[1])
        inputs = tensors_in(call)
        held = any(map(on_cuda, inputs))
        if held and function == torch.Tensor.device.__get__:
            return CUDA
        if held and name in ("numpy", "__array__"):
            raise RuntimeError("A CUDA tensor was given to NumPy.")
        strays = [tensor for tensor in inputs if tensor.ndim and not on_cuda(tensor)]
        if held and strays and name not in MOVES | MIXING and not (name in INDEXING and on_cuda(args[0])):
            raise RuntimeError(f"{name} got tensors from two devices.")
        named = [torch.device(value).type for value in tree_leaves(call) if names_device(value)]
        wanted = named[0] == "cuda" if named else held and name != "cpu"
        args, kwargs = tree_map(lambda value: "cpu" if names_device(value) else value, call)
        result = function(*args, **kwargs)
        if name in MOVES and inputs and wanted != on_cuda(inputs[0]):
            result = result.clone()
        if wanted and name != "copy_":
            self.operations += 1
            for tensor in tensors_in(result):
                tensor.untyped_storage().simulated_cuda = True
        return result
