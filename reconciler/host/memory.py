"""How much memory a new worker could have."""

lazy import psutil


def available() -> int:
    """Bytes. Linux is asked directly, as importing psutil takes longer than all of `fleet show`'s own work."""
    try:
        with open("/proc/meminfo", "rb") as lines:
            return next(int(line.split()[1]) * 1024 for line in lines if line.startswith(b"MemAvailable:"))
    except OSError, StopIteration:
        return psutil.virtual_memory().available
