"""A warm module run in the sandbox, and with it off."""

from contextlib import ExitStack

from bench.common import Setup, applied, breakdown
from bench.figures import Figure, RatioAtMost, Series
from harness.fleet import Fleet
from harness.modules import allow_modules, module
from harness.process import Json

CODE = """
variable "value" {}
resource "aws_ssm_parameter" "it" {
  name  = "it"
  type  = "String"
  value = var.value
}
"""


def measure(setup: Setup) -> list[Figure]:
    confined, free = Series("in the sandbox", "s"), Series("modules.sandbox = false", "s")
    results: list[Json] = []
    with ExitStack() as stack:
        fleets = {it: stack.enter_context(Fleet(setup.services)) for it in (confined, free)}
        for series, fleet in fleets.items():
            allow_modules(fleet)
            fleet.configure(modules={"sandbox": series is confined})
            fleet.up()
            applied(fleet.client.put(module("a", CODE, variables={"value": "warm-up"})))

        for turn in range(setup.size(5, 1) * setup.rounds):
            for series, fleet in fleets.items():
                with series.timing():
                    own = applied(
                        fleet.client.put(module("a", CODE, variables={"value": f"{turn}"}))
                    )
                results += own if series is confined else []
                ssm = fleet.cloud.client("ssm", fleet.prod.id, fleet.prod.region)
                assert ssm.get_parameter(Name="it")["Parameter"]["Value"] == f"{turn}"

    steps = [breakdown(results, confined.samples)]
    return [Figure("One value changes in a module", confined, free, RatioAtMost(1.1, 1.02), steps)]
