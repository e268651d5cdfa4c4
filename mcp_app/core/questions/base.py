"""What all questions have in common."""

from collections.abc import Generator, Mapping
from functools import cache
from typing import Any, ClassVar, Self


class Ready:
    """Nothing waits for this, so ``await`` on it is allowed and optional."""

    def __await__(self) -> Generator[None, None, Self]:
        yield from ()
        return self


@cache
def awaitable(kind: type) -> Any:
    return type(kind.__name__, (Ready, kind), {"__module__": __name__})


class Question:
    method: ClassVar[str]
    capability: ClassVar[str]
    purpose: ClassVar[str]

    def get_params(self) -> dict[str, Any]:
        return {}

    def requires(self) -> dict[str, Any]:
        return {self.capability: {}}

    def is_supported(self, capabilities: Mapping[str, Any]) -> bool:
        declared = capabilities.get(self.capability)
        return isinstance(declared, dict) and all(
            part in declared for part in self.requires()[self.capability]
        )

    def read(self, response: Mapping[str, Any]) -> Any:
        raise NotImplementedError
