"""How long a wait may last. The agent and its clients share it, so it imports little."""

from device_agent.errors import PeerhailError

WAIT_S = 15 * 60


def checked_timeout(timeout: float | None) -> float:
    if timeout is not None and not 0 <= timeout <= WAIT_S:
        raise PeerhailError(
            "too_long" if timeout > 0 else "usage",
            f"A wait lasts from 0 to {WAIT_S // 60} minutes. It can be resumed after that.",
        )
    return WAIT_S if timeout is None else timeout
