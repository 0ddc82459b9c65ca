"""A dedicated control plane's version, which decides on its token, shows only inside the tenant's cluster."""

from types import SimpleNamespace

import pytest

from ansible_collections.gpufleet.tenancy.plugins.module_utils._core.errors import Failure
from ansible_collections.gpufleet.tenancy.plugins.module_utils._core.run import Run
from ansible_collections.gpufleet.tenancy.plugins.module_utils._site.runai import version
from ansible_collections.gpufleet.tenancy.plugins.module_utils._state.spec import TenantSpec
from ansible_collections.gpufleet.tenancy.plugins.module_utils._tenant.apps.runai import RunAi


def test_version_2_with_only_the_sites_token_is_refused_before_an_empty_login_is_stored(monkeypatch):
    """That is how 1.0.0 left such a tenant."""
    monkeypatch.setattr(version, "find_release", lambda *_: SimpleNamespace(chart_version="2.26.5"))
    empty, spec = SimpleNamespace(get=lambda *_: None), TenantSpec(runai="dedicated")
    site = {"registry_token": "the-sites"}
    settings = {"adopt": False, "confirm_delete_teams": [], "runai_settings": {}, "runai_site": site}
    request, tenant = SimpleNamespace(settings=settings), SimpleNamespace(name="clinic", spec=spec)
    run = Run(check_mode=True)
    job = SimpleNamespace(kube=empty, helm=None, run=run, request=request, tenant=tenant, spec=spec, stacks={})
    with pytest.raises(Failure, match="registry_token to one of its own"):
        RunAi().ensure_inside(job, empty)
    assert run.changes == []
