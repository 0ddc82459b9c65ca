# Offers the adapters to pods, as rdma/ib. For nodes that site.yml did not build, see examples/node_packages/rdma-memlock.yml.
network_operator_enabled: true

ib_fabric_backend: ufm
ib_fabric_ufm_url: https://ufm.example.com
ib_fabric_ufm_token: "{{ lookup('ansible.builtin.env', 'UFM_TOKEN') }}"

# An untrusted tenant gets RDMA only under this profile, which needs the port of every UFM.
ib_fabric_profile: secured_bare_metal_cloud
ib_fabric_allowed_sm_guids: ["0x0002c90300000001"]

# From `ibstat -p` on each node.
ib_fabric_node_guids:
  gpu-01: ["0x0002c90300000101", "0x0002c90300000111"]
  gpu-02: ["0x0002c90300000201", "0x0002c90300000211"]
  gpu-03: ["0x0002c90300000301", "0x0002c90300000311"]
  gpu-04: ["0x0002c90300000401", "0x0002c90300000411"]
  gpu-05: ["0x0002c90300000501", "0x0002c90300000511"]
  gpu-06: ["0x0002c90300000601", "0x0002c90300000611"]
  gpu-07: ["0x0002c90300000701", "0x0002c90300000711"]
  gpu-08: ["0x0002c90300000801", "0x0002c90300000811"]
