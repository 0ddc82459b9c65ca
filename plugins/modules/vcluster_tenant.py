#!/usr/bin/python
# GNU General Public License v3.0+ (see LICENSE or https://www.gnu.org/licenses/gpl-3.0.txt)

from __future__ import annotations

DOCUMENTATION = r"""
module: vcluster_tenant
short_description: Manage a tenant's own Kubernetes cluster with vCluster
version_added: 1.0.0
description:
  - Creates, updates, pauses, resumes or deletes a vCluster, and repairs drift in its objects.
  - It is ready when its API answers over verified TLS with the kubeconfig that is handed out. A ClusterIP that cannot
    be reached from here is asked for C(/readyz) through the host's Service proxy instead.
  - Refuses, before any write, what Helm would install and vCluster would not run. That is a bad name, a second cluster
    in a namespace, a change to a setting that is fixed at creation, a jump of more than one minor version, and a
    licensed feature without a licence.
  - Writes network policies in place of the chart's, from the same values. The control plane may then call only the
    host's API and DNS, the Platform that licenses it and the chart repositories in its values. Name any other server,
    such as a database, under C(policies.networkPolicy.controlPlane.egress) in O(values). O(engine=platform) keeps the
    chart's policies.
  - Recovers a release that is stuck as pending or failed.
  - This is the cluster alone. The GPU quota, admission policy and nodes are the work of M(gpufleet.tenancy.tenant).
author:
  - The gpufleet.tenancy maintainers (@gpufleet)
extends_documentation_fragment:
  - gpufleet.tenancy.connection
  - gpufleet.tenancy.connection.diff
  - gpufleet.tenancy.connection.helm
options:
  name:
    description: The cluster's name, which starts with a letter and has at most 52 characters (47 with deployed etcd).
    type: str
    required: true
  namespace:
    description: The host namespace; C(tenant-) plus the name by default. It is created if it is missing.
    type: str
  state:
    description:
      - V(present) also resumes a paused cluster.
      - V(paused) stops the control plane and deletes the tenant's pods from the host, and changes nothing else. Pods
        without a controller do not come back.
      - V(absent) deletes the cluster with its pods, Secrets and volume claims, and the namespace if this module
        created it.
    type: str
    choices: [present, paused, absent]
    default: present
  isolation:
    description:
      - V(shared) runs pods on any host node, and shows the cluster only the nodes that run its pods.
      - V(dedicated) runs them on the host nodes labelled and tainted C(gpufleet.io/tenant=NAME).
      - V(private) syncs nothing, and runs them on nodes joined to the cluster itself. It needs a licence.
    type: str
    choices: [shared, dedicated, private]
    default: shared
  engine:
    description:
      - V(helm) installs the cluster on the host of the connection options.
      - V(platform) has vCluster Platform install it. Connect to its management API, with
        O(host=https://PLATFORM/kubernetes/management) and an access key as O(api_key). The cluster is then ready when
        the Platform says so, and pauses by its sleep mode. RV(endpoint) and RV(kubeconfig) lead through the Platform;
        O(expose) adds a direct way in, which private nodes need.
      - On the Platform, sleep mode needs a paid plan, and only O(state=present) wakes the cluster. Each
        O(return_kubeconfig) issues a new kubeconfig with the rights of the key's user. After a change the module waits
        up to 10 seconds for the status to move, so a slower Platform can report the previous C(Ready).
    type: str
    choices: [helm, platform]
    default: helm
  project:
    description: The Platform's project. Required with O(engine=platform), and like the next five only for that.
    type: str
  host_cluster:
    description: The Platform's name for the host; by default C(loft-cluster), where it runs itself. It cannot change.
    type: str
  owner:
    description: Who owns the cluster on the Platform.
    type: dict
    suboptions:
      user: {description: A user's name., type: str}
      team: {description: A team's name., type: str}
  template_ref:
    description: A VirtualClusterTemplate, which then decides all that O(values) and the options like it would.
    type: dict
    suboptions:
      name: {description: Its name., type: str, required: true}
      version: {description: One of its versions., type: str}
  parameters:
    description: Values for the template's parameters. Diffs hide what may be secret.
    type: dict
  kubeconfig_ttl:
    description: The seconds for which a returned kubeconfig's certificate is valid; by default one day.
    type: int
  chart:
    description: Where the chart comes from; vCluster's own repository by default.
    type: dict
    suboptions:
      repo_url: {description: A Helm repository or an C(oci://) location., type: str}
      name: {description: The chart's name there; C(vcluster) by default., type: str}
      path: {description: A chart folder or archive on this machine; instead of a repository., type: path}
      username: {description: The user of a private repository., type: str}
      password: {description: That user's password., type: str}
      ca_cert: {description: The file with the repository's CA certificates., type: path}
      validate_certs: {description: Whether to verify the repository's certificate., type: bool, default: true}
  chart_version:
    description:
      - The exact vCluster version. Without it an existing cluster keeps its own, and a new one gets 0.36.1.
      - This module takes no snapshot before a change of version. M(gpufleet.tenancy.tenant_upgrade) does.
    type: str
  kubernetes_version:
    description:
      - The exact Kubernetes version, such as V(v1.36.0).
      - Without it a new cluster is pinned to its chart's default, and keeps that through chart upgrades.
    type: str
  expose:
    description: How clients reach the API; a NodePort by default. Whatever stands in front must pass TLS through.
    type: dict
    suboptions:
      type:
        description: V(tls_route) is the Gateway API's, and V(route) is OpenShift's.
        type: str
        choices: [cluster_ip, node_port, load_balancer, ingress, tls_route, route]
        default: node_port
      host:
        description:
          - The name or address in the kubeconfig and the certificate. Required for the three routed types.
          - By default a control-plane node's address, the load balancer's, or the Service's name.
        type: str
      port:
        description: The port that clients use. By default a free NodePort, or 443.
        type: int
      annotations:
        description: Annotations for the Service, Ingress or route.
        type: dict
      ingress_class:
        description: The class of the Ingress.
        type: str
      parent_refs:
        description: The Gateway listeners of the TLSRoute.
        type: list
        elements: dict
  control_plane_selector:
    description: Labels of the nodes that may run the control plane. It also tolerates taints with these keys.
    type: dict
  pod_security:
    description: The Pod Security Standard for the tenant's pods on the host. Private nodes have none, nor a O(quota).
    type: str
    choices: [privileged, baseline, restricted]
    default: baseline
  quota:
    description:
      - ResourceQuota entries for the host namespace, over defaults that cap only object counts. Null removes one.
      - A cap on C(limits.cpu) or C(limits.memory) gives pods without a limit 1 CPU or 512Mi.
      - With O(engine=helm) the control plane's share comes on top, and a key that would cap nothing is refused. Caps on
        pods, CPU and memory leave out the pods of PriorityClass C(gpufleet-control-plane), so if you sync the host's
        priority classes, keep the tenant from using that one, as M(gpufleet.tenancy.tenant) does.
    type: dict
  image_registry:
    description: A registry for all of vCluster's own images, for sites without internet access.
    type: str
  service_account:
    description:
      - Hand out a token of this service account instead of an administrator's certificate. Only with O(engine=helm).
      - vCluster writes it to Secret C(NAME-token). The administrator's kubeconfig stays in C(vc-NAME).
    type: dict
    suboptions:
      name: {description: Its name in the tenant cluster., type: str, required: true}
      namespace: {description: Its namespace there., type: str, default: kube-system}
      cluster_role: {description: The ClusterRole that it gets., type: str, required: true}
  values:
    description:
      - Helm values (C(vcluster.yaml)), merged over those that the other options give. Diffs hide what may be secret.
      - Any change restarts the control plane; the tenant's pods keep running.
    type: dict
  adopt:
    description: Whether to take over, or delete, a vCluster of this name that someone else installed.
    type: bool
    default: false
  wait:
    description: Whether to wait until the cluster is ready. The first run that sees it ready publishes the kubeconfig.
    type: bool
    default: true
  timeout:
    description: The seconds that the task may wait in all.
    type: int
    default: 600
  return_kubeconfig:
    description: Whether to return the kubeconfig itself. Set C(no_log) on the task when you do.
    type: bool
    default: false
"""

EXAMPLES = r"""
- name: Create a cluster behind a passthrough Ingress
  gpufleet.tenancy.vcluster_tenant:
    name: nlp
    expose: {type: ingress, host: nlp.k8s.example.com, ingress_class: nginx}
    values:
      sync: {toHost: {ingresses: {enabled: true}}}

- name: Upgrade it by one minor version, from a mirror
  gpufleet.tenancy.vcluster_tenant:
    name: nlp
    expose: {type: ingress, host: nlp.k8s.example.com, ingress_class: nginx}
    values:
      sync: {toHost: {ingresses: {enabled: true}}}
    chart: {repo_url: "oci://registry.example.com/charts"}
    chart_version: 0.37.0

- name: Have vCluster Platform create one from a template
  gpufleet.tenancy.vcluster_tenant:
    name: vision
    engine: platform
    host: https://platform.example.com/kubernetes/management
    api_key: "{{ vault_platform_key }}"
    project: research
    template_ref: {name: gpu-tenant, version: 1.2.0}
    parameters: {gpus: 8}

- name: Pause the first
  gpufleet.tenancy.vcluster_tenant:
    name: nlp
    state: paused
"""

RETURN = r"""
namespace:
  description: The host namespace.
  returned: success
  type: str
ready:
  description: Whether the API was seen to answer.
  returned: success
  type: bool
endpoint:
  description: The URL of the API; null while it is not known.
  returned: when O(state=present)
  type: str
  sample: https://192.0.2.10:31443
kubeconfig_secret:
  description: The Secret in the host namespace whose key C(config) holds the kubeconfig.
  returned: when O(state=present) and O(engine=helm)
  type: str
  sample: nlp-kubeconfig
kubeconfig:
  description: The kubeconfig, as YAML. The Platform issues a new one each time, except in check mode.
  returned: when O(return_kubeconfig=true) and the cluster is ready
  type: str
chart_version:
  description: The vCluster version.
  returned: when O(state=present)
  type: str
kubernetes_version:
  description: The Kubernetes version.
  returned: when O(state=present)
  type: str
"""

from ..module_utils._core.data import Object
from ..module_utils._core.operation import Operation
from ..module_utils._core.run import Deadline, Run
from ..module_utils._helm.chart import CHART_OPTIONS
from ..module_utils._helm.program import HELM_OPTIONS, helm_for
from ..module_utils._kube.connection import CONNECTION_OPTIONS, connect
from ..module_utils._systems.platform.instance import Instance
from ..module_utils._systems.platform.instance_request import (
    INSTANCE_OPTIONS,
    instance_request,
    refuse_instance_options,
)
from ..module_utils._systems.vcluster.lifecycle import ensure_absent, ensure_paused, ensure_present
from ..module_utils._systems.vcluster.request import (
    EXPOSE_OPTIONS,
    POD_SECURITY_LEVELS,
    SERVICE_ACCOUNT_OPTIONS,
    vcluster_request,
)

OPTIONS = {
    **CONNECTION_OPTIONS,
    **HELM_OPTIONS,
    **INSTANCE_OPTIONS,
    "name": {"type": "str", "required": True},
    "namespace": {"type": "str"},
    "state": {"type": "str", "choices": ["present", "paused", "absent"], "default": "present"},
    "isolation": {"type": "str", "choices": ["shared", "dedicated", "private"], "default": "shared"},
    "engine": {"type": "str", "choices": ["helm", "platform"], "default": "helm"},
    "chart": {"type": "dict", "options": CHART_OPTIONS},
    "chart_version": {"type": "str"},
    "kubernetes_version": {"type": "str"},
    "expose": {"type": "dict", "options": EXPOSE_OPTIONS},
    "control_plane_selector": {"type": "dict"},
    "pod_security": {"type": "str", "choices": list(POD_SECURITY_LEVELS), "default": "baseline"},
    "quota": {"type": "dict"},
    "image_registry": {"type": "str"},
    "service_account": {"type": "dict", "options": SERVICE_ACCOUNT_OPTIONS},
    "values": {"type": "dict"},
    "adopt": {"type": "bool", "default": False},
    "wait": {"type": "bool", "default": True},
    "timeout": {"type": "int", "default": 600},
    "return_kubeconfig": {"type": "bool", "default": False},
}


def manage(params: Object, run: Run) -> Object:
    return (on_platform if params["engine"] == "platform" else with_helm)(params, run)


def on_platform(params: Object, run: Run) -> Object:
    request, deadline = instance_request(params), Deadline(params["timeout"])
    with connect(params, run) as kube:
        instance = Instance.of(kube, run, request)
        if params["state"] == "absent":
            return instance.ensure_absent(deadline)
        if params["state"] == "paused":
            return instance.ensure_paused(deadline, wait=params["wait"])
        return instance.ensure_present(deadline, wait=params["wait"], with_kubeconfig=params["return_kubeconfig"])


def with_helm(params: Object, run: Run) -> Object:
    refuse_instance_options(params)
    cluster, deadline = vcluster_request(params), Deadline(params["timeout"])
    with connect(params, run) as kube, helm_for(kube, params["helm_binary"]) as helm:
        if params["state"] == "absent":
            return ensure_absent(kube, helm, run, cluster, deadline)
        if params["state"] == "paused":
            return ensure_paused(kube, run, cluster, deadline)
        return ensure_present(
            kube, helm, run, cluster, deadline, wait=params["wait"], with_kubeconfig=params["return_kubeconfig"]
        )


OPERATION = Operation(OPTIONS, manage, subject="Tenant cluster {name}")

if __name__ == "__main__":
    OPERATION.main()
