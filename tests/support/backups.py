"""Backups that a test makes without Ansible, and the archive that holds them."""

from ansible_collections.gpufleet.tenancy.plugins.module_utils._core.run import Run
from ansible_collections.gpufleet.tenancy.plugins.module_utils._fleet.backup.archive import open_archive
from ansible_collections.gpufleet.tenancy.plugins.module_utils._fleet.backup.settings import read_backup_settings
from tests.support.declared import declared


def back_up(modules, tenants, variables, *names, **options):
    """The module's result for these tenants, which may be a failure."""
    inventory = declared(tenants, {}, variables)
    return modules.attempt("tenant_backup", inventory=inventory, limit=list(names) or None, **options)


def backup_settings(variables, run=None):
    return read_backup_settings({"inventory": {"settings": {"variables": variables}}}, run or Run())


def archive_of(variables):
    return open_archive(backup_settings(variables))
