"""A read-only view of a pickled torch.nn.Module."""

from dataclasses import dataclass
from typing import Any

import numpy as np

from .checkpoint import Checkpoint
from .errors import ConversionError
from .unpickler import Stub


def is_module(value: Any) -> bool:
    return isinstance(value, Stub) and isinstance(value.state, dict) and "_modules" in value.state


@dataclass(frozen=True)
class Module:
    """`path` is the module's key prefix in PyTorch's state dict. Failed lookups raise ConversionError."""

    checkpoint: Checkpoint
    stub: Stub
    path: str = ""

    @property
    def class_name(self) -> str:
        # Channel-pruning forks of YOLOv5 define C3Pruned and the like, which only add width parameters.
        return type(self.stub).__name__.removesuffix("Pruned")

    def get_attribute(self, name: str) -> Any:
        """Returns a plain attribute, a parameter or a buffer, or None."""
        state = self.stub.state
        return {**state, **state["_parameters"], **state["_buffers"]}.get(name)

    def read_tensor(self, name: str) -> np.ndarray:
        if (tensor := self.get_attribute(name)) is None:
            raise self.make_error(f"has no tensor {name!r}")
        return self.checkpoint.read_tensor(tensor)

    def has_child(self, name: str) -> bool:
        return is_module(self.get_attribute("_modules").get(name))

    def get_child(self, name: str) -> "Module":
        if not self.has_child(name):
            raise self.make_error(f"has no submodule {name!r}")
        path = f"{self.path}.{name}".lstrip(".")
        return Module(self.checkpoint, self.get_attribute("_modules")[name], path)

    def list_children(self) -> list["Module"]:
        return [self.get_child(name) for name in self.get_attribute("_modules")]

    def expect(self, class_name: str, **attributes: Any) -> "Module":
        """Checks the class and the given attributes, and returns self. A pair such as (2, 2) equals 2."""
        if self.class_name != class_name:
            raise self.make_error(f"is not supported; expected {class_name}")
        for name, expected in attributes.items():
            if (actual := self.get_attribute(name)) not in (expected, (expected, expected)):
                raise self.make_error(f"has unsupported {name}={actual!r}; expected {expected!r}")
        return self

    def make_error(self, problem: str) -> ConversionError:
        return ConversionError(f"{self.path or 'the model'} ({self.class_name}) {problem}")
