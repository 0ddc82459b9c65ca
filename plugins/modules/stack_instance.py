#!/usr/bin/python
# GNU General Public License v3.0+ (see LICENSE or https://www.gnu.org/licenses/gpl-3.0.txt)

from __future__ import annotations

DOCUMENTATION = r"""
module: stack_instance
short_description: Install applications in order, gated on their health
version_added: 1.0.0
description:
  - Runs vCluster Platform's StackTemplate, App and ArgoCDApplicationTemplate files, unmodified, on any cluster.
  - Each task starts as soon as its own dependencies are Healthy, and may use their outputs.
    A failure stops only the tasks that depend on it, and the next run resumes.
  - Health, drift and outputs are checked again on every run. A run that finds nothing to do writes nothing.
notes:
  - A Stack may have 500 tasks, and O(src) 2,000 files. A file may have 4 MiB and 64 levels, and with its aliases
    expanded 500,000 values and 16 MiB. An output may have 64 KiB.
  - Unlike Platform 4.12, the native engine checks health on every run, retries failed tasks, and applies an App's
    defaults and validation. An App's C(boolean) is a real boolean, unless the App compares or assigns it, passes it to
    C(with), or gives it a default.
  - The native engine sets C(.Values.loft) only from O(parameters), and takes logins from O(chart_repositories) in place
    of C(usernameRef) and C(passwordRef). It warns of C(config.annotations) and an inline App's C(metadata), and does
    not apply them.
  - An empty value in a ConfigMap may be filled in by others, as one in a Secret may, if its release has a Job or
    CronJob. Helm's record of a release omits the kept values of Secrets and ConfigMaps. A hook's objects are created
    anew whenever the hook runs.
  - In check mode, a task that uses an output which is not yet known shows as C(update), although the run may find it
    unchanged.
  - A C(bash) App has rights in the cluster only if it names a C(clusterRole).
author:
  - The gpufleet.tenancy maintainers (@gpufleet)
extends_documentation_fragment:
  - gpufleet.tenancy.connection
  - gpufleet.tenancy.connection.diff
  - gpufleet.tenancy.connection.helm
requirements:
  - jmespath
options:
  name:
    description:
      - The instance's name. A task's release is named C(NAME-TASK), unless its App has a C(releaseName).
      - A release name over 53 characters is shortened with a hash. A release cannot change its name or namespace, so
        rename the task and prune the old one.
    type: str
    required: true
  state:
    description: V(absent) removes every task, dependents first, and needs no O(src).
    type: str
    choices: [present, absent]
    default: present
  engine:
    description:
      - V(native) runs the tasks itself, in the cluster of the connection options.
      - V(platform) hands them to vCluster Platform. Connect to its management API, with
        O(host=https://PLATFORM/kubernetes/management) and an access key as O(api_key).
      - The Platform runs at most 20 tasks. This engine keeps no dropped object or filled-in value by itself. It adds
        the unused parameter C(gpufleetTemplateEdition), so that an edited template gives a new generation to wait for.
      - With mirrors or O(overrides), the Platform's instance holds its tasks inline, which its project must allow, and
        gets copies of the changed Apps. O(state=absent) deletes the instance and those copies, and leaves the
        templates.
    type: str
    choices: [native, platform]
    default: native
  src:
    description:
      - Files and folders of Stack YAML, on the machine that runs the module. Folders are searched at any depth.
      - A StackInstance among them gives defaults if it has this O(name), or if its file is listed by itself.
    type: list
    elements: path
  template_ref:
    description: The StackTemplate to use, if O(src) holds several. Without O(src) it is read from the cluster.
    type: str
  parameters:
    description:
      - Values for the template's parameters. Write a nested one as C(a.b) or as a mapping.
      - Quote a text such as V(1.10), which YAML would read as a number. A value outside the parameter's C(options) is
        refused, unless it matches its C(validation). Patterns follow Go's syntax plus lookahead, without Unicode
        scripts or negated class names.
      - Templates may test an undeclared value with C(if), C(with), C(default) or C(index). Only paths that start at
        C(.Values) are checked.
    type: dict
  prune_policy:
    description:
      - Whether a task that left the template is kept and reported, or removed.
      - The default is the StackInstance's C(prunePolicy), or else V(retain).
    type: str
    choices: [retain, prune, Retain, Prune]
  confirm_delete:
    description:
      - Objects that hold data and that this run may delete, as in V(Namespace/data),
        V(PersistentVolumeClaim/data/db) or V(CustomResourceDefinition/things.example.com).
      - When a task drops such an object, or is pruned, the object stays and is listed in RV(kept) until it is named
        here. It is then deleted once every task is Healthy. An object that a task still has is never deleted.
      - A Namespace goes with all that is in it, and a CRD with all its objects. Native engine only.
      - So naming one is refused while a task has objects in it, or of that kind.
      - Helm deletes a hook before creating it again. If that hook is an existing Namespace or claim, the task is
        refused unless it is named here.
    type: list
    elements: str
  retry:
    description:
      - Tasks to deploy again although they have not changed, which also runs their Jobs again.
      - V(all) means every task that is not Healthy.
      - The annotation C(platform.vcluster.com/stack-retry=TASK) on ConfigMap C(gpufleet-system/stack-NAME) asks the
        next run for the same.
    type: list
    elements: str
  health_checks:
    description:
      - More conditions that a task must meet to be Healthy.
      - The platform engine checks them once all tasks have run, so there they hold back no dependent.
    type: list
    elements: dict
    suboptions:
      task: {description: The task's name., type: str, required: true}
      api_version: {description: The object's API version., type: str, default: v1}
      kind: {description: The object's kind; it may be cluster-scoped., type: str, required: true}
      name: {description: The object's name. Without it all objects of the kind are checked., type: str}
      namespace: {description: The object's namespace; by default the task's., type: str}
      label_selector: {description: Check only the objects with these labels., type: str}
      min_count: {description: How many objects there must be at least., type: int, default: 1}
      condition: {description: A JMESPath expression that must be true of each object., type: str, required: true}
  chart_repositories:
    description:
      - Mirrors and logins for the chart repositories that the files name.
      - The platform engine takes mirrors, and refuses logins and certificate settings.
    type: list
    elements: dict
    suboptions:
      url: {description: A repository's address; it also matches those under it., type: str, required: true}
      mirror: {description: The address to use instead., type: str}
      username: &username {description: The repository's user., type: str}
      password: &password {description: That user's password., type: str}
      ca_cert: &ca_cert {description: The CA that signed the repository's certificate., type: path}
      validate_certs: &validate_certs {description: Whether to verify that certificate., type: bool, default: true}
  overrides:
    description:
      - Changes to single App tasks, so that their files can stay as published.
      - The platform engine takes the namespace, C(wait) and a chart's name, version and address, and refuses the rest.
    type: list
    elements: dict
    suboptions:
      task: {description: The task's name., type: str, required: true}
      chart:
        description: Replaces these parts of the App's chart.
        type: dict
        suboptions:
          name: {description: The chart's name., type: str}
          version: {description: The chart's version., type: str}
          repo_url: {description: Its HTTPS repository or OCI registry., type: str}
          path: {description: A chart folder or archive to use instead of a repository., type: path}
          username: *username
          password: *password
          ca_cert: *ca_cert
          validate_certs: *validate_certs
      values: {description: Helm values that win over the App's., type: dict}
      namespace: {description: The release's namespace., type: str}
      release_name: {description: The release's name., type: str}
      wait: {description: Whether its workloads must be ready for the task to be Healthy., type: bool}
      refresh_crds:
        description: Whether to apply the chart's C(crds) folder before each deployment. Helm itself never upgrades it.
        type: bool
        default: false
      disable_openapi_validation: {description: Whether to pass this flag to Helm., type: bool, default: false}
  adopt:
    description: Whether to take over releases, Applications and Platform objects that this instance did not create.
    type: bool
    default: false
  parallelism:
    description: The most tasks that run at once, from 1 to 64. Native engine only.
    type: int
    default: 10
  image:
    description:
      - The value of C(.Values.__image__), and the image of a C(bash) App that names none. Native engine only.
      - Published Apps expect bash, kubectl, jq, curl and openssl in it, and some a user that is not root.
      - The default runs as root, so in its place an App that sets C(runAsNonRoot) without C(runAsUser) gets
        C(ghcr.io/loft-sh/vcluster-platform:4.12.0).
    type: str
    default: alpine/k8s:1.36.0
  default_namespace:
    description: The namespace of an App without C(defaultNamespace). Native engine only.
    type: str
    default: default
  argocd_namespace:
    description: Where Argo CD looks for Applications. Native engine only.
    type: str
    default: argocd
  task_timeout:
    description:
      - The time for a task without its own C(timeout), as in V(15m).
      - The default is the StackInstance's C(defaults.taskTimeout), or else ten minutes.
      - An App's own C(timeout) applies if it is longer.
    type: str
  timeout:
    description:
      - The seconds that the whole run may take, with the wait for another run on this instance.
      - By default only the tasks' own timeouts limit an install, and a removal has 30 minutes.
    type: int
  return_sensitive_outputs:
    description: Whether RV(outputs) includes those that come from Secrets. Set C(no_log) on the task when it does.
    type: bool
    default: false
  project:
    description: The Platform project, without the namespace's prefix. By default the StackInstance's namespace is used.
    type: str
  destination:
    description: Where the Platform deploys. It cannot change later. By default it is the StackInstance's.
    type: dict
    suboptions:
      virtual_cluster: {description: A tenant cluster in the same project., type: str}
      cluster: {description: A connected cluster., type: str}
"""

EXAMPLES = r"""
- name: Install a Stack, and wait for the database's own verdict
  gpufleet.tenancy.stack_instance:
    name: shop
    src: stacks/shop
    parameters: {replicas: 3}
    health_checks:
      - task: database
        api_version: postgresql.cnpg.io/v1
        kind: Cluster
        name: shop
        condition: status.readyInstances == spec.instances
  register: shop

- name: Pass one of its outputs on, with charts from a mirror
  gpufleet.tenancy.stack_instance:
    name: reports
    src: stacks/reports
    parameters:
      database: "{{ shop.outputs.endpoint }}"
    chart_repositories:
      - url: https://prometheus-community.github.io/helm-charts
        mirror: oci://registry.example.com/charts

- name: Let vCluster Platform run a template that it already has
  gpufleet.tenancy.stack_instance:
    engine: platform
    host: https://platform.example.com/kubernetes/management
    api_key: "{{ platform_access_key }}"
    name: dynamo
    template_ref: nvidia-dynamo
    project: research
    destination: {virtual_cluster: nlp}

- name: Remove an instance
  gpufleet.tenancy.stack_instance:
    name: reports
    state: absent
"""

RETURN = r"""
phase:
  description: V(Healthy), V(Progressing), V(Degraded), V(Pending) or V(Deleting).
  returned: when O(state=present), also if a task fails
  type: str
tasks:
  description: The tasks, in the template's order.
  returned: when O(state=present), also if a task fails
  type: list
  elements: dict
  contains:
    name: {description: The name., type: str}
    type: {description: V(app) or V(argoCDApplication)., type: str}
    depends_on: {description: The tasks that come before it., type: list, elements: str}
    phase:
      description: V(Pending), V(Waiting), V(Progressing), V(Blocked), V(Healthy) or V(Failed).
      type: str
    reason: {description: One word for why it is not Healthy., type: str}
    message: {description: The cause; for a failure with events and log lines., type: str}
    application_name: {description: Its release or Application; on the Platform its child object., type: str}
    namespace: {description: Where that is., type: str}
    action:
      description:
        - V(create), V(update), V(unchanged) or, after a dependency failed, V(skipped).
        - The Platform does not say which tasks a change redeploys, so there it may be V(unknown).
      type: str
    unknown_inputs:
      description: In check mode, the outputs that it needs and that are not known yet. An update may not be needed.
      type: list
      elements: str
orphans:
  description: Tasks that left the template, with the fields of RV(tasks) and the action V(retain) or V(prune).
  returned: when O(state=present)
  type: list
  elements: dict
kept:
  description: Objects that hold data and that no task has any more, by their names for O(confirm_delete).
  returned: unless the platform engine removed an instance
  type: list
  elements: str
outputs:
  description: The published outputs, by name.
  returned: when O(state=present)
  type: dict
sensitive_outputs:
  description: The names of the published outputs that only O(return_sensitive_outputs) returns.
  returned: when O(state=present)
  type: list
  elements: str
unknown_outputs:
  description: The names of the published outputs that have no value yet, as in check mode.
  returned: when O(state=present)
  type: list
  elements: str
"""

from ..module_utils._core.data import Object
from ..module_utils._core.errors import Failure
from ..module_utils._core.operation import Operation
from ..module_utils._core.run import Deadline, Run
from ..module_utils._helm.program import HELM_OPTIONS, helm_for
from ..module_utils._kube.connection import CONNECTION_OPTIONS, connect
from ..module_utils._stack.api import REMOVAL_SECONDS, ensure_stack, load_stack, remove_stack, warn_of_leftovers
from ..module_utils._stack.on_platform.engine import PLATFORM_OPTIONS, ensure_on_platform, remove_from_platform
from ..module_utils._stack.request import STACK_OPTIONS, stack_request

OPTIONS = {
    **CONNECTION_OPTIONS,
    **HELM_OPTIONS,
    **STACK_OPTIONS,
    **PLATFORM_OPTIONS,
    "state": {"type": "str", "choices": ["present", "absent"], "default": "present"},
    "engine": {"type": "str", "choices": ["native", "platform"], "default": "native"},
    "return_sensitive_outputs": {"type": "bool", "default": False},
}


def manage(params: Object, run: Run) -> Object:
    request, on_platform = stack_request(params), params["engine"] == "platform"
    if not on_platform and (params["project"] or params["destination"]):
        raise Failure("project and destination are for engine: platform", "set that, or remove them.")
    if on_platform and request.confirm_delete:
        raise Failure("confirm_delete is for engine: native, since the Platform decides what it deletes", "remove it.")
    with connect(params, run) as kube, helm_for(kube, params["helm_binary"]) as helm:
        if params["state"] == "absent":
            deadline = Deadline(request.timeout or REMOVAL_SECONDS)
            if on_platform:
                remove_from_platform(kube, run, request, params["project"], deadline)
                return {}
            kept = remove_stack(kube, helm, run, request.name, deadline, request.parallelism, request.confirm_delete)
            warn_of_leftovers(run, request.name, kept)
            return {"kept": kept}
        if on_platform:
            report = ensure_on_platform(kube, run, request, params["project"], params["destination"] or {})
        else:
            report = ensure_stack(kube, helm, run, load_stack(params, kube=kube))
    return report.result(include_sensitive=params["return_sensitive_outputs"])


OPERATION = Operation(OPTIONS, manage, subject="Stack {name}", libraries=("jmespath", "kubernetes", "tenacity", "yaml"))

if __name__ == "__main__":
    OPERATION.main()
