"""Units of work, and their division into shards."""

from collections import defaultdict
from collections.abc import Callable, Hashable, Iterable
from dataclasses import dataclass

from skinns_cli.common.errors import UserError


@dataclass(frozen=True)
class Task:
    name: str
    run: Callable[[], object]  # must pickle
    cost: float = 1.0  # relative, for estimating the time left
    after: tuple[str, ...] = ()  # tasks that come first, if they are in the same list
    reads: Hashable = None  # names data that a worker keeps for the next task that reads it


@dataclass(frozen=True)
class Shard:
    number: int = 1
    count: int = 1

    @staticmethod
    def parse(text: str | None) -> "Shard":
        if text is None:
            return Shard()
        number, _, count = (part.strip() for part in text.partition("/"))
        if not (number.isdecimal() and count.isdecimal() and 1 <= int(number) <= int(count)):
            raise UserError(f"--shard is '{text}'. Write K/N with K from 1 to N, such as 2/8.")
        return Shard(int(number), int(count))

    def groups(self, work: Iterable[tuple[Hashable, float]]) -> set[Hashable]:
        """This shard's groups, given the group and cost of all work, finished or not.

        Shards take runs of neighbouring groups of equal cost, as neighbours read the same data.
        """
        costs: dict[Hashable, float] = defaultdict(float)
        for group, cost in work:
            costs[group] += cost
        total, before, mine = sum(costs.values()), 0.0, set()
        for group, cost in costs.items():
            if int((before + cost / 2) / total * self.count) + 1 == self.number:
                mine.add(group)
            before += cost
        return mine
