"""Adapters that run a torch module behind steps of their own."""

from collections.abc import Callable
from contextlib import AbstractContextManager
from typing import Any

from unmask.models.function import Function
from unmask.models.torch.network import Network, TorchModel


class NetworkAdapter(TorchModel):
    """Its session, layers, device and precision are those of `network`."""

    def __init__(self, network: Network) -> None:
        self.network = network

    @property
    def has_low_precision(self) -> bool:  # type: ignore[override]
        return self.network.has_low_precision

    def session(self) -> AbstractContextManager[object]:
        return self.network.session()

    def layer(self, name: Any) -> Any:
        return self.network.layer(name)


class ModuleMethod(Function):
    """A method of a torch module other than `forward`. It runs on the session's replica."""

    def __init__(self, method: Callable[[Any], Any], network: Network) -> None:
        super().__init__(method)
        self._network = network

    def _call(self, batch: Any) -> Any:
        return self._network.counterpart(self.function)(batch)

    def session(self) -> AbstractContextManager[object]:
        return self._network.session()
