"""Puts started chats under their starter, for the command's list and the tool's alike."""

lazy from collections.abc import Callable, Sequence

_DEEPEST = 3


def family_order[T](
    chats: Sequence[T], kin: Callable[[T], tuple[str, str, str | None]]
) -> list[tuple[int, T]]:
    """Each chat with the depth at which it shows. `kin` gives a chat's device, id and parent."""
    own = [(device, id) for device, id, _ in map(kin, chats)]
    above = [(device, parent) for device, _, parent in map(kin, chats)]
    children: dict[tuple[str, str | None], list[int]] = {}
    for at, parent in enumerate(above):
        children.setdefault(parent, []).append(at)
    listed = set(own)
    # Starters first. Another device may claim a ring of parents, which has none, and still has to show.
    starters = sorted(range(len(chats)), key=lambda at: above[at] in listed)
    ahead = [(0, at) for at in reversed(starters)]
    depths: dict[int, int] = {}
    while ahead:
        depth, at = ahead.pop()
        if at not in depths:
            depths[at] = depth
            ahead += [(depth + 1, child) for child in reversed(children.get(own[at], []))]
    return [(min(depth, _DEEPEST), chats[at]) for at, depth in depths.items()]
