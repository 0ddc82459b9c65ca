#!/usr/bin/python
# GNU General Public License v3.0+ (see LICENSE or https://www.gnu.org/licenses/gpl-3.0.txt)

from __future__ import annotations

DOCUMENTATION = r"""
module: node_package
short_description: Patch nodes in batches with NodeWright, without killing protected jobs
version_added: 1.0.0
description:
  - Manages one NodeWright resource (a Skyhook, before v0.18) and its DeploymentPolicy, and waits for the rollout.
  - By default it goes one node at a time and stops at the first failure.
  - Check mode returns the blast radius in RV(plan).
  - A task with O(packages) or O(preset) describes the whole resource. One without them only works its controls.
notes:
  - The plan assumes that no batch fails, and that pods and disruption budgets stay as they are. Check mode does not try
    the images.
  - Where the host's copy of a tenant's disruption budget would allow too much, a second budget labelled
    C(gpufleet.io/guard-for) protects those pods until a run sees the rollout finish. These are chosen when the task
    starts, so a budget that becomes too lax later is not guarded until the next run.
  - Budget C(kai-resource-reservation/gpufleet-reservations) keeps KAI's reservation pods from being evicted, since KAI
    would then delete the pods that share their GPU. It is never removed.
  - A run that is killed during an edit leaves the resource paused, and the next run finishes the edit.
  - The operator's version is that of its chart or its image, whichever is older. One that cannot be read counts as
    v0.17.
author:
  - The gpufleet.tenancy maintainers (@gpufleet)
extends_documentation_fragment:
  - gpufleet.tenancy.connection
  - gpufleet.tenancy.connection.diff
options:
  name: {description: The resource's name; at most 50 characters., type: str, required: true}
  state:
    description:
      - V(absent) deletes the resource. The hosts stay changed, except by packages with C(uninstall.enabled).
      - V(uninstalled) first runs the removal steps of every package, batch by batch.
      - Both uninstall in batches, so the task must wait. They erase the resource's record from the nodes, so a new
        resource of that name starts from C(apply). V(uninstalled) is not available on v0.15.
    type: str
    choices: [present, absent, uninstalled]
    default: present
  confirm_delete: {description: The resource's name again. Deleting needs it., type: str}
  packages:
    description:
      - NodeWright's map of packages, by name. Each needs C(image), without a tag, and a quoted C(version).
      - The other keys are C(containerSHA), C(configMap), C(interrupt), C(configInterrupts), C(dependsOn), C(env),
        C(resources), C(agentImageOverride), C(gracefulShutdown), C(stageTimeout) and C(uninstall).
      - C(dependsOn) may also be a list of names. The values in C(env) are hidden in diffs.
      - At most 100 packages and 900 KiB.
      - An edited C(version), file or C(interrupt) runs the package again. A file's entry in C(configInterrupts) may not
        be stronger than the package's own C(interrupt).
    type: dict
  preset:
    description: Ready-made packages. O(packages) is merged over them.
    type: dict
    suboptions:
      name:
        description:
          - V(aicr_tuning) is the tuning of NVIDIA's AI Cluster Runtime.
          - V(rdma_memlock) lifts the container runtime's limit on locked memory, and restarts it on the drained node.
        type: str
        required: true
        choices: [aicr_tuning, rdma_memlock]
      accelerator: {description: The GPUs. V(aicr_tuning) needs it., type: str, choices: [h100, gb200]}
      unit:
        description: For V(rdma_memlock), the runtime's systemd service if it is not containerd, such as V(rke2-agent).
        type: str
        version_added: 2.0.0
      intent:
        description: What to tune for.
        type: str
        default: performance
        choices: [performance, inference, multiNodeTraining]
      service: {description: The managed service. It adds the kernel and host setup., type: str, choices: [eks]}
      registry: {description: Where the images are., type: str, default: ghcr.io/nvidia/nodewright-packages}
  node_selector: &selector {description: The labels of the nodes., type: dict}
  node_expressions: &expressions
    description: More conditions on the labels.
    type: list
    elements: dict
    suboptions:
      key: {description: The label., type: str, required: true}
      operator: {description: The test., type: str, required: true, choices: [In, NotIn, Exists, DoesNotExist]}
      values: {description: The values for V(In) and V(NotIn)., type: list, elements: raw}
  all_nodes: {description: Select every node. Without it a selector is required., type: bool}
  allow_no_nodes: {description: Accept a selector that matches no node yet., type: bool, default: false}
  rollout:
    description:
      - The pace, kept in a DeploymentPolicy of the same name.
      - Only V(fixed) caps the size of a batch. Use it where nodes join a finished rollout by their labels, since
        NodeWright counts the finished nodes as one good batch and grows the next from that.
      - Thresholds that allow failures need O(wait), because the task must take each failed node out of its batch.
    type: dict
    suboptions:
      strategy: &strategy
        description: How batches grow. The default is V(fixed).
        type: str
        choices: [fixed, linear, exponential]
      batch_size: &batch_size {description: The first batch; for V(fixed) every batch. The default is 1., type: int}
      delta: &delta {description: What V(linear) adds after a good batch. The default is 1., type: int}
      growth_factor: &growth_factor {description: What V(exponential) multiplies by. The default is 2., type: int}
      batch_threshold: &batch_threshold
        description: The percentage of a batch that must succeed. The default is 100.
        type: int
      failure_threshold: &failure_threshold
        description: The failed batches in a row that stop the rollout. The default is 1, and 0 never stops.
        type: int
      safety_limit: &safety_limit
        description: The percentage of progress after which failures no longer stop it. The default is 100.
        type: int
      compartments:
        description:
          - Groups of nodes with their own pace. What one leaves out comes from O(rollout).
          - They run side by side with each other and with the remaining nodes, and each stops by itself.
        type: list
        elements: dict
        suboptions:
          name: {description: Its name., type: str, required: true}
          node_selector: *selector
          node_expressions: *expressions
          strategy: *strategy
          batch_size: *batch_size
          delta: *delta
          growth_factor: *growth_factor
          batch_threshold: *batch_threshold
          failure_threshold: *failure_threshold
          safety_limit: *safety_limit
  interruption_budget:
    description: Instead of O(rollout), so many nodes at a time, as V(2) or V(25%). A failed node holds up the rest.
    type: str
  deployment_policy: {description: Instead of O(rollout); the name of an existing DeploymentPolicy., type: str}
  reset_batches_on_completion: {description: Start the next rollout small again. On by default., type: bool}
  all_at_once:
    description:
      - NodeWright starts a new version, an edited file or an uninstall on all nodes at once, whatever the batches.
      - By default this module keeps the batches, by running an edited package again from its C(apply) stage.
        Set this to leave it to NodeWright, which runs the C(upgrade) or C(config) stage instead.
      - Without it, an edit that can only run on all nodes at once is refused.
      - Such edits are C(uninstall.apply), dropping a package under Skyhook, and changing a file outside
        C(configInterrupts) in a package with an C(interrupt). The last runs only C(config), without a drain, and nodes
        that join later also skip the interrupt until the next version.
      - When the nodes fit in one batch, NodeWright's own stages are used anyway. A newly added C(interrupt) always runs
        in batches.
    type: bool
    default: false
  abandon_nodes:
    description:
      - Nodes that an uninstall may skip, so that their hosts keep the package.
      - An uninstall that would skip any other node is refused.
      - NodeWright skips nodes that have failed, are no longer selected, or lack the package's present version. A node
        that was made to forget a package lists it in annotation C(gpufleet.io/reset_NAME). On a resource without
        annotation C(gpufleet.io/notes-resets), such as an adopted one, every selected node that lacks the package
        counts as skipped.
    type: list
    elements: str
  rerun_on_edit:
    description:
      - Packages to run again in batches, with their interrupts, when their C(image), C(containerSHA) or C(env) changes.
      - NodeWright does not run such an edit on nodes that have finished. So it is refused, unless the package is
        named here or in O(future_nodes_only), or runs again anyway.
    type: list
    elements: str
  future_nodes_only:
    description: Packages whose edited C(image), C(containerSHA) or C(env) is only for nodes that have yet to run them.
    type: list
    elements: str
  non_interrupt_labels: {description: A node is not drained while a pod with these labels runs on it., type: dict}
  non_interrupt_expressions: *expressions
  drain:
    description: How nodes are drained. Not in v0.15.
    type: dict
    suboptions:
      disable_eviction: {description: Delete pods whatever their disruption budgets say. Off by default., type: bool}
      delete_emptydir_data: {description: Evict pods that have an emptyDir. On by default., type: bool}
      force: {description: Evict pods without a controller; tenants' pods have none. On by default., type: bool}
      ignore_daemonsets: {description: Leave the pods of DaemonSets. On by default., type: bool}
      timeout: {description: After how long a drain fails its node; as in V(30m). By default never., type: str}
      grace_period: {description: Replaces the pods' own time to stop., type: str}
  tolerations:
    description: Taints to tolerate, besides this collection's own. Any other taint holds its node back.
    type: list
    elements: dict
    suboptions:
      key: {description: The taint's key., type: str}
      operator: {description: The test., type: str, choices: [Equal, Exists]}
      value: {description: The taint's value., type: raw}
      effect: {description: The taint's effect., type: str, choices: [NoSchedule, PreferNoSchedule, NoExecute]}
      toleration_seconds: {description: How long to bear V(NoExecute)., type: int, aliases: [tolerationSeconds]}
  priority: {description: Among resources the lower runs first; then the name decides. The default is 200., type: int}
  sequencing:
    description: With V(all), later resources wait for all of its nodes. By default they wait node by node.
    type: str
    choices: [node, all]
  serial: {description: Run one package at a time on a node. From v0.20., type: bool}
  runtime_required: {description: Lift a node's runtime-required taint only once it has finished., type: bool}
  auto_taint_new_nodes: {description: Put that taint on every selected node that NodeWright has not seen., type: bool}
  runtime_required_cordon_after: {description: Leave a cordon in place of that taint. From v0.19., type: bool}
  paused: {description: Pause or resume. A pause also holds later resources. Left out it stays as it is., type: bool}
  disabled: {description: The same; but later resources may pass., type: bool}
  reset:
    description:
      - V(failed) tries failed nodes again and lets a stopped rollout go on. Editing O(packages) does that too.
        When deleting, it gives up on a failed uninstall.
      - V(all) takes every node through every stage again, each time that the task runs. NodeWright's agent may
        still skip the steps and the interrupt that it has flagged as done on a host.
    type: str
    choices: [failed, all]
  ignore_nodes:
    description:
      - Nodes for NodeWright to skip; in every resource.
      - A node that was cordoned stays so.
    type: list
    elements: str
  unignore_nodes: {description: Nodes to skip no longer., type: list, elements: str}
  adopt: {description: Take over a resource that others made. Never AI Cluster Runtime's., type: bool, default: false}
  wait:
    description:
      - Wait for the rollout. Turn it off for one that takes days.
      - Only a task that waits gets a rollout past failed nodes, and past those budgets of tenants that the host
        cannot judge. Before v0.20, a rollout that drains must be waited for.
    type: bool
    default: true
  timeout: {description: The seconds to wait. The rollout goes on afterwards., type: int, default: 3600}
"""

EXAMPLES = r"""
- name: Tune the kernel in growing batches, and let training jobs finish first
  gpufleet.tenancy.node_package:
    name: kernel-tuning
    node_selector: {nvidia.com/gpu.present: "true"}
    non_interrupt_labels: {workload: training}
    rollout: {strategy: exponential}
    packages:
      tuning:
        image: ghcr.io/nvidia/nodewright-packages/tuning
        version: "1.1.5"
        configMap: {grub.conf: iommu=pt}
        interrupt: {type: reboot}

- name: Skip a broken node, and go on
  gpufleet.tenancy.node_package:
    name: kernel-tuning
    ignore_nodes: [gpu-07]
    reset: failed

- name: Undo it
  gpufleet.tenancy.node_package:
    name: kernel-tuning
    state: uninstalled
    confirm_delete: kernel-tuning
"""

RETURN = r"""
status:
  description:
    - V(complete), V(in_progress), V(blocked), V(erroring), V(paused), V(disabled), V(no_nodes), V(deleting)
      or V(absent).
    - In check mode this and the other fields of RV(gpufleet.tenancy.node_package_info#module:resources), which are
      returned too, describe the resource as it is now. A removal gives the status that it would end with.
  returned: success, and when a rollout fails or times out
  type: str
nodes:
  description: The selected nodes by name, as in RV(gpufleet.tenancy.node_package_info#module:resources).
  returned: success, and when a rollout fails or times out
  type: dict
plan:
  description: What was still to happen when the task began.
  returned: unless there was nothing to delete
  type: dict
  contains:
    nodes: {description: The nodes with work to do., type: list, elements: str}
    batches: {description: Each has C(compartment) and C(nodes)., type: list, elements: dict}
    interrupt: {description: The strongest interrupt; empty if nothing is drained., type: str}
    reboots: {description: Whether nodes reboot., type: bool}
    evicted:
      description: The pods that would be evicted, with C(node), C(pod) and C(tenant).
      type: list
      elements: dict
    blockers: {description: The pods that would block; also with C(reason)., type: list, elements: dict}
    held_back: {description: Why a node cannot take part; by its name., type: dict}
    tenants: {description: The tenants of all those pods., type: list, elements: str}
    summary: {description: The same as lines to read., type: list, elements: str}
"""

from ..module_utils._core.data import Object
from ..module_utils._core.operation import Operation
from ..module_utils._core.run import Run
from ..module_utils._kube.connection import CONNECTION_OPTIONS, connect
from ..module_utils._systems.nodewright.request import CONSENT_OPTIONS, CONTENT_OPTIONS, SELECTOR_OPTIONS
from ..module_utils._systems.nodewright.task import perform, read_request
from ..module_utils._systems.vcluster.eviction import evict_inside

OPTIONS = {
    **CONNECTION_OPTIONS,
    **SELECTOR_OPTIONS,
    **CONTENT_OPTIONS,
    **CONSENT_OPTIONS,
    "name": {"type": "str", "required": True},
    "state": {"type": "str", "choices": ["present", "absent", "uninstalled"], "default": "present"},
    "confirm_delete": {"type": "str"},
    "allow_no_nodes": {"type": "bool", "default": False},
    "all_at_once": {"type": "bool", "default": False},
    "paused": {"type": "bool"},
    "disabled": {"type": "bool"},
    "reset": {"type": "str", "choices": ["failed", "all"]},
    "ignore_nodes": {"type": "list", "elements": "str"},
    "unignore_nodes": {"type": "list", "elements": "str"},
    "adopt": {"type": "bool", "default": False},
    "wait": {"type": "bool", "default": True},
    "timeout": {"type": "int", "default": 3600},
}


def manage(params: Object, run: Run) -> Object:
    request = read_request(params)
    with connect(params, run) as kube:
        return perform(kube, run, request, params, evict_inside)


OPERATION = Operation(OPTIONS, manage, subject="Node package {name}")

if __name__ == "__main__":
    OPERATION.main()
