"""Joining numbered things into sets."""

from array import array


class Unions:
    """Disjoint sets of the numbers below `count`. A set is known by its smallest member."""

    def __init__(self, count: int) -> None:
        self._parents = array("q", range(count))

    def find(self, member: int) -> int:
        parents = self._parents
        while parents[member] != member:
            parents[member] = parents[parents[member]]
            member = parents[member]
        return member

    def join(self, first: int, second: int) -> None:
        low, high = sorted((self.find(first), self.find(second)))
        self._parents[high] = low

    def sets(self) -> list[list[int]]:
        members: dict[int, list[int]] = {}
        for member in range(len(self._parents)):
            members.setdefault(self.find(member), []).append(member)
        return list(members.values())
