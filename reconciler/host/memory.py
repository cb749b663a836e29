"""How much memory a new worker could have."""


def available() -> int:
    """Bytes. Linux is asked directly, as importing psutil takes longer than all of `fleet show`'s own work."""
    try:
        with open("/proc/meminfo", "rb") as lines:
            return next(int(line.split()[1]) * 1024 for line in lines if line.startswith(b"MemAvailable:"))
    except OSError, StopIteration:
        import psutil

        return psutil.virtual_memory().available
