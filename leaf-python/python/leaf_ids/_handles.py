"""What IDs and numbers are drawn from. The methods that never await are native, for speed."""

import asyncio
from datetime import UTC, datetime, timedelta
from typing import Any, NamedTuple

from . import _native
from ._sharing import Shared

_FIRST_PAUSE = 0.0001
_LONGEST_PAUSE = 0.02


async def _answer_of(call: _native.Pending) -> Any:
    """Poll the call ever less often. If this is cancelled, the call ends as it is freed."""
    pause = _FIRST_PAUSE
    while (answer := call.poll()) is None:
        await asyncio.sleep(pause)
        pause = min(pause * 1.5, _LONGEST_PAUSE)
    return answer


class ParsedNumber(NamedTuple):
    """What an order number says. `text` is as it was issued, and `key` names its counter."""

    text: str
    key: str
    period: str | None
    counter: int


class SnowflakeParts(NamedTuple):
    """What a Snowflake ID says."""

    time: datetime
    worker: int
    sequence: int


class Sequence(Shared, _native.Sequence):
    """The IDs of one key, from `Allocator.sequence`. Threads and forked children can share it."""

    async def anext_id(self) -> int:
        """Issue the next ID without blocking the event loop. Cancelling at worst leaves a gap."""
        return self.try_next_id() or await _answer_of(self._start_next_id())

    async def anext_ids(self, count: int) -> list[int]:
        """Issue `count` IDs without blocking the event loop."""
        ids: list[int] = await _answer_of(self._start_next_ids(count))
        return ids


class Numbers(Shared, _native.Numbers):
    """The order numbers of one series, from `Allocator.numbers`."""

    async def anext(self, tenant: str | None = None) -> str:
        """Issue the next number without blocking the event loop."""
        return self.try_next(tenant) or (await _answer_of(self._start_next(tenant)))[0]

    def parse(self, text: str, tenant: str | None = None) -> ParsedNumber:
        """Read a number back, as a person typed it. It needs no store."""
        return ParsedNumber(*self._parse(text, tenant))


class Snowflake(Shared, _native.Snowflake):
    """A generator of Snowflake IDs, from `Allocator.snowflake`."""

    async def anext_id(self) -> int:
        """Issue the next ID without blocking the event loop."""
        return self.try_next_id() or await _answer_of(self._start_next_id())

    def parse(self, id: int) -> SnowflakeParts:
        """Take an ID apart. It needs no store."""
        millis, worker, sequence = self._parse(id)
        time = datetime.fromtimestamp(0, UTC) + timedelta(milliseconds=millis)
        return SnowflakeParts(time, worker, sequence)
