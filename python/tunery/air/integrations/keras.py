"""Another spelling of `tunery.tune.integration.keras`."""

from tunery.tune.integration.keras import (
    TuneReportCheckpointCallback as ReportCheckpointCallback,
)

__all__ = ["ReportCheckpointCallback"]
