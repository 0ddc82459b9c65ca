import pytest

from ansible_collections.gpufleet.tenancy.plugins.module_utils._helm.faults import dropped_fields


@pytest.mark.parametrize(
    ("log", "fields"),
    [
        (r'I1225 23:11:16.898283 2807 warnings.go:110] "Warning: unknown field \"spec.replica\""', ["spec.replica"]),
        ('W1225 23:11:16.898283 2807 warnings.go:70] unknown field "spec.ports[0].nam"', ["spec.ports[0].nam"]),
        ('failed to load plugins: error unmarshaling JSON: json: unknown field "newerField"', []),
    ],
)
def test_only_the_fields_that_the_cluster_names_count_as_dropped(log, fields):
    assert dropped_fields(f"{log}\n{log}\n") == fields
