"""A cache whose capacity is a total size. `functools.lru_cache` can limit only the entry count."""

from collections.abc import Callable, Hashable
from typing import Generic, TypeVar

ValueT = TypeVar("ValueT")


class LruCache(Generic[ValueT]):
    """Retains the most recently used values whose sizes sum to at most `capacity`.

    The latest value is retained at any size. The cache is not thread-safe.

    Examples
    --------
    >>> cache = LruCache(capacity=3, get_size=len)
    >>> [cache.get_or_create(1, lambda: text) for text in ("ab", "unused")]
    ['ab', 'ab']
    >>> cache.get_or_create(2, lambda: "cd"), cache.get_or_create(1, lambda: "new")
    ('cd', 'new')
    """

    def __init__(self, capacity: int, get_size: Callable[[ValueT], int]) -> None:
        self._capacity = capacity
        self._get_size = get_size
        self._values: dict[Hashable, ValueT] = {}
        self._total_size = 0

    def get_or_create(self, key: Hashable, create_value: Callable[[], ValueT]) -> ValueT:
        """Return the value of `key`. If there is none, store the result of `create_value`."""
        if key in self._values:
            value = self._values.pop(key)
        else:
            value = create_value()
            self._total_size += self._get_size(value)
        self._values[key] = value
        while self._total_size > self._capacity and len(self._values) > 1:
            self._total_size -= self._get_size(self._values.pop(next(iter(self._values))))
        return value
