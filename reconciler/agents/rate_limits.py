"""When a rate limit lifts, from the CLI's own words."""

import re
import time

_DELAY = r"(?i)(?:try again|retry(?:ing)?|resets?) (?:in|after) ((?:[\d.]{1,12} ?[a-z]{1,7}[ ,]*){1,4})"
_MOMENT = r"[Tt]ry again at (?:(\w{3} \d\d?)\w\w, (\d{4}) )?(\d\d?:\d\d [AP]M)"
_SECONDS = {"ms": 0.001, "s": 1, "m": 60, "h": 3600, "d": 86400}
_LONGEST = 8 * 86400.0


def retry_after(message: str, resets_at: float | None = None) -> float | None:
    """Seconds from now. None when the CLI does not say, or names a time that has passed."""
    if moment := resets_at or _moment(message):
        seconds = moment - time.time()
    elif found := re.search(_DELAY, message):
        parts = re.findall(r"(\d+(?:\.\d+)?) ?(ms|[smhd])", found[1].lower())
        seconds = sum(float(number) * _SECONDS[unit] for number, unit in parts)
    else:
        return None
    return min(seconds, _LONGEST) if seconds > 0 else None


def _moment(message: str) -> float | None:
    """Codex gives a local time, with a date unless that is today. It drops the seconds, hence the extra minute."""
    if not (found := re.search(_MOMENT, message)):
        return None
    day = f"{found[1]} {found[2]}" if found[1] else time.strftime("%b %d %Y")
    try:
        return time.mktime(time.strptime(f"{day} {found[3]}", "%b %d %Y %I:%M %p")) + 60
    except ValueError, OverflowError:
        return None
