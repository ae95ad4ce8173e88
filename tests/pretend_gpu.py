"""A stand-in for a GPU, which computes on the CPU and keeps torch's rules about devices."""

import torch
from torch.overrides import TorchFunctionMode
from torch.utils._pytree import tree_leaves, tree_map

CUDA = torch.device("cuda")
# Their second argument, an index or a source, may be on the CPU.
_TAKE_FROM_THE_CPU = {"__getitem__", "__setitem__", "copy_"}
_READ_ONLY_A_SHAPE = {"expand_as", "view_as", "reshape_as"}
_NEED_THE_CPU = {"numpy", "__array__"}


def is_on_gpu(value):
    return getattr(value, "on_gpu", False)


def _is_device(value):
    return isinstance(value, torch.device) or (isinstance(value, str) and value in ("cpu", "cuda"))


class PretendGpu(TorchFunctionMode):
    """Within it, "cuda" marks a tensor. Results inherit the mark, and mixing the kinds fails."""

    calls = 0  # that gave a marked result

    def __torch_function__(self, function, types, args=(), kwargs=None):
        name = getattr(function, "__name__", "")
        if name == "__get__" and is_on_gpu(args[0]):
            answers = {"device": CUDA, "is_cpu": False, "is_cuda": True}
            if (attribute := function.__self__.__name__) in answers:
                return answers[attribute]
        if function is torch.device:
            return function(*args)
        leaves = tree_leaves((args, kwargs))
        tensors = [leaf for leaf in leaves if isinstance(leaf, torch.Tensor)]
        goes_to_gpu = self._goes_to_gpu(name, tensors, list(filter(_is_device, leaves)))
        args, kwargs = tree_map(lambda x: "cpu" if _is_device(x) else x, (args, kwargs or {}))
        result = function(*args, **kwargs)
        if name in ("to", "cpu", "as_tensor") and is_on_gpu(result) != goes_to_gpu:
            result = result.clone()  # the original stays where it was
        for leaf in tree_leaves(result) if goes_to_gpu else ():
            if isinstance(leaf, torch.Tensor):
                leaf.on_gpu = True
                self.calls += 1
        return result

    @staticmethod
    def _goes_to_gpu(name, tensors, devices):
        if devices or name == "cpu":
            return CUDA in map(torch.device, devices)
        marks = list(map(is_on_gpu, tensors))
        if not any(marks):
            return False
        if name == "to":
            return marks[-1]
        if name in _READ_ONLY_A_SHAPE or name == "copy_" or name.startswith("new_"):
            return marks[0]
        if name in _NEED_THE_CPU:
            raise TypeError("can't convert a cuda tensor to numpy")
        on_cpu = [tensor for tensor in tensors if not is_on_gpu(tensor) and tensor.dim()]
        is_written_on_cpu = name.endswith("_") and not name.endswith("__") and not marks[0]
        if is_written_on_cpu or (on_cpu and not (name in _TAKE_FROM_THE_CPU and marks[0])):
            raise RuntimeError(f"{name} expected all tensors to be on the same device")
        return True
