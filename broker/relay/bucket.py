"""A token bucket."""


class Bucket:
    __slots__ = ("_at", "_burst", "_level", "_rate")

    def __init__(self, rate: float, burst: float) -> None:
        self._rate = rate
        self._burst = self._level = burst
        self._at = 0.0

    def take(self, amount: float, now: float) -> bool:
        """Takes all of `amount` or nothing."""
        if self.owe(amount, now):
            self._level += amount
            return False
        return True

    def owe(self, amount: float, now: float) -> float:
        """Takes `amount` even if that leaves a debt. Returns the seconds until the debt is paid."""
        self._level = min(self._burst, self._level + (now - self._at) * self._rate) - amount
        self._at = now
        return -self._level / self._rate if self._level < 0 else 0.0
