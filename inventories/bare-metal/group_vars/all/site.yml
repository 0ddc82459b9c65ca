# The roles use sudo where they need root, so set no ansible_become here.
ansible_user: admin
ansible_pipelining: true

# Both files run as root. Download them once from vCluster's release, check them, and paste what sha256sum prints.
vcluster_standalone_version: 0.36.1
vcluster_standalone_installer: {sha256: ""}  # install-standalone.sh
vcluster_standalone_binary: {sha256: ""}  # vcluster-linux-amd64-standalone

# Keep tenants' workloads off the server that holds their CA keys.
vcluster_standalone_reserve_for_control_planes: true

# A change of driver drains the GPU nodes, so pin it.
gpu_operator_driver_version: "595.91.07"
