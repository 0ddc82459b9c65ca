"""cert-manager, for issuers of type `ca` alone."""

from ..control import Cache
from ..kube import SECRETS, Resource
from ..objects import Json, dig, key_of
from ..pki import Authority, decode, encode
from .operator import Operator, condition

API = "cert-manager.io/v1"
CERTIFICATES = Resource(API, "certificates")
ISSUERS = {"Issuer": Resource(API, "issuers"), "ClusterIssuer": Resource(API, "clusterissuers")}


class CertManager(Operator):
    selector = "app.kubernetes.io/name=cert-manager"

    _certificates: Cache

    async def _watch(self) -> None:
        self._certificates = await self._follow(CERTIFICATES)

    async def _operate(self, deployment: Json) -> float | None:
        waiting = [not await self._issue(each, key_of(deployment)[0]) for each in self._certificates]
        return 0.5 if any(waiting) else None

    async def _clean_up(self) -> None:
        """Issued Secrets stay."""

    async def _issue(self, certificate: Json, own_namespace: str) -> bool:
        namespace, spec, generation = key_of(certificate)[0], certificate["spec"], certificate["metadata"]["generation"]
        if any(each["observedGeneration"] == generation for each in dig(certificate, "status.conditions", [])):
            return True
        kind = dig(spec, "issuerRef.kind", "Issuer")
        scope = namespace if kind == "Issuer" else ""
        name = dig(await self._kube.get(ISSUERS[kind], (scope, spec["issuerRef"]["name"])), "spec.ca.secretName")
        signer = name and await self._kube.get(SECRETS, (scope or own_namespace, name))
        if not signer:
            return False
        authority = Authority(decode(signer["data"]["tls.crt"]), decode(signer["data"]["tls.key"]))
        issued = authority.server(*spec["dnsNames"])
        data = {"tls.crt": encode(issued.cert), "tls.key": encode(issued.key), "ca.crt": encode(authority.cert)}
        metadata = {"namespace": namespace, "name": spec["secretName"]}
        await self._kube.apply(
            {"apiVersion": "v1", "kind": "Secret", "type": "kubernetes.io/tls", "metadata": metadata, "data": data}
        )
        ready = condition("Ready", True, "Ready", observedGeneration=generation)
        await self._report(self._certificates, CERTIFICATES, certificate, [ready])
        return True
