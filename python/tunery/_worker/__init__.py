"""Python trainables in worker processes: what the driver sends, and what a worker does.

Every worker imports this package, so its modules import little.
"""

from tunery._worker.inspection import describe

__all__ = ["describe"]
