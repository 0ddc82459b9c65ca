"""The fleet's plan, and the run that follows it, without the seconds that Ansible takes."""

from concurrent.futures import ThreadPoolExecutor

from ansible.module_utils.common.arg_spec import ArgumentSpecValidator

from ansible_collections.gpufleet.tenancy.plugins.module_utils._core.run import Run
from ansible_collections.gpufleet.tenancy.plugins.module_utils._fleet.plan.fleet import plan_fleet
from ansible_collections.gpufleet.tenancy.plugins.modules.tenant_plan import OPTIONS


class Planner:
    """Takes an inventory as {tenant: variables without their prefix}. `nodes` makes a tenant dedicated."""

    def __init__(self, modules, tenants):
        self._modules, self.tenants = modules, tenants

    def options(self, hosts, **options):
        entries = [self.tenants.options(name, **variables) for name, variables in hosts.items()]
        return {
            "tenants": [{**entry, "origin": "inventory", "inventory_host": entry["name"]} for entry in entries],
            **options,
        }

    def plan(self, hosts, **options):
        """The plan as data."""
        params = ArgumentSpecValidator(OPTIONS).validate(self.options(hosts, **options)).validated_parameters
        [plan] = plan_fleet(params, Run(check_mode=True)).plans
        return plan

    def turns(self, hosts):
        return self._modules.run("tenant_plan", **self.options(hosts))["turns"]

    def run(self, hosts, *, order=list, at_once=1):
        """Go through the stages as the playbook does. Return the message of each tenant that failed."""
        turns = self.turns(hosts)
        failed = {turn["host"]: turn["refusal"] for turn in turns if turn["refusal"]}

        def take(turn, keys):
            given = {key: turn[key] for key in keys} | {"failed": sorted(gone.intersection(turn["waits_for"]))}
            options = self.tenants.options(turn["host"], **hosts[turn["host"]])
            result = self._modules.attempt("tenant", resume={"turn": given}, **options)
            if result.get("failed"):
                failed[turn["host"]] = result["msg"]

        for stage in turns[0]["stages"] if turns else ():
            gone = set(failed)
            if stage["name"] == "give_back":
                due, keys = [turn for turn in turns if turn["gives_back"]], ("gives_back", "to_hold")
            else:
                due, keys = [turn for turn in turns if turn["wave"] == stage.get("wave")], ("spoken_for", "planned")
            due = order([turn for turn in due if turn["host"] not in gone])
            with ThreadPoolExecutor(at_once) as pool:
                list(pool.map(take, due, [keys] * len(due)))
        return failed


def verdicts(plan):
    return {tenant.name: tenant.verdict.value for tenant in plan.tenants}


def of(plan, name):
    return next(tenant for tenant in plan.tenants if tenant.name == name)
