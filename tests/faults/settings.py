"""Intervals short enough to wait for, and long enough to hold on a busy machine."""

from harness.fleet import Fleet

LEASE_SECONDS = 4


def with_short_intervals(fleet: Fleet) -> Fleet:
    fleet.configure(
        worker={
            "lease": f"{LEASE_SECONDS}s",
            "retry_initial": "200ms",
            "retry_max": "1s",
            "lock_poll": "250ms",
            "upkeep": "500ms",
        },
        dispatcher={"sweep": "250ms", "resend_after": "2s"},
        # The provider would otherwise sit out a refusal for minutes, and tfleet never see it.
        terraform={"aws_max_retries": 2},
    )
    # The policy under which a mistake would cost the most.
    fleet.set_deletion("allow")
    return fleet
