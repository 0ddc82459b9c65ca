#!/bin/sh
# Stands in for vCluster's join script: its documented flags and kubeadm's files, around a kubelet that only registers.
set -eu
[ -d /etc/lab ] || { echo "This stand-in runs only on the lab's machines." >&2; exit 1; }
name=$(hostname) force='' reset=yes join=yes install=yes
echo "join $*" >>/etc/lab/calls
while [ $# -gt 0 ]; do
    case $1 in
    --node-name) name=$2; shift ;;
    --bundle-path) [ -f "$2" ] || { echo "no bundle at $2" >&2; exit 1; }; shift ;;
    --kubernetes-version | --repository-url | --binaries-dir | --cni-binaries-dir) shift ;;
    --force-join) force=yes ;;
    --skip-reset) reset='' ;;
    --skip-join) join='' ;;
    --reset-only) install='' force=yes ;;
    *) echo "unknown flag $1" >&2; exit 1 ;;
    esac
    shift
done
if [ -z "$force" ] && systemctl is-active --quiet kubelet; then
    echo "A kubelet is running on this node; use --force-join." >&2
    exit 1
fi
if [ -n "$reset" ]; then
    echo "Resetting node..."
    systemctl disable --now kubelet containerd 2>/dev/null || true
    rm -rf /etc/kubernetes /var/lib/kubelet /etc/systemd/system/kubelet.service
    systemctl daemon-reload
fi
[ -n "$install" ] || exit 0

mkdir -p /etc/kubernetes/pki /var/lib/kubelet/pki
cat >/var/lib/kubelet/run <<'KUBELET'
. /etc/lab/machine
until curl -fsS --cacert /etc/kubernetes/pki/ca.crt --cert /var/lib/kubelet/pki/kubelet-client-current.pem \
    "https://@ENDPOINT@/node/lab/register?address=$ADDRESS&gpus=$GPUS" 2>/dev/null; do sleep 0.3; done
exec sleep infinity
KUBELET
cat >/etc/systemd/system/kubelet.service <<'UNIT'
[Service]
ExecStart=/bin/sh /var/lib/kubelet/run
Restart=always
[Install]
WantedBy=multi-user.target
UNIT
# As containerd's own unit, it sets no memlock limit, and its containers outlive it. Each start runs one more.
cat >/etc/systemd/system/containerd.service <<'UNIT'
[Service]
ExecStart=/bin/sh -c 'tail -f /dev/null & exec sleep infinity'
KillMode=process
Delegate=yes
[Install]
WantedBy=multi-user.target
UNIT
systemctl enable --now containerd kubelet
[ -n "$join" ] || exit 0

echo "Joining node into cluster with token @TOKEN@..."
echo "@CA@" >/etc/kubernetes/pki/ca.crt
while [ -e /etc/lab/pause ]; do touch /etc/lab/paused; sleep 0.1; done
[ ! -e /etc/lab/fail ] || { cat /etc/lab/fail >&2; exit 1; }
curl -fsS --cacert /etc/kubernetes/pki/ca.crt -o /var/lib/kubelet/pki/kubelet-client-current.pem \
    "https://@ENDPOINT@/node/lab/certificate?token=@TOKEN@&name=$name"
[ "$name" = "$(hostname)" ] && override='' || override=--hostname-override=$name
echo "KUBELET_KUBEADM_ARGS=\"$override\"" >/var/lib/kubelet/kubeadm-flags.env
echo "clusters: [{name: default-cluster, cluster: {server: 'https://@ENDPOINT@'}}]" >/etc/kubernetes/kubelet.conf
echo "This node has joined the cluster."
