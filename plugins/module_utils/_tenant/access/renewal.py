"""Internal: renew the certificate in a tenant's kubeconfig, where its control plane has not done so itself."""

from __future__ import annotations

from collections.abc import Mapping

from ..._core import pki
from ..._core.effects import RESTARTS, Effect
from ..._core.run import Subject
from ..._helm.release import find_release
from ..._kube.kinds import SECRET
from ..._kube.objects import secret_texts
from ..._systems.vcluster.certificates import certificates_secret, restart_with, wait_for_export, with_new_leaves
from ..._systems.vcluster.headroom import check_can_restart
from ..._systems.vcluster.volumes import keeps_its_data_in_the_pod
from ..job import Onboarding
from ..layer import Layer

# Recent releases of vCluster renew at 90 days, and the audit reports at 30.
RENEWAL_DAYS = 60


class Renewal(Layer):
    """The later steps hand out whatever the control plane exports, so they need not know of a renewal."""

    def ensure(self, job: Onboarding) -> None:
        kube, name, namespace = job.kube, job.name, job.tenant.namespace
        if job.installed.is_paused or _lasts(secret_texts(kube.get(SECRET, f"vc-{name}", namespace))):
            return
        release, secret = find_release(kube, name, namespace), certificates_secret(kube, name, namespace)
        if not release or not secret:
            return
        if keeps_its_data_in_the_pod(release):
            job.run.warn(
                f"The kubeconfig of tenant {name} expires soon, and a restart to renew it would lose its data."
            )
            return
        check_can_restart(kube, release)
        renewed, subject = with_new_leaves(secret), Subject("certificates", name, f"the certificates of tenant {name}")
        before, after = {"expire": f"within {RENEWAL_DAYS} days"}, {"expire": "in a year"}
        if job.run.change(subject, before, after, effects=[Effect(RESTARTS, "its API")]):
            kube.patch(SECRET, secret, {"data": renewed})
            restart_with(kube, name, namespace, renewed)
            if job.request.settings["wait"]:
                wait_for_export(kube, name, namespace, _lasts, job.deadline)


def _lasts(exported: Mapping[str, str]) -> bool:
    certificate = exported.get("client-certificate")
    return not certificate or not pki.is_due(certificate, RENEWAL_DAYS)
