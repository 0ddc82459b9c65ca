from unittest import mock

from ansible_collections.gpufleet.tenancy.plugins.module_utils._kube.client import ApiError
from ansible_collections.gpufleet.tenancy.plugins.module_utils._kube.kinds import EVENT, POD
from ansible_collections.gpufleet.tenancy.plugins.module_utils._stack.refusals import delete_refused_pods


def test_an_account_that_may_not_list_events_can_upgrade_a_release_with_a_bare_pod():
    kube, installed = mock.Mock(), mock.Mock(objects=lambda: [POD.new("bare", "apps")])
    kube.find.side_effect = [[], ApiError("cannot list events", "forbidden", "", 403, is_transient=False)]
    delete_refused_pods(kube, installed, "apps")
    assert (kube.find.call_args.args, kube.delete.called) == ((EVENT, "apps"), False)
