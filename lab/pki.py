"""Certificate authorities, the certificates they issue, and kubeconfigs that carry them."""

import base64
import ipaddress
import ssl
import tempfile
from dataclasses import dataclass
from datetime import UTC, datetime, timedelta
from pathlib import Path
from typing import Any, Self, cast

from cryptography import x509
from cryptography.hazmat.primitives import hashes, serialization
from cryptography.hazmat.primitives.asymmetric import ec
from cryptography.x509.oid import ExtendedKeyUsageOID, NameOID


@dataclass(frozen=True)
class Identity:
    """A certificate and its key, as PEM."""

    cert: str
    key: str

    def save(self, stem: Path) -> tuple[Path, Path]:
        cert, key = stem.with_suffix(".crt"), stem.with_suffix(".key")
        cert.write_text(self.cert)
        key.write_text(self.key)
        return cert, key

    def as_user(self) -> dict[str, str]:
        return {"client-certificate-data": encode(self.cert), "client-key-data": encode(self.key)}

    def load_into(self, context: ssl.SSLContext) -> ssl.SSLContext:
        with tempfile.NamedTemporaryFile("w") as file:
            file.write(self.cert + self.key)
            file.flush()
            context.load_cert_chain(file.name)
        return context


class Authority(Identity):
    @classmethod
    def create(cls, name: str) -> Self:
        key, subject = _generate(), _subject(name)
        usage = x509.KeyUsage(True, False, False, False, False, True, True, False, False)  # sign data, certs, CRLs
        builder = (
            _builder(subject, key, days=3650)
            .issuer_name(subject)
            .add_extension(x509.BasicConstraints(ca=True, path_length=None), critical=True)
            .add_extension(usage, critical=True)
        )
        return cls(_sign(builder, key), _pem(key))

    def client(self, user: str, *groups: str) -> Identity:
        return self._issue(_subject(user, *groups), x509.ExtendedKeyUsage([ExtendedKeyUsageOID.CLIENT_AUTH]))

    def server(self, *hosts: str) -> Identity:
        names = x509.SubjectAlternativeName(map(_general_name, dict.fromkeys(hosts)))
        return self._issue(_subject("server"), x509.ExtendedKeyUsage([ExtendedKeyUsageOID.SERVER_AUTH]), names)

    def server_context(self, *hosts: str, verify_clients: bool = False) -> ssl.SSLContext:
        context = ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER)
        if verify_clients:
            context.verify_mode = ssl.CERT_REQUIRED
            context.load_verify_locations(cadata=self.cert)
        return self.server(*hosts).load_into(context)

    def _issue(self, subject: x509.Name, *extensions: x509.ExtensionType) -> Identity:
        signer = cast(ec.EllipticCurvePrivateKey, serialization.load_pem_private_key(self.key.encode(), None))
        key = _generate()
        builder = _builder(subject, key, days=365).issuer_name(
            x509.load_pem_x509_certificate(self.cert.encode()).subject
        )
        for extension in (*extensions, x509.AuthorityKeyIdentifier.from_issuer_public_key(signer.public_key())):
            builder = builder.add_extension(extension, critical=False)
        return Identity(_sign(builder, signer), _pem(key))


def new_key() -> str:
    return _pem(_generate())


def encode(text: str) -> str:
    return base64.b64encode(text.encode()).decode()


def decode(text: str) -> str:
    return base64.b64decode(text).decode()


def kubeconfig(name: str, cluster: dict[str, Any], user: dict[str, str]) -> dict[str, Any]:
    return {
        "apiVersion": "v1",
        "kind": "Config",
        "current-context": name,
        "contexts": [{"name": name, "context": {"cluster": name, "user": name}}],
        "clusters": [{"name": name, "cluster": cluster}],
        "users": [{"name": name, "user": user}],
    }


def _generate() -> ec.EllipticCurvePrivateKey:
    return ec.generate_private_key(ec.SECP256R1())


def _pem(key: ec.EllipticCurvePrivateKey) -> str:
    traditional = serialization.PrivateFormat.TraditionalOpenSSL
    return key.private_bytes(serialization.Encoding.PEM, traditional, serialization.NoEncryption()).decode()


def _subject(name: str, *groups: str) -> x509.Name:
    organizations = [x509.NameAttribute(NameOID.ORGANIZATION_NAME, group) for group in groups]
    return x509.Name([*organizations, x509.NameAttribute(NameOID.COMMON_NAME, name)])


def _general_name(host: str) -> x509.GeneralName:
    try:
        return x509.IPAddress(ipaddress.ip_address(host))
    except ValueError:
        return x509.DNSName(host)


def _builder(subject: x509.Name, key: ec.EllipticCurvePrivateKey, days: int) -> x509.CertificateBuilder:
    now = datetime.now(UTC)
    return x509.CertificateBuilder(
        subject_name=subject,
        public_key=key.public_key(),
        serial_number=x509.random_serial_number(),
        not_valid_before=now - timedelta(minutes=5),
        not_valid_after=now + timedelta(days=days),
    ).add_extension(x509.SubjectKeyIdentifier.from_public_key(key.public_key()), critical=False)


def _sign(builder: x509.CertificateBuilder, key: ec.EllipticCurvePrivateKey) -> str:
    return builder.sign(key, hashes.SHA256()).public_bytes(serialization.Encoding.PEM).decode()


def client_context(authority: Authority, identity: Identity) -> ssl.SSLContext:
    """A context for the lab's own API servers, whose certificates need not name the address that it dials."""
    context = ssl.create_default_context(cadata=authority.cert)
    context.check_hostname = False
    return identity.load_into(context)
