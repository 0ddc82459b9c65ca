"""Internal: make and check the control plane's certificates. A pair is a TLS Secret's data."""

from __future__ import annotations

import contextlib
from collections.abc import Mapping
from datetime import datetime, timedelta, timezone

from .._errors import Failure

with contextlib.suppress(ImportError):
    from cryptography import exceptions, x509
    from cryptography.hazmat.primitives import hashes, serialization
    from cryptography.hazmat.primitives.asymmetric import rsa
    from cryptography.x509.oid import ExtendedKeyUsageOID

CERT, KEY = "tls.crt", "tls.key"
RENEWAL_DAYS = 30

Pair = Mapping[str, str]


def new_authority() -> dict[str, str]:
    key, name = _new_key(), _name("Run:ai authority of gpufleet.tenancy")
    usage = x509.KeyUsage(True, False, False, False, False, True, True, False, False)  # Signs data, certificates, CRLs.
    builder = (
        _builder(name, name, key, days=3650)
        .add_extension(x509.BasicConstraints(ca=True, path_length=0), critical=True)
        .add_extension(usage, critical=True)
    )
    return _pair(builder.sign(key, hashes.SHA256()), key)


def issue(authority: Pair, domain: str, days: int = 365) -> dict[str, str]:
    signer, key = serialization.load_pem_private_key(authority[KEY].encode(), None), _new_key()
    if not isinstance(signer, rsa.RSAPrivateKey):
        raise Failure("Secret runai-backend/runai-authority holds a key that is not ours; delete it for a new one.")
    builder = (
        _builder(_name("Run:ai control plane"), _load(authority[CERT]).subject, key, days=days)
        .add_extension(x509.SubjectAlternativeName([x509.DNSName(domain)]), critical=False)
        .add_extension(x509.ExtendedKeyUsage([ExtendedKeyUsageOID.SERVER_AUTH]), critical=False)
        .add_extension(x509.AuthorityKeyIdentifier.from_issuer_public_key(signer.public_key()), critical=False)
    )
    return _pair(builder.sign(signer, hashes.SHA256()), key)


def can_stay(pair: Pair, authority: Pair, domain: str) -> bool:
    try:
        _load(pair[CERT]).verify_directly_issued_by(_load(authority[CERT]))
    except (KeyError, ValueError, TypeError, exceptions.InvalidSignature):
        return False
    return not fault(pair, domain) and days_left(pair) > RENEWAL_DAYS


def fault(pair: Pair, domain: str) -> str | None:
    """Why clients would refuse it."""
    try:
        certificate, key = _load(pair[CERT]), serialization.load_pem_private_key(pair[KEY].encode(), None)
    except (KeyError, ValueError, TypeError):
        return "its key is not PEM, or has a passphrase"
    if key.public_key() != certificate.public_key():
        return "its key belongs to another certificate"
    names = [
        name.lower()
        for extension in certificate.extensions
        if isinstance(extension.value, x509.SubjectAlternativeName)
        for name in extension.value.get_values_for_type(x509.DNSName)
    ]
    if not {domain, f"*.{domain.partition('.')[2]}"} & set(names):
        return f"it is for {', '.join(names) or 'no DNS name'}, and not for {domain}"
    return "it has expired" if days_left(pair) < 0 else None


def days_left(pair: Pair) -> int:
    return (_load(pair[CERT]).not_valid_after_utc - datetime.now(timezone.utc)).days


def _load(pem: str) -> x509.Certificate:
    return x509.load_pem_x509_certificate(pem.encode())


def _new_key() -> rsa.RSAPrivateKey:
    return rsa.generate_private_key(65537, 2048)


def _name(text: str) -> x509.Name:
    return x509.Name([x509.NameAttribute(x509.NameOID.COMMON_NAME, text)])


def _builder(subject: x509.Name, issuer: x509.Name, key: rsa.RSAPrivateKey, days: int) -> x509.CertificateBuilder:
    now = datetime.now(timezone.utc)
    return x509.CertificateBuilder(
        issuer_name=issuer,
        subject_name=subject,
        public_key=key.public_key(),
        serial_number=x509.random_serial_number(),
        not_valid_before=now - timedelta(hours=1),
        not_valid_after=now + timedelta(days=days),
    ).add_extension(x509.SubjectKeyIdentifier.from_public_key(key.public_key()), critical=False)


def _pair(certificate: x509.Certificate, key: rsa.RSAPrivateKey) -> dict[str, str]:
    pem = serialization.Encoding.PEM
    private = key.private_bytes(pem, serialization.PrivateFormat.PKCS8, serialization.NoEncryption())
    return {CERT: certificate.public_bytes(pem).decode(), KEY: private.decode()}
